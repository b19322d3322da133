from pathlib import Path

from django.apps import AppConfig

PACKAGE = Path(__file__).resolve().parent


class AssetsConfig(AppConfig):
    """Lets Django find `templates/`, `static/` and `locale/`."""

    name = "editor_assets"
    # A wheel holds the three folders in this package; a checkout has them beside it.
    path = str(PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent)
