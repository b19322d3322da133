import os
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import httpx
import pytest

COMMAND = [sys.executable, "-m", "editor_site"]

pytestmark = pytest.mark.usefixtures("data_folder")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def editor_site(*arguments, **variables):
    return subprocess.run(
        [*COMMAND, *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )


@contextmanager
def serving(**variables):
    """Yield a browser-like client and what the launcher printed."""
    port = free_port()
    environment = os.environ | variables | {"PORT": port}
    with subprocess.Popen(COMMAND, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            printed = ""
            while "Serving" not in printed:
                line = server.stdout.readline()
                assert line, f"The launcher ended after printing: {printed}"
                printed += line
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
                yield client, printed
        finally:
            server.terminate()
    assert server.returncode == 0


def log_in(client, username, password):
    token = client.get("/admin/login/").cookies["csrftoken"]
    form = {"username": username, "password": password, "csrfmiddlewaretoken": token}
    assert client.post("/admin/login/", data=form).status_code == 302


def test_the_first_start_sets_up_and_the_second_keeps_everything(data_folder):
    data_folder.mkdir(mode=0o755)
    with serving() as (client, printed):
        assert [path.name for path in data_folder.iterdir() if path.stat().st_mode & 0o077] == []
        passwords = dict(re.findall(r"^  (\w+) +(\w{16})$", printed, re.MULTILINE))
        assert list(passwords) == ["editor", "approver", "admin"]
        assert str(client.base_url.join("/admin/")) in printed
        assert "Plan your visit" in client.get("/").text
        stylesheet = client.get("/static/content/site.css")
        assert stylesheet.status_code == 200
        assert "Content-Security-Policy" in stylesheet.headers
        assert "Anmelden" in client.get("/admin/login/", headers={"Accept-Language": "de"}).text
        log_in(client, "editor", passwords["editor"])

    with closing(sqlite3.connect(data_folder / "db.sqlite3")) as database, database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        database.execute("UPDATE content_page SET title = 'Edited' WHERE slug = 'visit'")

    with serving(LLM_PROVIDER="llama.cpp", LLM_MODEL="small-model") as (client, printed):
        assert "manage changepassword" in printed
        assert passwords["admin"] not in printed
        assert "Edited" in client.get("/").text
        assert "Plan your visit" not in client.get("/").text
    assert "small-model" in editor_site("manage", "dumpdata", "agent_runtime").stdout

    editor_site("manage", "configure_agent", "--model", "chosen")
    with serving(LLM_PROVIDER="llama.cpp", LLM_MODEL="small-model") as (_, printed):
        assert "Model: chosen" in printed


def test_behind_a_proxy_only_the_health_check_answers_without_https():
    with serving(SITE_URL="https://cms.example.org") as (client, _):
        host = {"Host": "cms.example.org"}
        assert client.get("/", headers=host).headers["Location"] == "https://cms.example.org/"
        assert client.get("/health/").status_code == 200
        login = client.get("/admin/login/", headers=host | {"X-Forwarded-Proto": "https"})
        assert login.status_code == 200
        assert "Secure" in login.headers["Set-Cookie"]


def test_the_deployment_checks_pass_on_the_documented_settings():
    result = editor_site(
        *["manage", "check", "--deploy", "--fail-level", "WARNING"],
        SITE_URL="https://cms.example.org",
    )
    assert "no issues (0 silenced)" in result.stdout, result.stderr


def test_a_busy_port_is_reported_before_any_set_up(data_folder):
    with socket.create_server(("127.0.0.1", 0)) as other:
        result = editor_site(PORT=str(other.getsockname()[1]))
    assert result.returncode == 1
    assert "set PORT to another number" in result.stderr
    assert not (data_folder / "db.sqlite3").exists()


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        ([], {"LLM_PROVIDER": "other"}, "LLM_PROVIDER must be"),
        ([], {"DATABASE_URL": "sqlite:////dev/null/site"}, "Check DATABASE_URL"),
        ([], {"DJANGO_SETTINGS_MODULE": "django.conf.global_settings"}, "another project"),
        (["--port"], {}, "unrecognized arguments: --port"),
        (["manage", "migrate"], {"WEB_THREADS": "many"}, "WEB_THREADS must be"),
        (["worker"], {}, "Set CELERY_BROKER_URL"),
    ],
)
def test_a_mistake_is_explained_without_a_traceback(arguments, variables, message):
    result = editor_site(*arguments, PORT=free_port(), **variables)
    assert result.returncode != 0
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("has_broker", [True, False])
def test_the_web_process_loads_celery_only_with_a_broker(has_broker):
    script = "import sys, editor_site.wsgi, editor_site.urls; print('celery' in sys.modules)"
    broker = f"redis://127.0.0.1:{free_port()}/0" if has_broker else ""
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"CELERY_BROKER_URL": broker}, text=True
    )
    assert printed.strip() == str(has_broker)


def test_beat_schedules_a_task_that_the_worker_has():
    script = """
from editor_site.celery import app
app.loader.import_default_modules()
(entry,) = app.conf.beat_schedule.values()
print(entry["task"] in app.tasks, entry["schedule"], app.conf.worker_pool)
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [
        b"True",
        b"30",
        b"threads",
    ]
