import json

import pytest
from django.db import DatabaseError
from pydantic import BaseModel

from agent_runtime import api
from agent_runtime.api import ReadTool
from agent_runtime.engine import transitions
from agent_runtime.guardrails import Guardrail
from agent_runtime.hosts.access import Access
from agent_runtime.jobs.approval import Consent, Unclaimed
from agent_runtime.jobs.base import job_of
from agent_runtime.models import Event, Run
from approvals.api import approve
from tests.conftest import fresh, make_products
from tests.fake_provider import call, calls, cut_off, error, garbage, refusal, text

SECRET = "sk-" + "a1B2" * 12


class Nothing(BaseModel):
    pass


class Lookup(ReadTool):
    name, description, group, arguments = "lookup", "Look.", "content", Nothing

    def __init__(self, result=lambda: "found"):
        self.result, self.reads = result, 0

    def read(self, context, arguments):
        self.reads += 1
        return self.result()


def look():
    return calls(("lookup", {}))


def test_a_read_runs_at_once_and_its_result_goes_back(fake, editor, add_tool):
    add_tool(Lookup())
    fake.script(look(), text("It is there."))
    run = api.run(editor, "Is it there?", tools=["lookup"])
    assert (run.outcome, run.explanation, run.requests) == ("finished", "It is there.", 2)
    assert fake.requests[1]["messages"][-1]["content"] == '"found"'
    assert [event.kind for event in run.events.all()] == ["request", "read", "request"]


def test_a_turn_with_a_write_runs_none_of_its_calls(fake, editor, approver, add_tool, product):
    lookup = add_tool(Lookup())
    fake.script(calls(("lookup", {}), ("write_teaser", {"teaser": "Oak."})))
    run = api.run(editor, "Go.", tools=["lookup", "write_teaser"], subject=product)
    assert (run.status, lookup.reads) == ("waiting", 0)
    approve(approver, run.pk, run.digest)
    assert (lookup.reads, fresh(product).teaser, fresh(run).outcome) == (1, "Oak.", "applied")


def test_a_writer_is_not_offered_without_a_subject(fake, editor):
    api.run(editor, "Go.", tools=["write_teaser"])
    assert "tools" not in fake.requests[0]


def test_a_tool_outside_the_runs_list_is_refused(fake, editor, add_tool):
    lookup = add_tool(Lookup())
    fake.script(look(), look())
    assert (api.run(editor, "Go.").outcome, lookup.reads) == ("failed", 0)


def test_the_round_limit_ends_a_loop(fake, editor, add_tool, configure):
    configure(round_limit=3)
    add_tool(Lookup())
    fake.answer = lambda body: look()
    assert (api.run(editor, "Go.", tools=["lookup"]).outcome, len(fake.requests)) == (
        "round-limit",
        3,
    )


def test_cancelling_takes_effect_between_steps(fake, editor, add_tool):
    add_tool(Lookup(lambda: api.cancel(Run.objects.get().pk, editor)))
    fake.script(look())
    run = api.run(editor, "Go.", tools=["lookup"])
    assert (run.outcome, run.tokens, len(fake.requests)) == ("cancelled", 120, 1)


def test_a_large_result_is_bounded(fake, editor, add_tool):
    add_tool(Lookup(lambda: "word " * 100_000))
    fake.script(look())
    api.run(editor, "Go.", tools=["lookup"])
    assert len(fake.requests[1]["messages"][-1]["content"]) < 21_000


def test_a_tools_fault_fails_its_run_readably(fake, editor, add_tool):
    add_tool(Lookup(lambda: 1 / 0))
    fake.script(look())
    run = api.run(editor, "Go.", tools=["lookup"])
    assert (run.status, run.reservations.count(), run.tokens) == ("failed", 0, 120)
    assert "log" in run.error


INVALID = {
    "too long": call(teaser="x" * 81),
    "wrong type": call(teaser=5),
    "script": call(teaser="<script>a()</script>"),
    "cut off": cut_off(),
    "unknown field": call(teaser="Oak.", title="Mine now"),
    "missing field": calls((None, {})),
    "broken json": calls((None, "{")),
    "unknown tool": calls(("drop_table", {})),
    "two calls": calls(call(teaser="A."), call(teaser="B.")),
}


@pytest.mark.parametrize("answer", INVALID.values(), ids=INVALID)
def test_an_invalid_call_gets_one_corrective_retry(fake, propose, answer):
    fake.script(answer, call(teaser="Oak."), answer, answer)
    mended, failed = map(propose, make_products(2))
    assert (mended.outcome, mended.changes[0].after) == ("waiting", "Oak.")
    assert (failed.outcome, failed.changes, failed.requests) == ("failed", [], 2)
    assert "not valid after a retry" in failed.error


def test_the_current_value_is_nothing_to_change(fake, propose):
    fake.script(call(teaser=" Oak. "))
    (product,) = make_products(1, teaser="Oak.")
    assert propose(product, only_empty=False).outcome == "nothing-to-change"


def test_a_refusal_is_passed_on(fake, propose, product):
    fake.script(refusal("Not this one."))
    run = propose(product)
    assert (run.outcome, run.explanation) == ("nothing-proposed", "Not this one.")


def test_an_outage_is_retried_twice(fake, propose):
    busy = error(503, headers={"Retry-After": "0"})
    fake.script(busy, busy, call(), busy, busy, busy)
    assert [propose(each).outcome for each in make_products(2)] == ["waiting", "failed"]
    assert len(fake.requests) == 6


def test_a_long_retry_after_is_not_waited_for(fake, propose, product):
    fake.script(error(503, headers={"Retry-After": "3600"}))
    assert (propose(product).outcome, len(fake.requests)) == ("failed", 1)


def test_a_reply_that_may_be_billed_is_retried_once_and_charged(fake, propose, product):
    fake.script(garbage(), garbage())
    run = propose(product)
    assert (run.outcome, run.requests, run.estimated) == ("failed", 2, True)
    assert run.cost > 0


def test_a_configuration_without_a_model_fails_readably(fake, configure, propose, product):
    configure(model=None)
    assert "names no language model" in propose(product).error


def test_a_suspension_that_cannot_be_stored_is_a_failure(fake, propose, product, monkeypatch):
    def full_disk(*args):
        raise DatabaseError("value too large")

    monkeypatch.setattr(transitions, "suspend", full_disk)
    run = propose(product)
    assert (run.outcome, run.error, run.tokens) == (
        "failed",
        "The proposal could not be stored.",
        120,
    )


@pytest.mark.parametrize("status", ["waiting", "running"])
def test_a_write_without_a_claimed_card_is_refused(card, product, status):
    run = Run.objects.get()
    run.status, run.digest = status, run.digest if status == "waiting" else ""
    with pytest.raises(Unclaimed):
        job_of(run).approve(Consent(Access.for_user(run.requester), {}))
    assert fresh(product).teaser == ""


@pytest.mark.parametrize("place", ["record", "note", "style guide"])
def test_a_credential_is_neither_sent_nor_kept(fake, propose, configure, place):
    (product,) = make_products(1, body=f"Key:\n{SECRET}" if place == "record" else "Oak.")
    configure(style_guide=SECRET if place == "style guide" else "")
    run = propose(product, note=SECRET if place == "note" else "")
    assert (run.outcome, fake.requests) == ("blocked", [])
    assert SECRET not in run.explanation + json.dumps(run.transcript)


def test_a_credential_in_a_tool_result_is_not_sent(fake, editor, add_tool):
    add_tool(Lookup(lambda: {"text": f"Key:\n{SECRET}"}))
    fake.script(look())
    assert (api.run(editor, "Go.", tools=["lookup"]).outcome, len(fake.requests)) == ("blocked", 1)


class NoShouting(Guardrail):
    def check_output(self, text, configuration):
        return "Too loud." if text.isupper() else ""


def test_guardrails_come_from_the_settings(fake, settings, propose, product):
    settings.AGENT_GUARDRAILS = [f"{__name__}.NoShouting"]
    fake.script(call(teaser="OAK"))
    run = propose(product)
    assert (run.outcome, run.explanation) == ("blocked", "Too loud.")
    assert not run.events.filter(kind=Event.Kind.SUSPENDED).exists()
