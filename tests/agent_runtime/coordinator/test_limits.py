"""Planner and executor against one root, over HTTP."""

from datetime import timedelta

import pytest
from django.utils import timezone

from agent_runtime.api import Limits, Termination
from agent_runtime.jobs.agent import WRAP_UP
from agent_runtime.models import Configuration, LanguageModel, Root, Run
from agent_runtime.providers import OpenAIChat
from approvals.api import ask_for_changes
from tests.conftest import fresh
from tests.fake_provider import call, cut_off, error, hang, offered_tools, text
from tests.support.tasks import PLAN, approve_latest, latest, other_configuration

LONG_PLAN = text(PLAN, usage=(900, 200))


def reader(fake):
    """Reads twice if it is let, at 450 tokens a read, and then finishes."""

    def answer(body):
        reads = sum(message["role"] == "tool" for message in body["messages"])
        if offered_tools(body) and reads < 2:
            return call("look", usage=(430, 20))
        return text("Done.", usage=(200, 20))

    fake.answer = answer


def ceiling(body):
    return body.get("max_tokens") or body["max_completion_tokens"]


class TestTwoThousandTokens:
    @pytest.fixture(autouse=True)
    def root_limit(self, fake, configure):
        configure(root_token_limit=2000)
        reader(fake)

    def test_after_a_long_plan_the_executor_reads_once_and_finishes(
        self, fake, planner, start, look
    ):
        fake.script(LONG_PLAN)
        plan = start()
        executor = plan.executor
        assert look.reads == 1
        assert (plan.tokens, executor.tokens, fresh(plan.root).tokens) == (1100, 670, 1770)
        assert (plan.requests, executor.requests) == (1, 2)
        assert executor.explanation.endswith("Done.")
        assert not offered_tools(fake.requests[-1])

    def test_with_a_counter_of_its_own_it_reads_twice(self, start, look):
        executor = start(plan=False)
        assert look.reads == 2
        assert (executor.outcome, executor.root.tokens) == (Termination.FINISHED, 1120)

    def test_a_configuration_without_planner_is_executor_only(self, configure, start):
        configure(planner="none")
        start()
        assert list(Run.objects.values_list("job", flat=True)) == ["executor"]

    def test_with_limits_off_it_reads_twice(self, fake, planner, configure, start, look):
        configure(root_token_limit=0, root_time_limit=0)
        fake.script(LONG_PLAN)
        plan = start()
        assert look.reads == 2
        assert (plan.executor.outcome, fresh(plan.root).tokens) == (Termination.FINISHED, 2220)

    def test_missing_planner_usage_is_charged_as_an_estimate(self, fake, planner, start, look):
        fake.script(text(PLAN, usage=None))
        plan = start()
        assert (plan.estimated, plan.executor.estimated) == (True, False)
        assert plan.input_tokens > 0
        assert plan.output_tokens > 0
        assert fresh(plan.root).tokens == plan.tokens + plan.executor.tokens <= 2000
        assert look.reads == 2

    def test_the_ceiling_is_lowered_to_what_is_left(self, fake, planner, start):
        fake.script(text(PLAN, usage=(1100, 200)), text("Done.", usage=None))
        executor = start().executor
        assert ceiling(fake.requests[0]) == 500
        counted = executor.input_tokens - LanguageModel.objects.get().hidden_tokens
        assert ceiling(fake.requests[1]) == 700 - counted < 500

    def test_it_wraps_up_without_tools_if_that_fits(self, fake, planner, start):
        fake.script(text(PLAN, usage=(1400, 200)), text("Nothing is done yet."))
        executor = start().executor
        assert fake.requests[-1]["messages"][-1]["content"].endswith(WRAP_UP)
        assert executor.outcome == Termination.BUDGET_EXHAUSTED
        assert executor.explanation.endswith("reached.\n\nNothing is done yet.")

    def test_otherwise_it_ends_with_a_notice(self, fake, planner, start):
        fake.script(text(PLAN, usage=(1700, 200)))
        executor = start().executor
        assert (fake.count, executor.outcome) == (1, Termination.BUDGET_EXHAUSTED)
        assert executor.explanation == "The token limit is reached."

    def test_asking_for_changes_cannot_loop(self, fake, start, approver):
        fake.answer = text(PLAN, usage=(400, 60))
        plan = start()
        while not (plan := fresh(plan)).setback:
            ask_for_changes(approver, plan.pk, plan.digest, "Again.")
        assert plan.setback == "The token limit is reached."
        assert plan.root.tokens <= 2000


def test_limits_are_on_by_default():
    limits = Limits.of(Configuration())
    assert limits.root_tokens > 0
    assert limits.root_seconds > 0


def test_the_executors_own_stricter_limit_comes_first(fake, planner, configure, start, look):
    configure(run_token_limit=900)
    reader(fake)
    fake.script(text(PLAN))
    executor = start().executor
    assert (look.reads, executor.outcome) == (1, Termination.BUDGET_EXHAUSTED)
    assert executor.tokens <= 900


def test_a_planner_on_another_configuration_keeps_its_own_limit(fake, planner, configure, start):
    configure(planner_configuration=other_configuration(run_token_limit=400))
    fake.script(text(PLAN), text("Done."))
    plan = start()
    assert [body["model"] for body in fake.requests] == ["other-model", "fake"]
    assert ceiling(fake.requests[0]) < 400 < ceiling(fake.requests[1])
    assert plan.root_id == plan.executor.root_id
    assert fresh(plan.root).tokens == 240


def test_when_the_planner_fails_its_spend_counts(fake, planner, start):
    attempts = 1 if planner == "raw" else 2
    fake.script(*[cut_off(text("1. Lo", usage=(300, 500)))] * attempts, text("Done."))
    plan = start()
    assert (plan.outcome, plan.requests) == (Termination.FAILED, attempts)
    assert plan.executor.outcome == Termination.FINISHED
    assert '"plan"' not in fake.requests[-1]["messages"][-1]["content"]
    assert fresh(plan.root).tokens == 800 * attempts + 120


def test_the_executor_goes_on_after_a_providers_error(fake, planner, start):
    fake.script(error(400), text("Done."))
    plan = start()
    assert (plan.outcome, plan.executor.outcome) == (Termination.FAILED, Termination.FINISHED)


def test_the_time_left_bounds_the_timeout(fake, configure, start, approver, monkeypatch):
    timeouts, send = [], OpenAIChat.send

    def noting(self, request):
        timeouts.append(request.timeout)
        return send(self, request)

    monkeypatch.setattr(OpenAIChat, "send", noting)
    configure(root_time_limit=60)
    fake.script(text(PLAN), hang())
    start()
    Root.objects.update(seconds=59.75)
    approve_latest(approver)
    assert timeouts == [60, 0.25]
    assert latest().explanation == "The time limit is reached."
    assert Root.objects.get().seconds >= 60


def test_no_request_leaves_once_the_time_is_spent(fake, start, approver):
    fake.script(text(PLAN))
    start()
    Root.objects.update(seconds=900)
    approve_latest(approver)
    assert (fake.count, latest().outcome) == (1, Termination.BUDGET_EXHAUSTED)


def test_waiting_for_a_person_is_not_charged(fake, start, approver, monkeypatch):
    fake.script(text(PLAN), text("Done."))
    plan = start()
    tomorrow = timezone.now() + timedelta(days=1)
    monkeypatch.setattr(timezone, "now", lambda: tomorrow)
    approve_latest(approver)
    executor = latest()
    assert executor.outcome == Termination.FINISHED
    assert executor.root.seconds == pytest.approx(plan.seconds + executor.seconds)
    assert executor.root.seconds < 900
