"""The broker's certificate, checked by the real clients against a TLS server on loopback."""

import runpy
import shutil
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from celery import Celery

from editor_site import environment
from tests.conftest import require


def receive(listener, tls):
    """What a client says after the handshake, which in Redis would include the password."""
    with listener, suppress(OSError), tls.wrap_socket(listener.accept()[0], True) as connection:
        return connection.recv(100)


@pytest.mark.parametrize("scheme", ["rediss", "amqps"])
@pytest.mark.parametrize(
    ("name", "is_trusted", "is_accepted"),
    [("IP:127.0.0.1", True, True), ("IP:127.0.0.1", False, False), ("DNS:other.test", True, False)],
)
def test_only_the_brokers_own_certificate_is_accepted(
    data_folder, tmp_path, monkeypatch, scheme, name, is_trusted, is_accepted
):
    require(shutil.which("openssl"), "openssl is not installed")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
        f" -out cert.pem -subj /CN=broker -addext subjectAltName={name}"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    if is_trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(20)
    monkeypatch.setenv("CELERY_BROKER_URL", f"{scheme}://127.0.0.1:{listener.getsockname()[1]}")
    app = Celery(set_as_current=False, fixups=[])
    settings = runpy.run_path(environment.__file__.replace("environment.py", "settings.py"))
    app.config_from_object(settings, namespace="CELERY")
    with ThreadPoolExecutor(1) as pool, app.connection_for_write() as broker:
        received = pool.submit(receive, listener, tls)
        # The server never answers, so connecting fails either way.
        with suppress(Exception):
            broker.ensure_connection(max_retries=0)
    assert bool(received.result()) == is_accepted
