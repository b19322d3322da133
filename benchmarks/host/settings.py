"""The ready site, plus the plain model that the peers also work on."""

import os

from editor_site.settings import *  # noqa: F403
from editor_site.settings import DATA_FOLDER, DATABASES, INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "benchmarks.host"]
ALLOWED_HOSTS = ["127.0.0.1", "testserver"]

if os.environ.get("BENCH_HOST") == "stock":
    # What `startproject` writes, with a transaction around each request.
    DATABASES["default"] = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_FOLDER / "db.sqlite3",
        "ATOMIC_REQUESTS": True,
    }
