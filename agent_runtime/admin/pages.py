"""What our own pages in the admin have in common."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import wraps
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from django.contrib.admin import AdminSite, ModelAdmin
from django.contrib.auth import REDIRECT_FIELD_NAME
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.db.models import Model
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils import timezone

from agent_runtime.database import primary
from agent_runtime.hosts.access import Access

if TYPE_CHECKING:
    AnyAdmin = ModelAdmin[Any]
    AdminMixin = ModelAdmin[Any]
else:
    AnyAdmin = ModelAdmin
    AdminMixin = object


class PageAdmin(AnyAdmin):
    """A place in the admin for pages that are not Django's list and form."""

    # Whether htmx leaves for the login page once the session has ended. If not, it gets only the
    # status 401, for pages whose script keeps what was typed.
    leaves_for_login = True

    def page(self, route: str, view: Callable[..., HttpResponseBase], name: str) -> URLPattern:
        """A staff-only URL, named as the admin names its own."""
        staff_view = self.admin_site.admin_view(view)

        # A request's transaction would stay open during provider calls, and hide reservations.
        @transaction.non_atomic_requests
        # The admin's check is stricter, and LoginRequiredMiddleware would redirect htmx.
        @login_not_required
        @primary()
        @wraps(staff_view)
        def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
            if is_htmx(request) and not self.admin_site.has_permission(request):
                return self._ask_to_log_in(request)
            return staff_view(request, **kwargs)

        return path(route, guarded, name=f"{self.opts.app_label}_{self.opts.model_name}_{name}")

    def _ask_to_log_in(self, request: HttpRequest) -> HttpResponse:
        """htmx would follow a redirect and put the login page inside the current one."""
        response = HttpResponse(status=401)
        if self.leaves_for_login:
            # The login page checks that `next` stays on this site.
            page = re.sub(r"^https?://[^/]*", "", request.headers.get("HX-Current-URL", ""))
            query = urlencode({REDIRECT_FIELD_NAME: page or self.url("index")}, safe="/")
            response["HX-Redirect"] = f"{self.url('login')}?{query}"
        return response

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


def poll_interval(since: datetime) -> str:
    """For htmx: short at first, so that quick work shows at once, and then up to two seconds."""
    age = (timezone.now() - since).total_seconds()
    return f"{min(max(age / 5, 0.2), 2) * 1000:.0f}ms"


def is_htmx(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers
