"""The Django admin as a host."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from django.apps import apps
from django.contrib.admin import AdminSite, ModelAdmin
from django.contrib.admin.models import DELETION, LogEntry
from django.contrib.admin.utils import quote
from django.contrib.contenttypes.models import ContentType
from django.db.models import Model
from django.http import HttpRequest
from django.urls import NoReverseMatch, ResolverMatch, reverse

from agent_runtime.hosts.admin.edit import UnsentMessages
from agent_runtime.hosts.admin.model import AdminModel
from agent_runtime.hosts.base import Host
from agent_runtime.users import User


class OffersActions:
    """Marks a ModelAdmin whose records can be subjects."""


class AdminHost(Host):
    def __init__(self, site: AdminSite) -> None:
        self.site, self.name = site, site.name

    def admits(self, request: HttpRequest) -> bool:
        return self.site.has_permission(request)

    def subject_admins(self) -> list["ModelAdmin[Any]"]:
        models = filter(self.site.is_registered, apps.get_models())
        return [a for a in map(self.site.get_model_admin, models) if isinstance(a, OffersActions)]

    def subject_models(self) -> list[type[Model]]:
        return [each.model for each in self.subject_admins()]

    def model(self, request: HttpRequest, model: type[Model]) -> AdminModel | None:
        is_registered = self.site.is_registered(model)
        return AdminModel(self.site.get_model_admin(model), request) if is_registered else None

    def url(self, target: Model | type[Model]) -> str:
        page, keys = (
            ("change", [quote(target.pk)]) if isinstance(target, Model) else ("changelist", [])
        )
        name = f"admin:{target._meta.app_label}_{target._meta.model_name}_{page}"
        try:
            return reverse(name, args=keys, current_app=self.name)
        except NoReverseMatch:
            return ""

    def request_for(self, user: User) -> HttpRequest:
        request = super().request_for(user)
        request.resolver_match = ResolverMatch(
            AdminSite.index, (), {}, "index", ["admin"], [self.name]
        )
        UnsentMessages.attach_to(request)
        return request

    def deletion_times(self, model: type[Model], keys: Collection[str]) -> dict[str, datetime]:
        # The admin logs a deletion under the proxy model that it was made through.
        table = model._meta.concrete_model
        alike = (each for each in apps.get_models() if each._meta.concrete_model is table)
        kinds = ContentType.objects.get_for_models(*alike, for_concrete_models=False).values()
        log = LogEntry.objects.filter(content_type__in=kinds, action_flag=DELETION)
        times = log.filter(object_id__in=keys).order_by("action_time")
        return {str(key): at for key, at in times.values_list("object_id", "action_time")}
