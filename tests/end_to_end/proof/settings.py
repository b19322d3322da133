"""The ready site as the proof's processes run it, on the database of the test that starts them."""

import json
import os
from datetime import timedelta

from editor_site.settings import *  # noqa: F403
from editor_site.settings import AGENT_PROVIDERS, CELERY_BEAT_SCHEDULE, DATABASES, INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests.apps.shop"]
ROOT_URLCONF = "tests.end_to_end.proof.urls"
DATABASES["default"]["NAME"] = os.environ["PROOF_DATABASE"]
AGENT_LEASE = timedelta(seconds=float(os.environ["PROOF_LEASE"]))
AGENT_PROVIDERS["default"]["OPTIONS"]["timeout"] = float(os.environ["PROOF_TIMEOUT"])
CELERY_BEAT_SCHEDULE["sweep"]["schedule"] = 0.5
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
globals().update(json.loads(os.environ.get("PROOF_SETTINGS", "{}")))
