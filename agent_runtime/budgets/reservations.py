"""Setting spend aside before a request leaves."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from django.db import transaction

from agent_runtime.budgets.allowances import allowances_of, open_reservations
from agent_runtime.budgets.calibration import input_to_reserve, is_measured
from agent_runtime.budgets.limits import OUT_OF_TIME, Limits
from agent_runtime.budgets.room import OverRootLimit, Room
from agent_runtime.models import Configuration, Reservation, ReservationLock, Root, Run
from agent_runtime.providers.messages import Request


class Reservations:
    """Admits requests of one requester and configuration, while no other process can."""

    def __init__(self, run: Run, configuration: Configuration) -> None:
        self.held = open_reservations()
        self.room = Room(
            configuration, allowances_of(run.requester_id, configuration.pk, self.held)
        )
        self.model = configuration.model
        self.in_flight = sum(
            r.requests for r in self.held if r.provider == configuration.provider_name
        )
        self._awaits_answer = run.payer in {(r.requester_id, r.configuration_id) for r in self.held}
        self._limits_usage = any(each.unit != "requests" for each in self.room.allowances)
        if self.model and self._limits_usage:
            # An answer may have come since the configuration was read.
            self.model.refresh_from_db(fields=["hidden_tokens", "image_token_factor"])

    def reserve(
        self, run: Run, request: Request, input_tokens: int
    ) -> tuple[Request, Reservation] | None:
        """The request as it may be sent, and its unsaved reservation. None if it has to wait.

        Raises `OverBudget` if no amount of waiting would help.
        """
        is_unknown = self.model and not is_measured(self.model, request)
        if is_unknown and self._limits_usage and self._awaits_answer:
            # One answer has to show what this model bills before a budget is spent on many.
            return None
        limits = Limits(**run.limits)
        input_tokens = input_to_reserve(self.model, request, input_tokens)
        # A run that shares no root counts its own figures against the root limits.
        root = Root.objects.get(pk=run.root_id) if run.root_id else run
        seconds_left = limits.root_seconds - root.seconds if limits.root_seconds else None
        if seconds_left is not None and seconds_left <= 0:
            raise OverRootLimit(str(OUT_OF_TIME))
        # The most that any answer has exceeded our count by. Budgets reserve it, since many
        # requests are out at once. It would end a task early, whose requests go one by one.
        margin = (self.model and self.model.hidden_tokens) or 0
        root_left = limits.root_tokens - root.tokens + margin if limits.root_tokens else None
        run_left = limits.run_tokens - run.tokens + margin if limits.run_tokens else None
        tokens_left = min((n for n in (root_left, run_left) if n is not None), default=None)

        grant = self.room.grant(input_tokens, tokens_left, request.max_output_tokens)
        root_is_busy = root_left is not None and grant.spend.tokens > root_left - self._held(run)
        must_wait = not run.requests and self.room.is_needed_for_retries(grant.spend)
        if must_wait or root_is_busy or not self.room.hold(grant.spend):
            return None
        reservation = Reservation(
            run_id=run.pk,
            provider=run.provider,
            input_tokens=input_tokens,
            output_tokens=grant.spend.tokens - input_tokens,
            cost=grant.spend.cost,
        )
        self._awaits_answer = True
        return replace(request, max_output_tokens=grant.ceiling, timeout=seconds_left), reservation

    def _held(self, run: Run) -> int:
        return sum(row.tokens for row in self.held if run.root_id and row.root_id == run.root_id)


@contextmanager
def reservations(run: Run, configuration: Configuration) -> Iterator[Reservations]:
    while True:
        with transaction.atomic():
            if ReservationLock.objects.filter(pk=1).update(id=1):
                yield Reservations(run, configuration)
                return
        # Outside the transaction: on MariaDB, two that insert and then lock the row deadlock.
        ReservationLock.objects.bulk_create([ReservationLock(pk=1)], ignore_conflicts=True)
