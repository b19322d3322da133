"""What the model and the approver learn of a task's earlier turns."""

import json

import pytest

from agent_runtime.api import Declined, continue_task
from approvals.api import deny, undo
from tests.conftest import fresh
from tests.fake_provider import call, text
from tests.support.tasks import PLAN, approve_latest, latest


@pytest.fixture
def told(fake, editor, conversation):
    """Continue, and return the first message that the model gets."""

    def told(words=""):
        fake.answer = text("Done.")
        continue_task(editor, conversation, words)
        return json.loads(fake.requests[-1]["messages"][1]["content"])

    return told


class TestAddedText:
    @pytest.fixture(autouse=True)
    def task(self, fake, start):
        fake.answer = text("Done.")
        start("Move it below 7.", plan=False)

    def test_it_joins_the_request(self, told):
        told("Keep the title.")
        told()
        request = "Move it below 7.\n\nKeep the title.\n\nBe brief."
        assert told("Be brief.")["task"] == latest().note == request

    def test_the_request_cannot_grow_for_ever(self, told):
        told("a " * 2000)
        told("b " * 2000)
        with pytest.raises(Declined, match="grown too long"):
            told("c " * 2000)

    def test_blocked_text_is_refused_and_the_task_can_go_on(self, told):
        with pytest.raises(Declined, match="credential"):
            told("Use " + "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8")
        assert told()["task"] == "Move it below 7."


@pytest.mark.parametrize("heading", ["applied", "applied_then_undone"])
def test_the_model_hears_what_was_stored(heading, fake, start, approver, product, told):
    fake.script(call("write_teaser", teaser="Oak."), text("Written."))
    executor = start(plan=False)
    approve_latest(approver, edits={"teaser": "Elm."})
    if heading != "applied":
        undo(approver, executor.pk)
    stored = {"record": f"shop.product {product.pk}", "field": "teaser", "value": "Elm."}
    assert told()["earlier"] == [
        {"task": executor.note, "executor": "Written.", heading: [stored], "outcome": "finished"}
    ]


@pytest.mark.parametrize("edits", [None, {"teaser": "Elm."}], ids=["as proposed", "edited"])
def test_the_calls_result_names_a_value_that_the_approver_changed(edits, fake, start, approver):
    fake.script(call("write_teaser", teaser="Oak."), text("Written."))
    start(plan=False)
    approve_latest(approver, edits=edits)
    result = fake.requests[-1]["messages"][-1]
    saved, _, values = result["content"].partition(" Stored in place of your values: ")
    assert (result["role"], saved) == ("tool", "Approved and saved.")
    stored = {each["field"]: each["value"] for each in json.loads(values or "[]")}
    assert stored == (edits or {})


def test_it_hears_which_plan_was_denied_and_whose_reason_it_is(fake, start, approver, told):
    fake.script(text(PLAN))
    plan = start()
    deny(approver, plan.pk, plan.digest, "Leave the title.")
    denial = {"denied_plan": PLAN, "approvers_reason": "Leave the title.", "outcome": "denied"}
    assert told()["earlier"] == [{"task": plan.note, **denial}]


def test_of_a_blocked_run_it_hears_only_the_writes(fake, configure, start, approver, told):
    configure(blocked_terms="cheap")
    fake.script(call("write_teaser", teaser="Oak."), call("write_teaser", teaser="So cheap."))
    executor = start(plan=False)
    approve_latest(approver)
    assert told()["earlier"] == [
        {"applied": fresh(executor).state["applied"], "outcome": "blocked"}
    ]
