"""Starting and cancelling the runs of a batch."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any
from uuid import UUID, uuid4

from django.db import IntegrityError, transaction
from django.db.models import Model

from agent_runtime.database import outside_transaction, primary
from agent_runtime.engine import execute_here, store, store_copies, transitions, wake
from agent_runtime.hosts import Access
from agent_runtime.models import WORKING, Run, Status, Termination
from agent_runtime.users import User, display_name
from approvals.mail import announce
from editor_actions.batches.cover import RunSize
from editor_actions.batches.plans import BatchPlan, plan_batch
from editor_actions.batches.restarts import note_restarts
from editor_actions.batches.skips import first_of_each_kind
from editor_actions.job import ActionJob
from editor_actions.models import Batch

# Another editor may start some of the same records between our plan and our insert.
PLAN_ATTEMPTS = 3


def start_batch(
    user: User | Access,
    action: str,
    model: type[Model],
    ids: str | Iterable[Any],
    note: str = "",
    *,
    only_empty: bool | None = None,
    choices: Mapping[str, Any] | None = None,
    background: bool = False,
    batch_id: UUID | None = None,
    origin: str = "",
    send_mail: bool = True,
) -> Batch:
    """Plan afresh and start one run per record. A `batch_id` used before starts nothing."""
    plan = plan_batch(
        user,
        action,
        model,
        ids,
        note,
        only_empty=only_empty,
        choices=choices,
        background=background,
    )
    return start_plan(plan, batch_id or uuid4(), origin=origin, send_mail=send_mail)


@primary()
def start_plan(
    plan: BatchPlan, batch_id: UUID, *, origin: str = "", send_mail: bool = True
) -> Batch:
    """For a plan made just now: it holds the rights and the records as they were then.

    Raises `AlreadyStarted` if its entries are part of a selection, and another batch has them.
    """
    for attempts_left in reversed(range(PLAN_ATTEMPTS)):
        try:
            batch = _store(plan, batch_id, origin, send_mail=send_mail)
            break
        except IntegrityError:
            requester = plan.catalogue.access.user.pk
            if earlier := Batch.objects.filter(pk=batch_id, requester=requester).first():
                return earlier
            if not attempts_left:
                raise
            plan = plan.again()
    if plan.is_queued:
        wake(plan.offer.configuration.provider_name)
    elif plan.jobs:
        for job in plan.jobs:
            job.forget_images()
        execute_here(plan.jobs)
        if send_mail:
            outside_transaction(partial(_announce_after_call, batch, plan.jobs))
    return batch


def cancel_batch(user: User, batch: Batch) -> int:
    """Stop the runs that have not proposed yet. Cards stay until decided or withdrawn."""
    runs = Run.objects.filter(batch_id=batch.pk, proposal={})
    stopped = transitions.finish_all(runs.filter(status=Status.QUEUED), Termination.CANCELLED)
    working = runs.filter(status__in=WORKING).values_list("pk", flat=True)
    stopped += sum(transitions.cancel(run_id, user) for run_id in working)
    announce_when_done(batch_id=batch.pk)
    return stopped


def announce_when_done(*, batch_id: UUID, **kwargs: Any) -> None:
    if Run.objects.filter(batch_id=batch_id, status__in=WORKING).exists():
        return
    # Several workers may finish last together.
    if Batch.objects.filter(pk=batch_id, is_announced=False).update(is_announced=True):
        _announce(Batch.objects.defer("skipped").get(pk=batch_id))


def _announce_after_call(batch: Batch, jobs: Sequence[ActionJob]) -> None:
    if any(job.run.background for job in jobs):
        # A long pause has left some runs to the queue, so the mail has to wait for them.
        Batch.objects.filter(pk=batch.pk).update(is_announced=False)
        announce_when_done(batch_id=batch.pk)
    else:
        _announce(batch)


def _announce(batch: Batch) -> None:
    announce(
        Run.objects.filter(batch_id=batch.pk), origin=batch.origin, filters={"batch": str(batch.pk)}
    )


def _store(plan: BatchPlan, batch_id: UUID, origin: str, *, send_mail: bool) -> Batch:
    access, rest = plan.catalogue.access, plan.rest
    batch = Batch(
        id=batch_id,
        series=plan.portion.selection.series if plan.portion else batch_id,
        action=plan.offer.name,
        action_label=plan.catalogue.gate.policy.lasting_label(plan.offer.name),
        requester_id=access.user.pk,
        requester_name=display_name(access.user),
        host=access.host_name,
        subject_type=plan.model._meta.label_lower,
        note=plan.note,
        choices=plan.choices,
        only_empty=plan.only_empty,
        skipped=[[each.key, each.kind, each.detail] for each in first_of_each_kind(plan.skipped)],
        skipped_counts=plan.skipped_counts,
        selection=rest.selection if rest else None,
        next_offset=rest.offset if rest else 0,
        junk=plan.junk,
        cut=plan.cut,
        untaken=plan.untaken,
        largest_input=RunSize.largest(plan.sizes.bounds).input if plan.is_queued else 0,
        origin=origin,
        is_announced=not (plan.is_queued and send_mail),
    )
    with transaction.atomic():
        batch.save(force_insert=True)
        if plan.portion:
            plan.portion.take(plan.consumed)
        _store_runs(plan, batch_id)
        note_restarts(batch, (str(each.pk) for each in plan.records), plan.source_id)
    return batch


def _store_runs(plan: BatchPlan, batch_id: UUID) -> None:
    if plan.is_queued:
        first, *others = plan.records
        run = plan.new_job(first).run
        run.batch_id, run.background = batch_id, True
        store([run], Status.QUEUED)
        store_copies(run, [(str(each.pk), plan.open_key(each.pk)) for each in others])
    else:
        for position, job in enumerate(plan.jobs):
            job.run.batch_id, job.run.position = batch_id, position
        store([job.run for job in plan.jobs], Status.RUNNING)
