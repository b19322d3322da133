"""Which of the selected records would get a run, and why the others would not."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext

from agent_runtime.conf import settings
from agent_runtime.models import Run
from agent_runtime.records.access import Access
from agent_runtime.records.fields import as_typed, is_filled
from agent_runtime.records.rights import field_refusal, later_refusal, unseen_record
from agent_runtime.records.sites import site_name_for
from agent_runtime.runs.active import ActiveRun
from agent_runtime.runs.creation import new_run
from agent_runtime.runs.opening import open_action
from agent_runtime.runs.states import Role
from agent_runtime.runs.sweep import sweep_overdue
from agent_runtime.tools.contract import Declined
from agent_runtime.users import User
from editor_actions.batches.choices import bind_choices
from editor_actions.batches.estimates import Estimate, estimate
from editor_actions.batches.ids import KEYS_PER_QUERY, Untaken, parse_ids
from editor_actions.batches.restarts import restarted_keys
from editor_actions.batches.selections import Portion
from editor_actions.batches.skips import Skip, Skipped
from editor_actions.catalogue import Catalogue, NotOffered, Offer

REQUEST_CAP = 20
QUEUE_CAP = 10_000
# Room for duplicates, junk and records that are skipped.
INPUTS_PER_RUN = 5
MAX_NOTE_LENGTH = 1000


def cap() -> int:
    return QUEUE_CAP if settings.USE_CELERY else REQUEST_CAP


def input_limit() -> int:
    return cap() * INPUTS_PER_RUN


@dataclass(kw_only=True)
class Plan:
    catalogue: Catalogue
    offer: Offer
    model: type[models.Model]
    note: str
    choices: dict[str, Any]
    only_empty: bool
    keys: list[Any]
    junk: int
    cut: bool
    untaken: Untaken
    # Set if the keys are part of a stored selection.
    portion: Portion | None = None
    records: list[models.Model] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    # How many of the keys are dealt with. A further batch continues from there.
    consumed: int = 0
    # Opened but not stored: one for each record, unless the batch is queued.
    runs: list[ActiveRun] = field(default_factory=list)

    @property
    def is_queued(self) -> bool:
        return len(self.records) > REQUEST_CAP

    @property
    def skipped_counts(self) -> Counter[Skip]:
        counts = Counter(each.kind for each in self.skipped)
        counts[Skip.OVER_CAP] += self.portion.beyond(input_limit()) if self.portion else 0
        return +counts

    @property
    def rest(self) -> Portion | None:
        """What a further batch would continue with."""
        if self.portion and self.skipped_counts[Skip.OVER_CAP]:
            return replace(self.portion, offset=self.portion.offset + self.consumed)
        return None

    @property
    def source_id(self) -> UUID | None:
        """The batch whose records are started again."""
        return self.portion.selection.source_id if self.portion else None

    def again(self) -> "Plan":
        """Judge the same entries anew. No other record moves up into a place that falls free."""
        plan = replace(self, records=[], skipped=[], consumed=0, runs=[])
        _fill(plan, self.keys[: self.consumed])
        return plan

    @cached_property
    def sample(self) -> list[ActiveRun]:
        """A run for each record, or for some if the batch is queued."""
        if not self.is_queued:
            return self.runs
        spread = self.records[:: len(self.records) // REQUEST_CAP][:REQUEST_CAP]
        whole = self.catalogue.access.records(self.model, (each.pk for each in spread))
        return [run for _, run in self.open(whole.values()) if isinstance(run, ActiveRun)]

    @cached_property
    def estimate(self) -> Estimate:
        return estimate(
            self.catalogue.gate, self.offer.configuration, self.sample, len(self.records)
        )

    def new_run(self, record: models.Model) -> Run:
        return new_run(
            self.catalogue.access,
            self.offer.configuration,
            record,
            role=Role.ACTION,
            action=self.offer.name,
            tools=[self.offer.name],
            note=self.note,
            choices=self.choices,
            options={"only_empty": True} if self.only_empty else {},
            open_key=self.open_key(record.pk),
        )

    def open(
        self, records: Iterable[models.Model]
    ) -> Iterator[tuple[models.Model, ActiveRun | Declined]]:
        records = list(records)
        sources = self.offer.tool.sources(self.catalogue.access, records)
        for record, source in zip(records, sources, strict=True):
            run = ActiveRun(
                self.new_run(record), self.catalogue.gate, self.offer.configuration, record
            )
            try:
                open_action(run, source)
            except Declined as declined:
                yield record, declined
            else:
                yield record, run

    def open_key(self, key: Any) -> str:
        return hashlib.sha256(f"{self._job}{key}".encode()).hexdigest()[:32]

    @cached_property
    def _job(self) -> str:
        """With the choices, since a German and a French draft are two different jobs."""
        table = self.model._meta.db_table
        return json.dumps([self.offer.name, table, self.choices], sort_keys=True)


def plan_batch(
    user: User | Access,
    action: str,
    model: type[models.Model],
    ids: str | Iterable[Any] | Portion,
    note: str = "",
    *,
    only_empty: bool | None = None,
    choices: Mapping[str, Any] | None = None,
) -> Plan:
    """Spends and stores nothing. Raises `NotOffered`, or `ValidationError` for note and choices."""
    access = user if isinstance(user, Access) else Access(user, site_name_for(model))
    catalogue = Catalogue(access)
    offer = catalogue.offer(action, model)
    limit = input_limit()
    parsed = (
        ids.parse(model, limit)
        if isinstance(ids, Portion)
        else parse_ids(ids, model, limit, access)
    )
    only_empty = offer.only_empty_by_default if only_empty is None else only_empty
    plan = Plan(
        catalogue=catalogue,
        offer=offer,
        model=model,
        note=_clean_note(note),
        choices=bind_choices(offer.action, access, choices or {}),
        only_empty=only_empty and offer.has_only_empty,
        keys=parsed.keys,
        junk=parsed.junk,
        cut=parsed.cut,
        untaken=parsed.untaken,
        portion=ids if isinstance(ids, Portion) else None,
    )
    _fill(plan, plan.keys)
    if plan.records and (refusal := later_refusal(access, plan.records[0], offer.tool.writes)):
        raise NotOffered(refusal)
    return plan


def _clean_note(note: str) -> str:
    note = as_typed(note.replace("\x00", ""))
    if len(note) > MAX_NOTE_LENGTH:
        message = gettext("A note can have up to %(length)d characters.")
        raise ValidationError({"note": message % {"length": MAX_NOTE_LENGTH}})
    return note


def _fill(plan: Plan, keys: list[Any]) -> None:
    seen = plan.portion.earlier_keys() if plan.portion else set()
    # Keys this many can make a queued batch, whose records are only read in full by its workers.
    may_queue = settings.USE_CELERY and len(keys) > REQUEST_CAP
    entries = _entries(plan, keys, seen, is_light=may_queue)
    limit = cap()
    while len(plan.records) < limit and (chunk := _take(entries, limit - len(plan.records))):
        plan.consumed += len(chunk)
        records = [each for each in chunk if not isinstance(each, Skipped)]
        plan.skipped += [each for each in chunk if isinstance(each, Skipped)]
        if may_queue and len(records) > REQUEST_CAP:
            plan.records += records
            continue
        if may_queue:
            whole = plan.catalogue.access.records(plan.model, (each.pk for each in records))
            records = [whole.get(str(each.pk), each) for each in records]
        for record, result in plan.open(records):
            if isinstance(result, Declined):
                plan.skipped.append(Skipped(str(record.pk), Skip.UNSUITABLE, str(result), record))
            else:
                plan.records.append(record)
                plan.runs.append(result)
    for key in map(str, plan.keys[plan.consumed :]):
        plan.skipped.append(Skipped(key, Skip.DUPLICATE if key in seen else Skip.OVER_CAP))
        seen.add(key)


def _take(entries: Iterator[models.Model | Skipped], wanted: int) -> list[models.Model | Skipped]:
    """Entries up to and including the `wanted`-th record."""
    taken = []
    for entry in entries:
        taken.append(entry)
        wanted -= not isinstance(entry, Skipped)
        if not wanted:
            break
    return taken


def _entries(
    plan: Plan, keys: list[Any], seen: set[str], *, is_light: bool
) -> Iterator[models.Model | Skipped]:
    needed = plan.offer.tool.writes if plan.only_empty else ()
    bulky = [
        each.name
        for each in plan.model._meta.concrete_fields
        if isinstance(each, models.TextField | models.JSONField) and each.name not in needed
    ]
    # Building the admin's own form takes milliseconds a record, and each run does it anyway.
    is_deferred = is_light and plan.catalogue.access.has_own_form(plan.model)
    fields = () if is_deferred else plan.offer.tool.writes
    unseen = unseen_record()
    restarted = restarted_keys(plan.source_id) if plan.source_id else ()
    remaining = iter(keys)
    while chunk := list(islice(remaining, KEYS_PER_QUERY)):
        records = plan.catalogue.access.records(plan.model, chunk, bulky if is_light else ())
        busy = _with_open_proposal(plan, records)
        for key in map(str, chunk):
            record, is_repeated = records.get(key), key in seen
            seen.add(key)
            if is_repeated:
                yield Skipped(key, Skip.DUPLICATE, record=record)
            elif record is None:
                yield Skipped(key, Skip.NOT_AVAILABLE, unseen)
            elif key in restarted:
                yield Skipped(key, Skip.RESTARTED, record=record)
            else:
                yield _judge(plan, record, fields, is_busy=key in busy) or record


def _with_open_proposal(plan: Plan, keys: Iterable[str]) -> set[str]:
    runs = Run.objects.filter(open_key__in=[plan.open_key(key) for key in keys])
    busy = set(runs.values_list("subject_id", flat=True))
    # A run that died or expired should not block its record just because no sweep has come by.
    if busy and sweep_overdue():
        return set(runs.values_list("subject_id", flat=True))
    return busy


def _judge(
    plan: Plan, record: models.Model, fields: Iterable[str], *, is_busy: bool
) -> Skipped | None:
    key = str(record.pk)
    if refusal := field_refusal(plan.catalogue.access, record, fields):
        return Skipped(key, Skip.NOT_AVAILABLE, refusal, record)
    if is_busy:
        return Skipped(key, Skip.OPEN_PROPOSAL, record=record)
    if plan.only_empty and all(is_filled(record, name) for name in plan.offer.tool.writes):
        return Skipped(key, Skip.FILLED, record=record)
    return None
