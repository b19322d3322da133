"""Addresses, keys, TLS and the reuse of connections."""

import logging
import shutil
import ssl
import subprocess
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.exceptions import ImproperlyConfigured

from agent_runtime.providers.errors import AccountError, BrokenReply, ProviderError, Unreachable
from tests.agent_runtime.providers.samples import KEY, ask
from tests.fake_provider import FakeProvider, Wire, call, drip, error


def test_threads_overlap_and_reuse_their_connections(provider, fake):
    together = threading.Barrier(30, timeout=60)

    def answer(body):
        together.wait()
        return call(teaser=body["model"])

    fake.answer = answer
    with ThreadPoolExecutor(30) as threads:
        replies = list(threads.map(lambda n: provider.send(ask(model=f"m{n}.")), range(90)))
    assert all(f"m{n}." in reply.message.calls[0].arguments for n, reply in enumerate(replies))
    assert fake.peak == fake.connections == 30


@pytest.mark.parametrize("form", [" {url}/ \n", "{origin}", "{url}{path}"])
def test_pasted_addresses_and_keys_work(backend, fake, form):
    base_url = form.format(url=fake.url, origin=fake.url.removesuffix("/v1"), path=backend.path)
    backend(base_url=base_url, api_key=f" {KEY}\r\n").send(ask())
    assert fake.paths == [f"/v1{backend.path}"]
    assert {KEY, f"Bearer {KEY}"} & set(fake.headers[0].values())


def test_no_key_means_no_header(backend, fake):
    backend(base_url=fake.url, api_key=None).send(ask())
    assert not fake.headers[0].keys() & {"authorization", "x-api-key"}


def test_a_login_and_a_query_in_the_address_are_sent(backend, fake):
    backend(base_url=fake.url.replace("//", "//me:pw@") + "?api-version=1").send(ask())
    assert fake.paths == [f"/v1{backend.path}?api-version=1"]
    assert fake.headers[0]["authorization"] == "Basic bWU6cHc="


@pytest.mark.parametrize(
    "answer",
    [error(401, f"Bad key {KEY}"), error(400, "x" * 285 + KEY), Wire([f"{KEY}\r\n\r\n".encode()])],
    ids=["quoted", "at the cut", "as status line"],
)
@pytest.mark.parametrize("place", ["api_key", "header", "login", "query"])
def test_keys_stay_out_of_errors_and_logs(backend, fake, caplog, answer, place):
    options = {
        "api_key": {"base_url": fake.url, "api_key": KEY},
        "header": {"base_url": fake.url, "headers": {"Authorization": f"Bearer {KEY}"}},
        "login": {"base_url": fake.url.replace("//", f"//me:{KEY}@")},
        "query": {"base_url": f"{fake.url}?key={KEY}"},
    }
    provider = backend(**options[place])
    fake.script(answer)
    with caplog.at_level(logging.INFO), pytest.raises(ProviderError) as caught:
        provider.send(ask())
    shown = "".join([*traceback.format_exception(caught.value), repr(provider), caplog.text])
    assert KEY[:10] not in shown
    assert "***" in str(caught.value)


def test_a_short_key_does_not_garble_the_message(backend, fake):
    fake.script(error(401, "Key x has expired"))
    with pytest.raises(AccountError, match=r"Key \*\*\* has expired"):
        backend(base_url=fake.url, api_key="x").send(ask())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"base_url": f"localhost:11434/?key={KEY}"}, "base_url"),
        ({"base_url": f"http://me:{KEY}"}, "base_url"),
        ({"api_key": f"{KEY}\nX-Other: 1"}, "API key"),
        ({"api_key": f"“{KEY}”"}, "API key"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": None}, "timeout"),
    ],
)
def test_bad_options_are_named(backend, options, words):
    with pytest.raises(ImproperlyConfigured, match=words) as caught:
        backend(**options)
    assert KEY not in "".join(traceback.format_exception(caught.value))


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem"
        " -subj /CN=fake -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem"


@pytest.fixture
def secure_fake(certificate, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, certificate.with_name("key.pem"))
    with FakeProvider(tls=tls) as server:
        yield server


def test_an_unknown_certificate_is_refused(backend, secure_fake):
    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        backend(base_url=secure_fake.url).send(ask())
    assert secure_fake.count == 0


def test_the_deadline_holds_over_tls(backend, secure_fake, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    provider = backend(base_url=secure_fake.url)
    assert provider.send(ask()).message.calls
    secure_fake.script(drip(headers=True))
    with pytest.raises(BrokenReply, match="did not finish"):
        provider.send(ask(timeout=0.2))


def test_https_goes_through_the_proxy_in_the_environment(backend, fake, secure_fake, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("https_proxy", fake.url.removesuffix("/v1"))
    with pytest.raises(ProviderError):
        backend(base_url=secure_fake.url).send(ask())
    assert (fake.connections, secure_fake.connections) == (1, 0)
