"""A job, added from outside."""

from dataclasses import dataclass, replace

import pytest

from agent_runtime.api import Access, Invalid, Status
from agent_runtime.engine import job as jobs
from agent_runtime.engine.creation import store
from agent_runtime.engine.scheduling import resume
from agent_runtime.jobs.base import ToolJob
from agent_runtime.jobs.opening import write_opening
from agent_runtime.jobs.state import Opening, ToolState
from agent_runtime.models.states import Ended, Termination
from agent_runtime.tools.calls import refuse_calls
from agent_runtime.tools.gate import Gate
from approvals.api import approve, pending, undo
from tests.conftest import fresh
from tests.fake_provider import call, text
from tests.support.audit import exported, page_of
from tests.support.inbox import INBOX, words


@dataclass(frozen=True, kw_only=True)
class DraftsState(ToolState):
    drafts_left: int


class DraftsJob(ToolJob[DraftsState]):
    """Has the model improve on its own answer before anybody sees it."""

    name, label = "drafts", "Best of several drafts"
    state_class = DraftsState
    brief = "Call the tool."
    proposes_repeatedly = False

    def open(self):
        write_opening(self, Opening(), {}, {"title": self.subject.title}, (), sends=3)

    def take_calls(self, calls):
        if not self.state.drafts_left:
            return self.preview(calls).proposed
        self.keep(replace(self.state, drafts_left=self.state.drafts_left - 1))
        refuse_calls(self.run, "Do better.")
        return None

    def take_text(self, text):
        raise Invalid("Call the tool.")

    def after_write(self, turn, approved):
        self.end(Ended(Termination.FINISHED))


@pytest.fixture
def start_drafts(monkeypatch, fake, editor, configuration, product):
    # Other modules hold the same dictionary. This has the name removed from it afterwards.
    monkeypatch.setitem(jobs.job_classes, DraftsJob.name, None)
    jobs.register_job(DraftsJob)
    fake.answer = lambda body: call(teaser=f"Draft {fake.count}")

    def start(**columns):
        state = DraftsState(tools=("write_teaser",), drafts_left=2)
        gate = Gate(Access.for_user(editor))
        job = DraftsJob.new(gate, configuration, product, state, **columns)
        store([job.run], Status.QUEUED)
        resume(job)
        return fresh(job.run)

    return start


def test_a_run_is_approved_and_undone(start_drafts, product, approver):
    run = start_drafts()
    assert (pending(approver), run.requests, run.state["drafts_left"]) == ([run], 3, 0)
    approve(approver, run.pk, run.digest)
    assert (fresh(run).outcome, fresh(product).teaser) == ("applied", "Draft 3")
    undo(approver, run.pk)
    assert (fresh(run).outcome, fresh(product).teaser) == ("undone", "")


def test_a_worker_finds_it_by_its_name(broker, start_drafts):
    run = start_drafts(background=True)
    assert run.status == "queued"
    broker.drain()
    assert fresh(run).changes[0].after == "Draft 3"


def test_it_gets_the_corrective_retry(start_drafts, fake):
    fake.answer = text("I would rather chat.")
    assert (start_drafts().outcome, fake.count) == ("failed", 2)


def test_the_inbox_and_the_audit_show_its_runs(start_drafts, desk, boss, approver):
    run = start_drafts()
    assert "Draft 3" in words(desk.get(INBOX))
    approve(approver, run.pk, run.digest)
    assert "Best of several drafts" in words(boss.get(page_of(run.pk)))
    assert [row["Action"] for row in exported(boss)] == ["Best of several drafts"]
