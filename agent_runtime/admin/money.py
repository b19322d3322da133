from typing import Any

from django.contrib import admin
from django.db.models import DecimalField
from django.http import HttpRequest
from django.utils.text import capfirst

from agent_runtime.admin.pages import AdminMixin
from agent_runtime.conf import settings


class CurrencyMixin(AdminMixin):
    """Names the currency on the form and the list of a model whose decimal fields are money."""

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        return super().get_form(request, obj, change, labels=self._money_labels(), **kwargs)

    def get_list_display(self, request: HttpRequest) -> list[Any]:
        labels = self._money_labels()
        return [
            _column(name, labels[name]) if isinstance(name, str) and name in labels else name
            for name in super().get_list_display(request)
        ]

    def _money_labels(self) -> dict[str, str]:
        return {
            field.name: f"{capfirst(field.verbose_name)} ({settings.CURRENCY})"
            for field in self.opts.fields
            if isinstance(field, DecimalField)
        }


def _column(name: str, label: str) -> Any:
    return admin.display(lambda row: getattr(row, name), description=label, ordering=name)
