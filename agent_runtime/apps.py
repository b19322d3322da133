from importlib import import_module

from django.apps import AppConfig
from django.core.signals import request_started
from django.utils.translation import gettext_lazy as _

from agent_runtime.database import install_router, queue_sqlite_writers


class AgentRuntimeConfig(AppConfig):
    name = "agent_runtime"
    verbose_name = _("Agent runtime")
    default_auto_field = "django.db.models.BigAutoField"
    reads_from_primary = True

    def ready(self) -> None:
        from agent_runtime.runners.local import resume_on_request

        install_router()
        queue_sqlite_writers()
        request_started.connect(resume_on_request)
        # These register the field kinds, the jobs and the system checks.
        for module in ("fields.kinds", "coordinator.jobs", "checks"):
            import_module(f"agent_runtime.{module}")
