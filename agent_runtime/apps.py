from importlib import import_module

from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class AgentRuntimeConfig(AppConfig):
    name = "agent_runtime"
    verbose_name = _("Agent runtime")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        import_module("agent_runtime.checks")
