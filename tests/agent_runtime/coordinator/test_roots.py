"""Which counter each transition leaves a task with."""

import pytest

from agent_runtime.api import (
    Declined,
    Limits,
    Status,
    Termination,
    cancel,
    cancel_tasks,
    continue_task,
    open_conversation,
    prepare_root,
    reset_root,
    run,
    start_task,
)
from agent_runtime.models import Root, Run
from approvals.api import approve, deny
from tests.conftest import fresh, make_user
from tests.fake_provider import call, text
from tests.support.tasks import PLAN, TOOLS, latest


@pytest.fixture(autouse=True)
def plain_answers(fake, planner):
    fake.answer = text("Done.")


def totals():
    return list(Root.objects.order_by("pk").values_list("tokens", flat=True))


def test_a_new_task_gets_a_new_counter_and_clock(start):
    start()
    Root.objects.update(seconds=900)
    second = start()
    assert totals() == [240, 240]
    assert second.executor.outcome == Termination.FINISHED


def test_the_word_continue_is_a_new_task_like_any_other(start):
    start("Get this ready.")
    start("continue")
    start("Get this ready.")
    assert len(totals()) == 3


@pytest.mark.parametrize("how", ["scope", "continue"])
def test_going_on_keeps_tokens_and_clock(how, start, editor, conversation):
    start(scope="launch")
    Root.objects.update(seconds=100)
    start(scope="launch", plan=False) if how == "scope" else continue_task(editor, conversation)
    assert totals() == [360]
    assert Root.objects.get().seconds > 100


def test_plan_only_keeps_its_spend_and_executes_nothing(fake, start, look, editor, conversation):
    fake.script(text(PLAN))
    plan = start(plan_only=True)
    assert (plan.explanation, Run.objects.count(), look.reads, totals()) == (PLAN, 1, 0, [120])
    executor = continue_task(editor, conversation)
    assert (executor.job, executor.state.get("plan", ""), totals()) == ("executor", PLAN, [240])


def test_a_denied_plan_keeps_its_spend_and_executes_nothing(
    configure, start, look, approver, editor, conversation
):
    configure(review_plan=True)
    plan = start()
    deny(approver, plan.pk, plan.digest)
    assert (Run.objects.count(), look.reads, totals()) == (1, 0, [120])
    again = continue_task(editor, conversation)
    assert (again.job, again.status, totals()) == ("planner", Status.WAITING, [240])


def test_after_a_reset_the_next_preparation_gets_a_new_counter(start, editor, conversation):
    limits = Limits(root_tokens=5000, run_tokens=1000)
    first = start(limits=limits)
    reset_root(conversation)
    assert totals() == [240]
    second = continue_task(editor, conversation)
    assert totals() == [240, 120]
    assert (fresh(first).tokens, first.executor.tokens) == (120, 120)
    assert Limits(**second.limits) == limits


def test_a_reset_does_not_loosen_a_waiting_runs_own_limit(fake, start, approver, conversation):
    fake.script(text(PLAN), call("write_teaser", usage=(900, 50), teaser="Oak."))
    executor = start(limits=Limits(run_tokens=1000)).executor
    reset_root(conversation)
    approve(approver, executor.pk, executor.digest)
    assert (fake.count, latest().termination_reason) == (2, Termination.BUDGET_EXHAUSTED)


def test_a_new_conversation_gets_a_new_root_for_the_same_scope(start, editor, product):
    start(scope="launch")
    start_task(editor, open_conversation(editor, product), "Again.", TOOLS, scope="launch")
    assert totals() == [240, 240]


def test_a_late_job_charges_the_old_counter(fake, start, approver):
    fake.script(text(PLAN), call("write_teaser", teaser="Oak."))
    old = start().executor
    start()
    approve(approver, old.pk, old.digest)
    assert totals() == [360, 240]


def test_a_late_job_keeps_its_own_cancellation(fake, start, editor, product, conversation):
    root = prepare_root(conversation, "launch", Limits())
    fake.script(call(teaser="Oak."), text(PLAN), call("write_teaser", teaser="Elm."))
    job = run(editor, "Write.", tools=["write_teaser"], subject=product, root=root)
    executor = start(scope="launch").executor
    assert cancel_tasks(editor, conversation) == 1
    reset_root(conversation)
    assert (fresh(executor).status, fresh(job).status) == (Status.CANCELLED, Status.WAITING)
    assert cancel(job.pk, editor)


def test_a_child_inherits_the_root_and_cannot_widen_its_limits(start, editor):
    own = Limits(root_tokens=2000, root_seconds=60, run_tokens=1500, rounds=3)
    parent = start(limits=own).executor
    wide = Limits(root_tokens=9000, root_seconds=0, run_tokens=800, rounds=9)
    child = run(editor, "Help.", parent=parent, limits=wide)
    assert Limits(**child.limits) == Limits(
        root_tokens=2000, root_seconds=60, run_tokens=800, rounds=3
    )
    assert totals() == [360]
    with pytest.raises(ValueError, match="parent's root"):
        run(editor, "Help.", parent=parent, root=prepare_root(parent.conversation, "b", wide))


def test_a_companion_charges_the_root_without_adopting_it(start, editor, product, conversation):
    root = prepare_root(conversation, "launch", Limits())
    companion = run(editor, "Help.", root=root)
    assert (companion.conversation_id, totals()) == (None, [120])
    start_task(editor, product, "Other.", TOOLS, scope="launch")
    start(scope="launch")
    assert totals() == [360, 240]


def test_a_root_carries_no_permission(fake, conversation, product):
    root = prepare_root(conversation, "launch", Limits())
    job = run(make_user("stranger"), "Write.", tools=["write_teaser"], subject=product, root=root)
    assert (job.outcome, fake.count) == (Termination.NOT_AVAILABLE, 0)
    with pytest.raises(Declined, match="not available"):
        start_task(make_user("colleague", "view", "change"), conversation, "Go.", [])


def test_an_override_leaves_a_running_jobs_snapshot_alone(
    fake, editor, approver, product, conversation
):
    root = prepare_root(conversation, "launch", Limits(root_tokens=5000))
    fake.script(call(teaser="Oak."))
    job = run(editor, "Write.", tools=["write_teaser"], subject=product, root=root)
    tight = run(editor, "Help.", root=root.override(tokens=130))
    approve(approver, job.pk, job.digest)
    assert tight.outcome == Termination.BUDGET_EXHAUSTED
    assert (fresh(job).termination_reason, totals()) == (Termination.FINISHED, [240])


def test_a_changed_configuration_counts_from_the_next_turn(
    configure, start, approver, editor, conversation
):
    configure(review_plan=True, root_token_limit=5000)
    plan = start()
    configure(root_token_limit=130)
    approve(approver, plan.pk, plan.digest)
    assert latest().outcome == Termination.FINISHED
    assert continue_task(editor, conversation).outcome == Termination.BUDGET_EXHAUSTED


def test_a_scope_must_fit_its_column(start):
    with pytest.raises(ValueError, match="scope"):
        start(scope="x" * 101)
