from importlib import import_module

from django.apps import AppConfig
from django.conf import settings


class SiteConfig(AppConfig):
    name = "editor_site"

    def ready(self) -> None:
        # Celery is slow to import, so a site without a broker never loads it.
        if getattr(settings, "AGENT_USE_CELERY", False):
            import_module("editor_site.celery")
