"""The catalogue, and the confirmation page that every entry point leads to."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils.translation import gettext

from agent_runtime.admin.pages import PageAdmin, is_htmx
from editor_actions.admin.confirmation import Confirmation
from editor_actions.admin.links import confirmation_url
from editor_actions.batches.ids import parse_ids
from editor_actions.batches.plans import input_limit
from editor_actions.batches.selections import (
    SELECTION_LIMIT,
    AlreadyStarted,
    Portion,
    keep_selection,
    new_selection,
)
from editor_actions.batches.starting import start_plan
from editor_actions.catalogue import Catalogue, NotOffered
from editor_actions.models import Batch, Selection


class Address(forms.Form):
    """The confirmation page's query: a stored selection, or an action and one record."""

    selection = forms.UUIDField(required=False)
    offset = forms.IntegerField(required=False, min_value=0, max_value=SELECTION_LIMIT)
    like = forms.UUIDField(required=False)
    action = forms.CharField(required=False, max_length=100)
    model = forms.CharField(required=False)
    id = forms.CharField(required=False, strip=False)


class ActionAdmin(PageAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.page("", self.catalogue, "changelist"),
            self.page("confirm/", self.confirm, "confirm"),
        ]

    def has_module_permission(self, request: HttpRequest) -> bool:
        return True

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def catalogue(self, request: HttpRequest) -> HttpResponse:
        catalogue = Catalogue(self.access(request))
        if request.method == "POST":
            try:
                return self._paste(request, catalogue)
            except NotOffered as refusal:
                messages.error(request, str(refusal))
        sections = [
            {
                "name": model._meta.verbose_name_plural,
                "label": label,
                "url": catalogue.access.url(model),
                "offers": offers,
            }
            for label, model in self.access(request).subject_models().items()
            if (offers := catalogue.offers(model))
        ]
        context = {
            "title": gettext("Actions"),
            "sections": sections,
            "limit": input_limit(background=True),
        }
        return self.render(request, "editor_actions/catalogue.html", context)

    def confirm(self, request: HttpRequest) -> HttpResponse:
        try:
            page = self._confirmation(request)
        except NotOffered as refusal:
            messages.error(request, str(refusal))
            return redirect(self.url("editor_actions_action_changelist"))
        if "start" in request.POST and (batch_id := page.batch_id):
            # Checked after planning, in case a first press has stored its batch meanwhile.
            if not Batch.objects.filter(pk=batch_id).exists():
                if not (plan := page.agreed_plan()):
                    return self._show(request, page, is_held_back=True)
                try:
                    start_plan(plan, batch_id, origin=request.build_absolute_uri("/"))
                except AlreadyStarted:
                    return redirect(request.get_full_path())
            return redirect(self.url("editor_actions_batch_change", batch_id))
        return self._show(request, page)

    def _show(self, request: HttpRequest, page: Confirmation, **context: bool) -> HttpResponse:
        response = self.render(
            request,
            "editor_actions/confirm.html",
            {"title": page.offer.action.label, "page": page, **context},
        )
        if not page.plan and page.estimate:
            # The records and what is skipped stay as they are shown.
            response["HX-Retarget"] = response["HX-Reselect"] = "#ea-estimate"
        return response

    def _paste(self, request: HttpRequest, catalogue: Catalogue) -> HttpResponse:
        model = self._model(request, request.POST.get("model", ""))
        offer = catalogue.offer(request.POST.get("action", ""), model)
        ids = parse_ids(
            request.POST.get("ids", ""), model, input_limit(background=True), catalogue.access
        )
        selection = keep_selection(request.user, offer.name, model, ids)
        return redirect(confirmation_url(self.admin_site, selection.pk))

    def _confirmation(self, request: HttpRequest) -> Confirmation:
        address = Address(request.GET)
        if not address.is_valid():
            raise NotOffered(_no_selection())
        query, user = address.cleaned_data, request.user
        if query["model"]:
            model = self._model(request, query["model"])
            ids = parse_ids([query["id"]], model, 1)
            selection = new_selection(user, query["action"], model, ids)
        elif stored := Selection.objects.filter(pk=query["selection"], user=user.pk).first():
            selection, model = stored, self._model(request, stored.subject_type)
        else:
            raise NotOffered(_no_selection())
        own = Batch.objects.filter(requester=user.pk, action=selection.action)
        return Confirmation(
            self.access(request),
            model,
            Portion(selection, query["offset"] or 0),
            data=request.POST if request.method == "POST" else None,
            like=own.filter(pk=query["like"]).first() if query["like"] else None,
            is_partial=is_htmx(request),
        )

    def _model(self, request: HttpRequest, label: str) -> type[Model]:
        if model := self.access(request).subject_models().get(label.lower()):
            return model
        raise NotOffered(gettext("There are no actions for this type of record."))


def _no_selection() -> str:
    return gettext("This selection does not exist or has expired. Select the records again.")
