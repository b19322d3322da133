"""With review on, no executor starts without an approved plan."""

import pytest

from agent_runtime.api import Limits, Status, cancel_tasks, continue_task
from agent_runtime.engine import steps
from agent_runtime.models import Run
from approvals.api import deny
from tests.fake_provider import cut_off, error, text
from tests.support.tasks import PLAN, approve_latest, latest


@pytest.fixture
def assert_plans_again(fake, editor, approver, conversation):
    def check(executors=0):
        assert Run.objects.filter(job="executor").count() == executors
        fake.script(text("1. Anew."), text("Done."))
        again = continue_task(editor, conversation, limits=Limits())
        assert (again.job, again.status) == ("planner", Status.WAITING)
        approve_latest(approver)
        assert (latest().job, latest().state.get("plan", "")) == ("executor", "1. Anew.")

    return check


@pytest.mark.parametrize(
    ("answers", "limits", "outcome"),
    [
        ([error(400)], None, "failed"),
        ([cut_off(text("1. Lo"))] * 2, None, "failed"),
        ([text("1. Call it cheap.")], None, "blocked"),
        ([], Limits(root_tokens=10), "budget-exhausted"),
        ([cut_off(text("1. Lo"))], Limits(rounds=1), "round-limit"),
    ],
)
def test_a_planner_without_a_plan_stops_the_task(
    answers, limits, outcome, fake, configure, start, editor, conversation, assert_plans_again
):
    configure(blocked_terms="cheap")
    fake.script(*answers)
    assert start(limits=limits).outcome == outcome
    cancel_tasks(editor, conversation)
    assert_plans_again()


def test_a_failure_is_no_way_round_a_denial(
    fake, start, editor, approver, conversation, assert_plans_again
):
    fake.script(text(PLAN), error(400))
    plan = start()
    deny(approver, plan.pk, plan.digest)
    assert continue_task(editor, conversation).outcome == "failed"
    assert_plans_again()


def test_nor_is_plan_only_a_way_round_the_review(fake, start, assert_plans_again):
    fake.script(text(PLAN))
    start(plan_only=True)
    assert_plans_again()


@pytest.mark.parametrize("answer", [text(PLAN), error(400)], ids=["plan", "failure"])
def test_review_is_switched_on_while_the_planner_works(
    answer, fake, configure, start, monkeypatch, assert_plans_again
):
    conclude = steps.conclude

    def switch_first(answers):
        configure(review_plan=True)
        return conclude(answers)

    configure(review_plan=False)
    monkeypatch.setattr(steps, "conclude", switch_first)
    fake.script(answer)
    start()
    assert_plans_again()


@pytest.mark.parametrize(
    ("kind", "answers"), [("tools", [text(PLAN)]), ("tools", [error(400)]), ("none", [])]
)
def test_review_is_switched_on_between_turns(
    kind, answers, fake, configure, start, assert_plans_again
):
    configure(planner=kind, review_plan=False)
    fake.script(*answers, text("Done."))
    start()
    configure(planner="tools", review_plan=True)
    assert_plans_again(executors=1)


def test_an_approved_plan_holds_for_later_turns(fake, start, editor, approver, conversation):
    fake.answer = text(PLAN)
    start()
    approve_latest(approver)
    for _ in range(2):
        later = continue_task(editor, conversation)
        assert (later.job, later.state.get("plan", "")) == ("executor", PLAN)


@pytest.mark.parametrize(("kind", "plan"), [("none", True), ("tools", False)])
def test_a_task_without_a_planner_has_nothing_to_review(
    kind, plan, fake, configure, start, editor, conversation
):
    configure(planner=kind)
    fake.answer = text("Done.")
    start(plan=plan)
    assert {continue_task(editor, conversation).job for _ in range(2)} == {"executor"}
