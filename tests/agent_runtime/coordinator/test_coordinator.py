from datetime import timedelta
from uuid import uuid4

import pytest
from django.utils import timezone

from agent_runtime.api import (
    Declined,
    Status,
    Termination,
    cancel_tasks,
    continue_task,
    run,
    start_task,
)
from agent_runtime.coordinator import conversations
from agent_runtime.coordinator.jobs import PlannerJob
from agent_runtime.engine import scheduling, steps
from agent_runtime.models import Conversation, Run, ToolSetting
from approvals.api import Refused, ask_for_changes, deny, undo
from approvals.models import Verdict
from tests.conftest import fresh, make_pages, make_user
from tests.fake_provider import call, calls, offered_tools, text
from tests.support.tasks import PLAN, TOOLS, approve_latest, latest, other_configuration


def opening(body):
    return body["messages"][1]["content"]


@pytest.fixture
def set_sku(add_action):
    return add_action(name="set_sku", reads=["title"], writes=["sku"]).name


@pytest.fixture
def orphan(fake, start, approver, monkeypatch):
    """An approved plan whose process died before it could start the executor."""
    fake.script(text(PLAN))
    start()
    with monkeypatch.context() as patch:
        patch.setattr(PlannerJob, "successor", lambda planner: None)
        approve_latest(approver)


class TestPlans:
    def test_a_planner_gets_no_writer_and_a_raw_one_no_tool(self, fake, planner, start):
        start()
        assert list(offered_tools(fake.requests[0])) == ([] if planner == "raw" else ["look"])
        assert "Write teaser (write_teaser)" in opening(fake.requests[0])

    def test_an_edited_plan_is_the_one_followed(self, fake, start, approver):
        fake.script(text(PLAN), text("Done."))
        start()
        assert fake.count == 1
        approve_latest(approver, edits={"plan": "1. Only look."})
        assert "Only look." in opening(fake.requests[1])
        assert "Write the teaser" not in opening(fake.requests[1])

    def test_asking_for_changes_gives_a_new_card(self, fake, start, approver):
        fake.script(text(PLAN), text("1. Shorter."))
        first = start()
        ask_for_changes(approver, first.pk, first.digest, "Make it shorter.")
        second = latest()
        assert (second.pk, second.plan) == (first.pk, "1. Shorter.")
        assert second.digest != first.digest


class TestWrites:
    def test_a_turn_has_one_digest_and_one_verdict(self, fake, start, approver, product, set_sku):
        fake.script(calls(call("write_teaser", teaser="Oak."), call(set_sku, sku="A1")))
        executor = start(tools=["write_teaser", set_sku], plan=False)
        assert [change.field for change in executor.changes] == ["teaser", "sku"]
        approve_latest(approver)
        assert Verdict.objects.get().digest == executor.digest
        assert (fresh(product).teaser, fresh(product).sku) == ("Oak.", "A1")

    def test_a_read_beside_a_write_waits_too(self, fake, start, approver, product, look):
        fake.script(calls(call("look"), call("write_teaser", teaser="Oak.")))
        start(plan=False)
        assert (look.reads, fresh(product).teaser) == (0, "")
        approve_latest(approver)
        assert (look.reads, fresh(product).teaser) == (1, "Oak.")

    def test_a_writers_own_check_applies(self, fake, start, add_action):
        def check(context):
            raise Declined("Not while it is on sale.")

        add_action(reads=["title"], writes=["sku"]).check = check
        executor = start(tools=["job"], plan=False)
        assert (executor.outcome, executor.written) == (Termination.FINISHED, "")
        assert fake.requests[-1]["messages"][-1]["content"].endswith("on sale.")

    def test_undo_takes_back_every_turn(self, fake, start, approver, product, set_sku):
        fake.script(call("write_teaser", teaser="Oak."), call(set_sku, sku="A1"))
        executor = start(tools=["write_teaser", set_sku], plan=False)
        assert approve_latest(approver).digest != approve_latest(approver).digest
        assert (fresh(product).teaser, fresh(product).sku) == ("Oak.", "A1")
        undo(approver, executor.pk)
        assert (fresh(product).teaser, fresh(product).sku) == ("", None)


class TestOwnConfiguration:
    @pytest.fixture
    def strict(self, fake):
        strict = other_configuration("strict", second_approver=True)
        ToolSetting.objects.filter(name="write_teaser").update(configuration=strict)
        return strict

    def test_a_task_runs_on_its_writers_configuration(self, fake, strict, approver, product):
        fake.script(text(PLAN))
        start_task(approver, product, "Go.", ["write_teaser"])
        assert fake.requests[0]["model"] == "strict-model"
        with pytest.raises(Refused, match="someone else"):
            approve_latest(approver)

    def test_so_does_a_plain_run(self, strict, editor, product):
        assert run(editor, "Go.", tools=["write_teaser"], subject=product).configuration == strict

    def test_two_configurations_do_not_mix(self, fake, strict, start, configuration, set_sku):
        with pytest.raises(Declined, match="task of its own"):
            start(tools=[set_sku, "write_teaser"])
        with pytest.raises(Declined, match="task of its own"):
            start(configuration=configuration)
        assert fake.count == 0

    def test_a_planner_elsewhere_gets_no_pinned_reader(self, fake, configure, configuration, start):
        configure(planner_configuration=other_configuration())
        ToolSetting.objects.filter(name="look").update(configuration=configuration)
        assert start().state.get("tools", []) == []

    def test_another_configuration_is_not_told_the_earlier_task(self, fake, strict, start):
        start("Mention the merger.", ["write_teaser"], plan_only=True)
        start("Look around.", ["look"], plan_only=True)
        assert "merger" not in str(fake.requests[-1])


class TestStarting:
    @pytest.mark.parametrize("words", ["", " \n", "a\x00b", "x" * 4001])
    def test_the_text_is_checked(self, words, fake, start):
        with pytest.raises(Declined, match="Describe the task"):
            start(words)

    def test_the_gate_is_asked(self, fake, start):
        ToolSetting.objects.filter(name="write_teaser").update(enabled=False)
        with pytest.raises(Declined, match="switched off"):
            start()

    def test_seeing_the_record_is_not_enough(self, fake, product):
        with pytest.raises(Declined, match="No permission to change"):
            start_task(make_user("reader", "view"), product, "Go.", [])
        assert not Conversation.objects.exists()

    @pytest.mark.parametrize("plan_only", [False, True], ids=["waiting", "ended"])
    def test_a_key_starts_one_task(self, plan_only, fake, editor, product, look):
        fake.answer = text(PLAN)
        options = {"key": uuid4(), "plan_only": plan_only}
        first, second = (start_task(editor, product, "Go.", TOOLS, **options) for _ in range(2))
        assert first == second
        assert (fake.count, Conversation.objects.count()) == (1, 1)

    def test_a_blocked_request_does_not_block_the_next(self, fake, start):
        blocked = start("Use " + "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8", plan=False)
        assert blocked.outcome == Termination.BLOCKED
        assert start(tools=[], plan=False).outcome == Termination.FINISHED

    def test_only_an_ended_task_can_be_continued(self, fake, start, editor, conversation):
        with pytest.raises(Declined, match="no task"):
            continue_task(editor, conversation)
        start()
        with pytest.raises(Declined, match="still under way"):
            continue_task(editor, conversation)

    def test_of_two_racing_continuations_one_starts(
        self, fake, start, editor, conversation, monkeypatch
    ):
        first = start(tools=[], plan=False)
        stale = Run.objects.filter(pk=first.pk)
        monkeypatch.setattr(conversations, "task_runs", lambda *args: stale)
        continue_task(editor, conversation)
        with pytest.raises(Declined, match="still under way"):
            continue_task(editor, conversation)
        assert Run.objects.count() == 2

    def test_a_task_does_not_move_to_another_configuration(self, fake, start, editor, conversation):
        other = other_configuration()
        start(tools=[], plan=False, configuration=other)
        other.delete()
        with pytest.raises(Declined, match="has been deleted"):
            continue_task(editor, conversation)


class TestHandOver:
    def test_a_worker_hands_over_to_a_worker(self, broker, fake, planner, start):
        fake.answer = text("Done.")
        plan = start()
        assert fake.count == 0
        broker.drain()
        assert (latest().planner, latest().outcome) == (plan, Termination.FINISHED)

    def test_a_planner_cancelled_in_flight_starts_no_executor(
        self, fake, planner, start, editor, conversation, monkeypatch
    ):
        conclude = steps.conclude

        def cancel_first(answers):
            cancel_tasks(editor, conversation)
            return conclude(answers)

        monkeypatch.setattr(steps, "conclude", cancel_first)
        fake.script(text(PLAN))
        start()
        assert Run.objects.count() == 1

    def test_cancelling_in_the_gap_stops_the_executor(self, orphan, fake, editor, conversation):
        planner = latest()
        assert cancel_tasks(editor, conversation) == 1
        scheduling.resume(PlannerJob(planner))
        assert (fake.count, latest().outcome) == (1, Termination.CANCELLED)

    def test_continuing_after_a_crash_follows_the_plan(self, orphan, editor, conversation):
        with pytest.raises(Declined, match="still under way"):
            continue_task(editor, conversation)
        Run.objects.update(ended_at=timezone.now() - timedelta(minutes=5))
        executor = continue_task(editor, conversation)
        assert (executor.job, executor.state.get("plan", "")) == ("executor", PLAN)

    def test_only_the_requester_cancels(self, approver, conversation):
        with pytest.raises(Declined):
            cancel_tasks(approver, conversation)


class TestMail:
    @pytest.fixture
    def mailed(self, fake, look, product, django_capture_on_commit_callbacks, mailoutbox):
        make_user("chief", "view", "change", approves=True, email="chief@example.org")

        def start_as(user):
            fake.script(text(PLAN))
            with django_capture_on_commit_callbacks(execute=True):
                start_task(user, product, "Go.", TOOLS, origin="https://cms.example.org/")
            return mailoutbox

        return start_as

    def test_a_card_that_needs_someone_else_is_announced(self, mailed, editor, settings):
        del settings.APPROVALS_SITE_URL
        (mail,) = mailed(editor)
        assert mail.to == ["chief@example.org"]
        assert "https://cms.example.org/admin/" in mail.body
        assert f"?run={latest().pk}" in mail.body

    def test_each_card_is_announced_once(
        self, fake, start, approver, product, mailed, mailoutbox, django_capture_on_commit_callbacks
    ):
        with django_capture_on_commit_callbacks(execute=True):
            start(tools=["write_teaser"], plan=False)
        type(product).objects.update(teaser="Typed meanwhile.")
        with django_capture_on_commit_callbacks(execute=True), pytest.raises(Refused):
            approve_latest(approver)
        assert (latest().status, len(mailoutbox)) == (Status.WAITING, 1)

    def test_a_task_sends_one_mail_to_each_approver(
        self, fake, editor, approver, mailed, mailoutbox, django_capture_on_commit_callbacks
    ):
        mailed(editor)
        make_user("deputy", "view", "change", approves=True, email="deputy@example.org")
        fake.script(*(call("write_teaser", teaser=each) for each in ("Oak.", "Elm.", "Ash.")))
        with django_capture_on_commit_callbacks(execute=True):
            approve_latest(approver)
        card = latest()
        with django_capture_on_commit_callbacks(execute=True):
            ask_for_changes(approver, card.pk, card.digest, "Elm.")
        with django_capture_on_commit_callbacks(execute=True):
            deny(approver, card.pk, latest().digest)
            continue_task(editor, card.conversation)
        assert latest().status == Status.WAITING
        assert [mail.to for mail in mailoutbox] == [["chief@example.org"], ["deputy@example.org"]]
        assert "the only message" in mailoutbox[0].body
        assert len(mailed(editor)) == 4

    def test_one_that_the_requester_can_approve_is_not(self, mailed, approver, configure):
        assert mailed(approver) == []
        configure(second_approver=True)
        assert len(mailed(approver)) == 1


class TestOffline:
    def test_it_plans_and_proposes_each_write(self, configuration, editor, approver):
        (page,) = make_pages(1)
        tools = ["page_tree", "update_page_metadata", "create_content_element_draft"]
        plan = start_task(editor, page, "Get this page ready.", tools)
        assert "3. Use “Write SEO title and description” if" in plan.plan
        for _ in range(3):
            approve_latest(approver)
        assert latest().termination_reason == Termination.FINISHED
        assert fresh(page).description.startswith("The glasshouse")
        assert page.elements.count() == 2

    def test_with_nothing_to_write_it_says_what_it_lacks(self, configuration, start, approver):
        assert start(tools=[]).plan.startswith("1. Read the record")
        approve_latest(approver)
        assert "needs a language model" in latest().explanation
