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
from agent_runtime.database import primary
from agent_runtime.engine import ending_on_errors, sweep_overdue
from agent_runtime.hosts import Access
from agent_runtime.models import Ended, Run, unseen_record
from agent_runtime.records import field_refusal, later_refusal
from agent_runtime.text import as_typed
from agent_runtime.users import User
from editor_actions.batches.choices import bind_choices
from editor_actions.batches.estimates import Estimate, Sizes, estimate, measure
from editor_actions.batches.ids import KEYS_PER_QUERY, Untaken, parse_ids
from editor_actions.batches.restarts import restarted_keys
from editor_actions.batches.samples import affordable
from editor_actions.batches.selections import Portion
from editor_actions.batches.skips import Skip, Skipped
from editor_actions.catalogue import Catalogue, NotOffered, Offer
from editor_actions.job import ActionJob, ActionState, filled_fields

REQUEST_CAP = 20
QUEUE_CAP = 10_000
TRIAL_SIZE = 3
# Room for duplicates, junk and records that are skipped.
INPUTS_PER_RUN = 5
MAX_NOTE_LENGTH = 1000


def cap(*, background: bool) -> int:
    return QUEUE_CAP if background or settings.USE_CELERY else REQUEST_CAP


def input_limit(*, background: bool) -> int:
    return cap(background=background) * INPUTS_PER_RUN


@dataclass(kw_only=True)
class BatchPlan:
    catalogue: Catalogue
    offer: Offer
    model: type[models.Model]
    note: str
    choices: dict[str, Any]
    only_empty: bool
    background: bool
    keys: list[Any]
    junk: int
    cut: bool
    untaken: Untaken
    # Set if the keys are part of a stored selection.
    portion: Portion | None = None
    is_trial: bool = False
    records: list[models.Model] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    # How many of the keys are dealt with. A further batch continues from there.
    consumed: int = 0
    # Opened but not stored: one for each record, unless the batch is queued.
    jobs: list[ActionJob] = field(default_factory=list)

    @property
    def is_queued(self) -> bool:
        return bool(self.records) and (self.background or len(self.records) > REQUEST_CAP)

    @property
    def skipped_counts(self) -> Counter[Skip]:
        return Counter(each.kind for each in self.skipped)

    @property
    def rest(self) -> Portion | None:
        """What a further batch would continue with."""
        if self.portion and any(each.kind in (Skip.OVER_CAP, Skip.LATER) for each in self.skipped):
            return replace(self.portion, offset=self.portion.offset + self.consumed)
        return None

    @property
    def source_id(self) -> UUID | None:
        """The batch whose records are started again."""
        return self.portion.selection.source_id if self.portion else None

    def again(self) -> "BatchPlan":
        """Judge the same entries anew. No other record moves up into a place that falls free."""
        return self._refilled(self.consumed, is_trial=self.is_trial)

    def trial(self) -> "BatchPlan":
        """Only the first few records. The others are left for a further batch."""
        # Looking further for suitable ones could mean reading thousands of records.
        last = str(self.records[:REQUEST_CAP][-1].pk)
        return self._refilled(list(map(str, self.keys)).index(last) + 1, is_trial=True)

    def _refilled(self, entries: int, *, is_trial: bool) -> "BatchPlan":
        plan = replace(self, records=[], skipped=[], consumed=0, jobs=[], is_trial=is_trial)
        _fill(plan, self.keys[:entries])
        return plan

    @cached_property
    def sizes(self) -> Sizes:
        """Of every run, or of a sample if the batch is queued."""
        sample = self.jobs
        if len(self.records) > REQUEST_CAP:
            spread = self.records[:: len(self.records) // REQUEST_CAP][:REQUEST_CAP]
            keys = [each.pk for each in self.worth_reading(spread)]
            whole = self.catalogue.access.records(self.model, keys)
            sample = [job for _, job in self.open(whole.values()) if isinstance(job, ActionJob)]
        return measure(self.offer.configuration, sample, len(self.records), self.note)

    @cached_property
    def estimate(self) -> Estimate:
        return estimate(self.catalogue.gate, self.offer.configuration, self.sizes)

    def worth_reading(self, records: list[models.Model]) -> list[models.Model]:
        return affordable(records, self.offer.tool.get_reads(self.model))

    def new_job(self, record: models.Model) -> ActionJob:
        gate, name = self.catalogue.gate, self.offer.name
        label, choices = gate.policy.lasting_label(name), self.choices
        state = ActionState(tools=(name,), label=label, choices=choices, only_empty=self.only_empty)
        columns = {"action": name, "note": self.note, "open_key": self.open_key(record.pk)}
        return ActionJob.new(gate, self.offer.configuration, record, state, None, **columns)

    def open(
        self, records: Iterable[models.Model]
    ) -> Iterator[tuple[models.Model, ActionJob | Ended]]:
        jobs = list(map(self.new_job, records))
        ActionJob.read_together(jobs)
        for job in jobs:
            try:
                with ending_on_errors(job.run):
                    job.open(sizes_only=True)
            except Ended as ended:
                yield job.subject, ended
            else:
                yield job.subject, job

    def open_key(self, key: Any) -> str:
        return hashlib.sha256(f"{self._job}{key}".encode()).hexdigest()[:32]

    @cached_property
    def _job(self) -> str:
        """With the choices, since a German and a French draft are two different jobs."""
        table = self.model._meta.db_table
        return json.dumps([self.offer.name, table, self.choices], sort_keys=True)


@primary()
def plan_batch(
    user: User | Access,
    action: str,
    model: type[models.Model],
    ids: str | Iterable[Any] | Portion,
    note: str = "",
    *,
    only_empty: bool | None = None,
    choices: Mapping[str, Any] | None = None,
    background: bool = False,
) -> BatchPlan:
    """Spends and stores nothing. Raises `NotOffered`, or `ValidationError` for note and choices."""
    access = Access.for_user(user, model)
    catalogue = Catalogue(access)
    offer = catalogue.offer(action, model)
    limit = input_limit(background=background)
    parsed = (
        ids.parse(model, limit)
        if isinstance(ids, Portion)
        else parse_ids(ids, model, limit, access)
    )
    only_empty = offer.only_empty_by_default if only_empty is None else only_empty
    plan = BatchPlan(
        catalogue=catalogue,
        offer=offer,
        model=model,
        note=clean_note(note),
        choices=bind_choices(offer.action, access, choices or {}),
        only_empty=only_empty and offer.has_only_empty,
        background=background,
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


def clean_note(note: str) -> str:
    note = as_typed(note.replace("\x00", ""))
    if len(note) > MAX_NOTE_LENGTH:
        message = gettext("A note can have up to %(length)d characters.")
        raise ValidationError({"note": message % {"length": MAX_NOTE_LENGTH}})
    return note


def _fill(plan: BatchPlan, keys: list[Any]) -> None:
    seen = plan.portion.earlier_keys() if plan.portion else set()
    # With this many keys the batch may be queued, and then only its runner reads them in full.
    limit = TRIAL_SIZE if plan.is_trial else cap(background=plan.background)
    may_queue = min(limit, len(keys)) > REQUEST_CAP
    entries = _entries(plan, keys, seen, is_light=may_queue)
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
        opened = dict(plan.open(plan.worth_reading(records) if plan.background else records))
        for record in records:
            if isinstance(result := opened.get(record), Ended):
                plan.skipped.append(Skipped(str(record.pk), Skip.UNSUITABLE, str(result), record))
            else:
                plan.records.append(record)
                plan.jobs += [result] if result else []
    left_over = Skip.LATER if plan.is_trial else Skip.OVER_CAP
    for key in map(str, plan.keys[plan.consumed :]):
        plan.skipped.append(Skipped(key, Skip.DUPLICATE if key in seen else left_over))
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
    plan: BatchPlan, keys: list[Any], seen: set[str], *, is_light: bool
) -> Iterator[models.Model | Skipped]:
    needed = plan.offer.tool.writes if plan.only_empty else ()
    bulky = [
        each.name
        for each in plan.model._meta.concrete_fields
        if isinstance(each, models.TextField | models.JSONField) and each.name not in needed
    ]
    # Each run asks about its fields anyway, which for thousands of records can take too long here.
    rules = plan.catalogue.access.model(plan.model)
    is_deferred = is_light and rules and rules.is_slow_on_fields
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


def _with_open_proposal(plan: BatchPlan, keys: Iterable[str]) -> set[str]:
    runs = Run.objects.filter(open_key__in=[plan.open_key(key) for key in keys])
    busy = set(runs.values_list("subject_id", flat=True))
    # A run that died or expired should not block its record just because no sweep has come by.
    if busy and sweep_overdue():
        return set(runs.values_list("subject_id", flat=True))
    return busy


def _judge(
    plan: BatchPlan, record: models.Model, fields: Iterable[str], *, is_busy: bool
) -> Skipped | None:
    key = str(record.pk)
    if refusal := field_refusal(plan.catalogue.access, record, fields):
        return Skipped(key, Skip.NOT_AVAILABLE, refusal, record)
    if is_busy:
        return Skipped(key, Skip.OPEN_PROPOSAL, record=record)
    if plan.only_empty and filled_fields(record, writes := plan.offer.tool.writes) == tuple(writes):
        return Skipped(key, Skip.FILLED, record=record)
    return None
