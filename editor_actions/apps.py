from importlib import import_module

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _


class EditorActionsConfig(AppConfig):
    name = "editor_actions"
    verbose_name = _("Editor actions")
    default_auto_field = "django.db.models.BigAutoField"
    reads_from_primary = True

    def ready(self) -> None:
        from agent_runtime.tools.registry import registry
        from editor_actions.batches.starting import announce_when_done
        from editor_actions.contrib import history
        from editor_actions.declarations import tool_label
        from editor_actions.fields.custom import custom_tools
        from editor_actions.job import batch_progressed
        from editor_actions.models import CUSTOM_PREFIX

        registry.suppliers[CUSTOM_PREFIX] = custom_tools
        registry.label = tool_label
        batch_progressed.connect(announce_when_done)
        history.install()
        import_module("editor_actions.checks")
        import_module("editor_actions.readers")
        autodiscover_modules("editor_actions")
