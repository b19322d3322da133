from pathlib import Path

import django_htmx
from django.apps import AppConfig


class HtmxConfig(AppConfig):
    """Serves the htmx that django-htmx ships.

    Listing `django_htmx` itself in `APPS` would crash a project that already has it.
    """

    name = "editor_assets.htmx"
    label = "editor_assets_htmx"
    path = str(Path(django_htmx.__file__).parent)
