"""The entry points on a host's own pages."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IS_POPUP_VAR
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils.inspect import func_supports_parameter

from agent_runtime.admin.stale_forms import StaleFormsMixin
from agent_runtime.hosts import Access, AdminHost, OffersActions, register_host
from editor_actions.admin.installation import install
from editor_actions.admin.links import confirmation_url
from editor_actions.batches.ids import parse_ids
from editor_actions.batches.selections import SELECTION_LIMIT, keep_selection
from editor_actions.catalogue import Catalogue, Offer


class EditorActionsMixin(StaleFormsMixin, OffersActions):
    """Offers a model's editor actions on its changelist and its change page."""

    def __init__(self, model: type[Model], admin_site: admin.AdminSite) -> None:
        super().__init__(model, admin_site)
        register_host(AdminHost(admin_site))
        install(admin_site)

    def get_actions(self, request: HttpRequest, action_location: Any = None) -> dict[str, Any]:
        # From 6.1 on, Django also asks for the change form, where we have buttons instead.
        inherited: Any = super().get_actions
        if action_location and action_location.name != "CHANGE_LIST":
            knows_locations = func_supports_parameter(inherited, "action_location")
            return inherited(request, action_location=action_location) if knows_locations else {}
        actions: dict[str, Any] = inherited(request)
        if self.actions is None or IS_POPUP_VAR in request.GET:
            return actions
        entries = map(_changelist_entry, _catalogue(self, request).offers(self.model))
        return actions | {entry.__name__: self.get_action(entry) for entry in entries}

    def render_change_form(
        self,
        request: HttpRequest,
        context: dict[str, Any],
        add: bool = False,
        change: bool = False,
        form_url: str = "",
        obj: Model | None = None,
    ) -> HttpResponse:
        response = super().render_change_form(request, context, add, change, form_url, obj)
        if add or obj is None or context.get("is_popup"):
            return response
        offers = _catalogue(self, request).offers_for(obj)
        if offers and isinstance(response, TemplateResponse):
            # Extending whichever template the host chose leaves that choice alone.
            response.context_data = {
                **(response.context_data or {}),
                "editor_actions": {
                    "parent": response.resolve_template(response.template_name),
                    "offers": offers,
                    "model": self.opts.label_lower,
                    "key": str(obj.pk),
                },
            }
            response.template_name = "editor_actions/change_form.html"
        return response


def _catalogue(model_admin: "admin.ModelAdmin[Any]", request: HttpRequest) -> Catalogue:
    """One for each request, since Django asks for the actions several times."""
    site = model_admin.admin_site
    catalogues: dict[str, Catalogue] = vars(request).setdefault("_editor_catalogues", {})
    if site.name not in catalogues:
        catalogues[site.name] = Catalogue(Access.of(request, site))
    return catalogues[site.name]


def _changelist_entry(offer: Offer) -> Any:
    # Django formats a description with %.
    @admin.action(description=str(offer.action.label).replace("%", "%%"))
    def select(
        model_admin: "admin.ModelAdmin[Any]", request: HttpRequest, queryset: QuerySet[Any]
    ) -> HttpResponse:
        model = model_admin.model
        ids = parse_ids(queryset.values_list("pk", flat=True), model, SELECTION_LIMIT)
        selection = keep_selection(request.user, offer.name, model, ids)
        return redirect(confirmation_url(model_admin.admin_site, selection.pk))

    select.__name__ = f"editor_action_{offer.name}"
    return select
