"""The ready site's environment and pages."""

import os

import pytest

from editor_site.content.models import Page

SITE_VARIABLES = (
    "CELERY_",
    "DATABASE_URL",
    "DEFAULT_FROM_EMAIL",
    "DJANGO_SETTINGS_MODULE",
    "EMAIL_",
    "LLM_",
    "PORT",
    "SECRET_KEY",
    "SITE_URL",
    "TIME_ZONE",
    "WEB_THREADS",
    "WORKER_CONCURRENCY",
)


@pytest.fixture
def data_folder(monkeypatch, tmp_path):
    """Leaves the environment, also of subprocesses, with only a new data folder set."""
    for name in list(os.environ):
        if name.startswith(SITE_VARIABLES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("EDITOR_SITE_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def new_page(db):
    def create(title="Ferns", **fields):
        return Page.objects.create(title=title, **{"slug": title.lower()} | fields)

    return create
