"""What the confirmation page asks and shows."""

from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any
from uuid import UUID, uuid4

from django import forms
from django.core import signing
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db.models import Model
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from agent_runtime.hosts import Access
from approvals.audit.usage import past_cost_per_record
from editor_actions.admin.links import Link, record_links
from editor_actions.admin.skipped import Kind, skipped_by_kind
from editor_actions.batches.choices import as_choices, choices_form
from editor_actions.batches.estimates import Estimate, Sizes, estimate
from editor_actions.batches.plans import QUEUE_CAP, TRIAL_SIZE, BatchPlan, clean_note, plan_batch
from editor_actions.batches.selections import Portion
from editor_actions.batches.skips import first_of_each_kind
from editor_actions.catalogue import Catalogue
from editor_actions.models import Batch

LISTED_RECORDS = 20
MAX_SEARCH_LENGTH = 200


class InputsForm(forms.Form):
    note = forms.CharField(
        label=_("Note for the language model"),
        help_text=_("Optional. It goes with every record, and the approver sees it."),
        required=False,
        widget=forms.Textarea({"rows": 3}),
    )
    only_empty = forms.BooleanField(
        label=_("Only empty fields"),
        help_text=_("Leave filled fields alone, and skip records that have no empty one."),
        required=False,
    )


class SeenForm(forms.Form):
    """The estimate that the editor saw. If the new one is higher, they are asked again."""

    runs = forms.IntegerField()
    tokens = forms.IntegerField()
    price = forms.DecimalField(required=False)

    def covers(self, estimate: Estimate) -> bool:
        if not self.is_valid() or estimate.runs > self.cleaned_data["runs"]:
            return False
        price, tokens = self.cleaned_data["price"], self.cleaned_data["tokens"]
        if price is None:
            return bool(estimate.input_tokens <= tokens)
        return estimate.price_high is not None and bool(estimate.price_high <= price)


class Confirmation:
    """Raises `NotOffered`. `plan` is None while an input is wrong, or if the portion is taken.

    It is None too if the page `is_partial` and only the note has changed: then `estimate` follows
    from the sizes that the form has brought back, and no record is read.
    """

    cap, trial_size = QUEUE_CAP, TRIAL_SIZE

    def __init__(
        self,
        access: Access,
        model: type[Model],
        portion: Portion,
        *,
        data: QueryDict | None,
        like: Batch | None,
        is_partial: bool = False,
    ) -> None:
        self.access, self.model, self.portion, self.like = access, model, portion, like
        self.data = data or QueryDict()
        self.catalogue, self.is_partial = Catalogue(access), is_partial
        self.offer = self.catalogue.offer(portion.selection.action, model)
        initial = {
            "note": like.note if like else "",
            "only_empty": like.only_empty if like else self.offer.only_empty_by_default,
        }
        self.inputs = InputsForm(data, initial=initial, label_suffix="")
        if not self.offer.has_only_empty:
            del self.inputs.fields["only_empty"]
        self.choices, self._pickers = choices_form(
            self.offer.action,
            access,
            data,
            prefix="choice",
            initial=like.choices if like else None,
            label_suffix="",
        )
        self.plan: BatchPlan | None = None
        self._sizes: Sizes | None = None
        # Signs the sizes. Its salt is every input besides the note, so they hold only for those.
        self._signer = signing.Signer()
        if not portion.is_taken:
            self.plan = self._first_plan(initial) if data is None else self._submitted_plan()

    @property
    def latest_batch(self) -> Batch | None:
        batches = Batch.objects.filter(series=self.portion.selection.series)
        return batches.only("pk").order_by("created_at").last()

    @cached_property
    def batch_id(self) -> UUID | None:
        try:
            return UUID(self.data.get("batch_id", ""))
        except ValueError:
            return None

    @property
    def token(self) -> UUID:
        return self.batch_id or uuid4()

    @cached_property
    def estimate(self) -> Estimate | None:
        if self._sizes:
            return estimate(self.catalogue.gate, self.offer.configuration, self._sizes)
        return self.plan.estimate if self.plan else None

    @property
    def signed_sizes(self) -> str:
        return self._signer.sign_object(self.plan.sizes) if self.plan else ""

    @property
    def offers_trial(self) -> bool:
        return self.plan is not None and len(self.plan.records) > TRIAL_SIZE

    def agreed_plan(self) -> BatchPlan | None:
        """What the pressed button starts, unless that is more than the editor has seen."""
        if not (self.plan and self.plan.records):
            return None
        plan = self.plan.trial() if self.data["start"] == "trial" else self.plan
        return plan if SeenForm(self.data, prefix="seen").covers(plan.estimate) else None

    @cached_property
    def choice_rows(self) -> list[dict[str, Any]]:
        rows = {field.name: {"field": field} for field in self.choices}
        searches = {}
        for name, picker in self._pickers.items():
            search = self.data.get(f"find-{name}", "").replace("\x00", "")[:MAX_SEARCH_LENGTH]
            picker.show(self.choices[name].value(), search.strip())
            if picker.is_long():
                searches[name] = {"is_long": True, "search": search}
        return [{**row, **searches.get(name, {})} for name, row in rows.items()]

    @cached_property
    def records(self) -> list[Link]:
        keys = [str(each.pk) for each in self.plan.records[:LISTED_RECORDS]] if self.plan else []
        links = record_links(self.access, self.model, keys)
        return [links[key] for key in keys if key in links]

    @property
    def unlisted_records(self) -> int:
        return len(self.plan.records) - len(self.records) if self.plan else 0

    @cached_property
    def skipped(self) -> list[Kind]:
        if self.plan is None:
            return []
        listed = first_of_each_kind(self.plan.skipped)
        return skipped_by_kind(self.access, self.model, listed, self.plan.skipped_counts)

    @property
    def common_reason(self) -> str:
        """Why nothing can start, where that is the same for every record."""
        details = {entry.detail for kind in self.skipped for entry in kind.entries}
        return details.pop() if len(details) == 1 else ""

    @property
    def entries_read(self) -> int:
        return len(self.portion.selection.keys) + self.portion.selection.junk

    @cached_property
    def past_cost(self) -> Decimal | None:
        return past_cost_per_record(self.offer.name)

    @property
    def changelist_url(self) -> str:
        return self.access.url(self.model)

    def _first_plan(self, inputs: dict[str, Any]) -> BatchPlan | None:
        defaults = {field.name: field.value() for field in self.choices}
        try:
            return self._plan(inputs, defaults)
        except ValidationError:
            # A required choice is still open, which is not the editor's mistake.
            return None

    def _submitted_plan(self) -> BatchPlan | None:
        if not all([self.inputs.is_valid(), self.choices.is_valid()]):
            return None
        try:
            return self._plan(self.inputs.cleaned_data, as_choices(self.choices))
        except ValidationError as error:
            errors = getattr(error, "error_dict", {NON_FIELD_ERRORS: error})
            for name, found in errors.items():
                self.inputs.add_error(name if name in self.inputs.fields else None, found)
            return None

    def _plan(self, inputs: dict[str, Any], choices: dict[str, Any]) -> BatchPlan | None:
        only_empty = bool(inputs.get("only_empty"))
        given = {name: str(value) for name, value in choices.items() if value}
        self._signer = signing.Signer(salt=f"editor_actions.sizes{only_empty}{given}")
        if self.is_partial:
            with suppress(signing.BadSignature):
                earlier = Sizes(*self._signer.unsign_object(self.data.get("sizes", "")))
                self._sizes = earlier.with_note(
                    clean_note(inputs["note"]), self.offer.configuration
                )
                return None
        return plan_batch(
            self.access,
            self.offer.name,
            self.model,
            self.portion,
            choices=choices,
            background=True,
            **inputs,
        )
