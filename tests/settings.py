"""The ready site, plus two apps that stand for a host's own models."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

_data = tempfile.mkdtemp(prefix="editor-actions-tests-")
atexit.register(shutil.rmtree, _data, ignore_errors=True)
for _name in [n for n in os.environ if n.startswith(("LLM_", "EMAIL_", "CELERY_", "SITE_URL"))]:
    del os.environ[_name]
os.environ["EDITOR_SITE_DATA"] = _data
os.environ["DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")

from editor_site.settings import *  # noqa: E402, F403
from editor_site.settings import DATABASES, INSTALLED_APPS  # noqa: E402

INSTALLED_APPS = ["modeltranslation", *INSTALLED_APPS, "reversion", "simple_history"]
INSTALLED_APPS += ["tests.apps.shop", "tests.apps.newsroom"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Otherwise each test client lists all static files first.
WHITENOISE_AUTOREFRESH = True
AGENT_TOKENIZER_DIR = Path(_data) / "tokenizer"
AGENT_PROVIDERS = {"default": {"BACKEND": "agent_runtime.providers.Offline"}}
# A page has then done its work when it answers. Browser tests use the default runner.
AGENT_RUNNER = "agent_runtime.runners.Caller"

# A file, so that other processes can share it. A name of its own, so that suites can overlap.
_is_sqlite = "sqlite" in DATABASES["default"]["ENGINE"]
DATABASES["default"]["TEST"] = {
    "NAME": f"{_data}/test.sqlite3" if _is_sqlite else f"test_actions_{os.getpid()}"
}
if _is_sqlite:
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
# A host's second database, or its replica. It is made only for tests that ask for it.
DATABASES["other"] = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": ":memory:",
    "TEST": {"MIGRATE": False},
}
