from importlib import import_module
from typing import Any

from django.apps import AppConfig, apps
from django.conf import settings
from django.db.models.signals import pre_migrate

from editor_site.environment import keep_private


class SiteConfig(AppConfig):
    name = "editor_site"

    def ready(self) -> None:
        pre_migrate.connect(_keep_new_database_private, sender=apps.get_app_config("content"))
        # Celery is slow to import, so a site without a broker never loads it.
        if getattr(settings, "AGENT_USE_CELERY", False):
            import_module("editor_site.celery")


def _keep_new_database_private(**kwargs: Any) -> None:
    """By now SQLite has made the file, readable by all, but it holds nothing yet."""
    if folder := getattr(settings, "DATA_FOLDER", None):
        keep_private(folder)
