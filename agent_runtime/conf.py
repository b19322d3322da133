import os
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings as django_settings


class Settings:
    """Each name is read on access from the Django setting with the prefix `AGENT_`."""

    PROVIDERS: dict[str, dict[str, Any]] = {
        "default": {"BACKEND": "agent_runtime.providers.Offline"}
    }
    GUARDRAILS: list[str] = [
        "agent_runtime.guardrails.Credentials",
        "agent_runtime.guardrails.BlockedTerms",
    ]
    USE_CELERY: bool = False
    CELERY_QUEUE: str | None = None
    RUNNER: str | None = None
    CURRENCY: str = "USD"
    LEASE: timedelta = timedelta(seconds=30)
    PROPOSAL_LIFETIME: timedelta = timedelta(days=30)
    PREPARE_REQUEST: str | None = None
    TOKENIZER_DIR: Path = Path(
        os.environ.get("TIKTOKEN_CACHE_DIR") or os.path.expanduser("~/.cache/django-editor-actions")
    )

    def __getattribute__(self, name: str) -> Any:
        return getattr(django_settings, f"AGENT_{name}", super().__getattribute__(name))


settings = Settings()
