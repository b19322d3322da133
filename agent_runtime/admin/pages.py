"""What our own pages in the admin have in common."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from django.contrib.admin import AdminSite, ModelAdmin
from django.db import transaction
from django.db.models import Model
from django.http import HttpRequest, HttpResponseBase
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse

from agent_runtime.records.access import Access

if TYPE_CHECKING:
    AnyAdmin = ModelAdmin[Any]
else:
    AnyAdmin = ModelAdmin


class PageAdmin(AnyAdmin):
    """A place in the admin for pages that are not Django's list and form."""

    def page(self, route: str, view: Callable[..., HttpResponseBase], name: str) -> URLPattern:
        """A staff-only URL, named as the admin names its own."""
        # A request's transaction would stay open during provider calls, and hide reservations.
        guarded = transaction.non_atomic_requests(self.admin_site.admin_view(view))
        return path(route, guarded, name=f"{self.opts.app_label}_{self.opts.model_name}_{name}")

    def access(self, request: HttpRequest) -> Access:
        return Access.of(request, self.admin_site)

    def url(self, name: str, *args: Any) -> str:
        return reverse(f"admin:{name}", args=args, current_app=self.admin_site.name)

    def render(
        self, request: HttpRequest, template: str, context: Mapping[str, Any], status: int = 200
    ) -> TemplateResponse:
        """A whole page. Its template extends "agent_runtime/page.html"."""
        request.current_app = self.admin_site.name
        common = {**self.admin_site.each_context(request), "opts": self.opts}
        return TemplateResponse(request, template, {**common, **context}, status=status)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def register_missing(site: AdminSite, admins: Mapping[type[Model], type[AnyAdmin]]) -> None:
    for model, admin_class in admins.items():
        if not site.is_registered(model):
            site.register(model, admin_class)


def is_htmx(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers
