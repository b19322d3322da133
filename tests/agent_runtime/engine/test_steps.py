"""What can befall a run between preparing a request and charging for it."""

from agent_runtime.api import cancel
from agent_runtime.engine import recovery, steps, transitions
from agent_runtime.engine.admission import admit
from agent_runtime.engine.job import job_for
from agent_runtime.engine.sweep import sweep
from agent_runtime.models import Meter, Reservation
from agent_runtime.providers import OpenAIChat
from tests.conftest import fresh
from tests.support.queue import claim, let_deadlines_pass, stall_after_reserving


def test_a_backend_that_raises_fails_its_run_without_showing_the_error(
    fake, product, propose, monkeypatch, caplog
):
    def send(backend, request):
        raise RuntimeError("Only for the log.")

    monkeypatch.setattr(OpenAIChat, "send", send)
    run = propose(product)
    assert (run.outcome, run.requests, run.estimated) == ("failed", 2, True)
    assert "The site's log has the details." in run.explanation
    assert ("Only for the log." in run.explanation, "Only for the log." in caplog.text) == (
        False,
        True,
    )


def test_a_run_that_is_cancelled_once_prepared_is_not_sent(enqueue, editor):
    cancelled, other = (steps.prepare(job_for(claim(enqueue().pk))) for _ in range(2))
    cancel(cancelled.run.pk, editor)
    admission = admit([cancelled, other])
    assert admission.admitted == [other]
    assert [(step, ended.reason) for step, ended in admission.ended] == [(cancelled, "cancelled")]
    assert Reservation.objects.get().run == other.run


def test_two_sweeps_that_find_the_same_run_charge_it_once(enqueue, monkeypatch):
    run = stall_after_reserving(enqueue().pk).run
    let_deadlines_pass()

    def after_another_sweep(run_id):
        monkeypatch.undo()
        sweep()
        return transitions.claim_abandoned(run_id)

    monkeypatch.setattr(transitions, "claim_abandoned", after_another_sweep)
    assert recovery.recover_abandoned() == 0
    assert (fresh(run).status, fresh(run).requests) == ("queued", 1)


def test_a_request_of_a_deleted_user_is_metered_once(enqueue, editor):
    run = stall_after_reserving(enqueue().pk).run
    editor.delete()
    let_deadlines_pass()
    sweep()
    assert fresh(run).requests == 1
    assert list(Meter.objects.exclude(requests=0).values_list("user", "requests")) == [(None, 1)]
