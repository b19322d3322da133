"""The wheel in new environments. These install packages: pytest -m wheel"""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from tests.conftest import require
from tests.end_to_end.projects.project import Project
from tests.fake_provider import FakeProvider
from tests.support.howto import ROOT

pytestmark = pytest.mark.wheel


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    Project(folder, sys.executable).run("-m", "build", "--wheel", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module", params=["5.2", "6"])
def host(request, tmp_path_factory, wheel):
    """A new environment with nothing but Django, in which a new project follows the how-to."""
    base = sys.executable
    if request.param == "6":
        base = require(os.environ.get("TEST_PYTHON_DJANGO6"), "TEST_PYTHON_DJANGO6 is not set")
    environment = tmp_path_factory.mktemp("environment")
    Project(environment, base).run("-m", "venv", environment)
    project = Project(tmp_path_factory.mktemp("project"), environment / "bin" / "python")
    project.run("-m", "pip", "install", f"django=={request.param}.*")
    project.start()
    with FakeProvider() as provider:
        lines = project.follow_howto(provider.url, package=wheel)
        assert project.run("-m", "django", "--version").startswith(request.param)
        yield SimpleNamespace(project=project, provider=provider, lines=lines)


def test_the_howto_as_written(host):
    assert len(host.lines) <= 15
    host.project.run("manage.py", "check", "--fail-level", "WARNING")
    host.project.run("manage.py", "makemigrations", "--check")
    host.project.do_main_job()
    assert host.provider.count == 4


def test_the_ready_site_starts_outside_the_checkout(host, tmp_path):
    python = Path(host.project.python)
    site = Project(tmp_path, python, EDITOR_SITE_DATA=str(tmp_path / "data"))
    with (
        site.serving(python.with_name("editor-site")) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
    ):
        assert 'name="password"' in client.get("/admin/login/").text
        assert client.get("/static/agent_runtime/pages.css").status_code == 200
