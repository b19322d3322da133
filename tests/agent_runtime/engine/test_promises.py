"""Any order of starts, deliveries, deaths, verdicts and edits keeps the promises."""

from contextlib import suppress

from django.db.models.signals import post_save
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from agent_runtime import api
from agent_runtime.budgets.reservations import reservations
from agent_runtime.budgets.room import OverBudget
from agent_runtime.engine import steps
from agent_runtime.engine.job import job_for
from agent_runtime.engine.sweep import sweep
from agent_runtime.models import Budget, Configuration, Meter, Pace, Run
from agent_runtime.models.states import WORKING, Ended
from agent_runtime.providers.errors import ProviderError
from approvals.api import Refused, approve, ask_for_changes, deny, undo, withdraw
from approvals.models import Verdict
from editor_actions.api import start_batch
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_products
from tests.fake_provider import call, error, text
from tests.support.queue import claim, let_deadlines_pass, let_pauses_pass

FATES = ["arrives", "doubles", "is lost", "stalls"]
# Counts back from the newest, so that a small number means a recent one.
places = st.integers(0, 3)


def pick(items, place):
    return items[-1 - place % len(items)]


class Promises(RuleBasedStateMachine):
    def __init__(self, broker, fake, editor, approver):
        super().__init__()
        self.broker, self.fake, self.editor, self.approver = broker, fake, editor, approver
        Verdict.objects.exclude(undoes=None).delete()
        for model in (Verdict, Run, Meter, Budget, Pace, Product):
            model.objects.all().delete()
        broker.messages.clear()
        fake.count, fake.answer = 0, self.answer
        self.products = make_products(2)
        self.teasers = {str(product.pk): "" for product in self.products}
        # Every card ever shown, so that verdicts also come late.
        self.cards, self.decided, self.applied = [], set(), []
        self.stalled, self.failures = [], []
        self.saves = self.expected_saves = self.edits = 0
        # Refusals that the runtime has taken note of. Only those go uncharged.
        self.refused = 0
        post_save.connect(self.count_save, sender=Product)

    def count_save(self, **kwargs):
        self.saves += 1

    def answer(self, body):
        if self.failures:
            self.refused += 1
            return error(self.failures.pop(), headers={"Retry-After": "0"})
        if body["messages"][-1]["content"] == "Approved and saved.":
            return text("Done.")
        return call("write_teaser", teaser=f"Proposal {self.fake.count}")

    @initialize(requests=st.sampled_from([100, 6, 3]), closing_reply=st.booleans())
    def configure(self, requests, closing_reply):
        self.budget = Budget.objects.create(monthly_requests=requests)
        Configuration.objects.update(closing_reply=closing_reply)
        self.start_in_a_request(0)
        self.enqueue(1)

    @rule(place=places)
    def start_in_a_request(self, place):
        key = pick(self.products, place).pk
        start_batch(self.editor, "write_teaser", Product, [key], only_empty=False)

    @rule(place=places)
    def enqueue(self, place):
        subject = pick(self.products, place)
        api.enqueue(self.editor, "Write.", tools=["write_teaser"], subject=subject)

    @precondition(lambda self: self.broker.messages)
    @rule(fate=st.sampled_from(FATES))
    def message(self, fate):
        if fate == "arrives":
            self.broker.deliver_next()
        elif fate == "doubles":
            self.broker.messages[0].deliver()
        elif fate == "is lost":
            self.broker.messages.pop(0)
        elif (
            (queued := Run.objects.filter(status="queued").order_by("pk").first())
            and (run := claim(queued.pk))
            and (step := steps.prepare(job_for(run)))
        ):
            with reservations(run, step.job.configuration) as room, suppress(OverBudget, Ended):
                if reserved := room.reserve(run, step.request, step.input_tokens):
                    step.request, step.reservation = reserved
                    step.reservation.save()
                    answer = steps.send(step)
                    self.refused -= isinstance(answer.result, ProviderError)
                    self.stalled.append((step, answer))

    @precondition(lambda self: self.stalled)
    @rule()
    def a_stalled_worker_wakes(self):
        step, answer = self.stalled.pop()
        is_ours = fresh(step.run).version == step.run.version
        steps.conclude([answer])
        self.refused += is_ours and isinstance(answer.result, ProviderError)

    @rule(status=st.sampled_from([429, 400, 401]))
    def the_provider_fails_once(self, status):
        self.failures.append(status)

    @rule()
    def time_passes(self):
        let_deadlines_pass()
        let_pauses_pass()
        sweep()

    @rule(place=places)
    def a_person_edits(self, place):
        key, self.edits = pick(self.products, place).pk, self.edits + 1
        self.teasers[str(key)] = f"Edit {self.edits}"
        Product.objects.filter(pk=key).update(teaser=f"Edit {self.edits}")

    @precondition(lambda self: self.cards)
    @rule(place=places)
    def approve(self, place):
        run_id, digest, change = pick(self.cards, place)
        with suppress(Refused):
            approve(self.approver, run_id, digest)
            self.note_verdict(digest)
            assert self.teasers[change.pk] == change.before, "An edit was overwritten unseen."
            self.teasers[change.pk] = change.after
            self.expected_saves += 1
            self.applied.append((run_id, change))

    @precondition(lambda self: self.cards)
    @rule(place=places, verdict=st.sampled_from([deny, ask_for_changes]))
    def refuse(self, place, verdict):
        run_id, digest, _ = pick(self.cards, place)
        with suppress(Refused):
            verdict(self.approver, run_id, digest, "Not like this.")
            self.note_verdict(digest)

    @precondition(lambda self: self.applied)
    @rule(place=places)
    def undo(self, place):
        run_id, change = pick(self.applied, place)
        with suppress(Refused):
            undo(self.approver, run_id)
            assert self.teasers[change.pk] == change.after, "An edit was undone unseen."
            self.teasers[change.pk] = change.before
            self.expected_saves += 1

    @rule(place=places)
    def withdraw(self, place):
        with suppress(Refused):
            withdraw(self.editor, pick(list(Run.objects.order_by("pk")), place).pk)

    # Hypothesis leaves rules out of each example, and alone would seldom bring these together.
    @precondition(lambda self: self.cards)
    @rule(chance=st.randoms(use_true_random=True))
    def a_busy_minute(self, chance):
        moves = [self.start_in_a_request, self.enqueue, self.a_person_edits, *[self.approve] * 2]
        for move in chance.sample(moves, len(moves)):
            move(chance.randrange(4))
            if self.broker.messages:
                self.message(chance.choice(FATES))
            self.every_run_is_queued_or_has_a_deadline_or_an_outcome()

    def note_verdict(self, digest):
        assert digest not in self.decided
        self.decided.add(digest)

    @invariant()
    def records_hold_only_what_was_approved_or_edited(self):
        assert {str(each.pk): each.teaser for each in Product.objects.all()} == self.teasers
        assert self.saves == self.expected_saves

    @invariant()
    def every_served_request_is_charged_or_reserved_within_the_budget(self):
        runs = Run.objects.all()
        charged = sum(Meter.objects.values_list("requests", flat=True))
        reserved = [run.status for run in runs if run.reservations.count()]
        assert set(reserved) <= {"running"}
        assert charged == sum(run.requests for run in runs)
        assert (
            charged + len(reserved)
            == self.fake.count - self.refused
            <= self.budget.monthly_requests
        )

    @invariant()
    def every_run_is_queued_or_has_a_deadline_or_an_outcome(self):
        for run in Run.objects.order_by("pk"):
            has_deadline = bool(run.lease_ends_at or run.expires_at)
            is_in_the_queue = run.status == "queued" and run.background
            assert (has_deadline or is_in_the_queue) == run.is_live == (not run.termination_reason)
            assert run.status != "failed" or run.explanation
            if run.digest and (card := (run.pk, run.digest, *run.changes)) not in self.cards:
                assert card[2].pk == run.subject_id
                self.cards.append(card)

    def teardown(self):
        post_save.disconnect(self.count_save, sender=Product)
        self.time_passes()
        self.broker.drain()
        assert not Run.objects.filter(status__in=WORKING).exists()


def test_the_promises_hold_in_any_order(broker, fake, editor, approver, monkeypatch):
    # Nothing else runs here, so a request that waits for a stalled worker's room waits in vain.
    monkeypatch.setattr("agent_runtime.engine.scheduling.LONGEST_STANDSTILL", 0.2)
    monkeypatch.setattr("agent_runtime.runners.celery.SHIFT", 0.2)
    run_state_machine_as_test(
        lambda: Promises(broker, fake, editor, approver),
        settings=settings(
            derandomize=True,
            database=None,
            deadline=None,
            max_examples=30,
            stateful_step_count=15,
            suppress_health_check=list(HealthCheck),
        ),
    )
