from importlib import import_module

from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _

from agent_runtime.database import install_router


class AgentRuntimeConfig(AppConfig):
    name = "agent_runtime"
    verbose_name = _("Agent runtime")
    default_auto_field = "django.db.models.BigAutoField"
    reads_from_primary = True

    def ready(self) -> None:
        install_router()
        # These register the field kinds, the jobs and the system checks.
        for module in ("fields.kinds", "coordinator.jobs", "checks"):
            import_module(f"agent_runtime.{module}")
