import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import FieldError, ObjectDoesNotExist, ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils.text import capfirst
from tqdm import tqdm

from agent_runtime.conf import settings
from agent_runtime.engine import Worker, sweep_overdue
from agent_runtime.fields import installed_model
from agent_runtime.hosts import Access
from agent_runtime.models import WORKING, Outcome, Run, Termination
from agent_runtime.text import money
from editor_actions.batches.ids import parse_ids
from editor_actions.batches.plans import QUEUE_CAP, REQUEST_CAP, BatchPlan, input_limit, plan_batch
from editor_actions.batches.skips import LISTED_PER_KIND
from editor_actions.batches.starting import cancel_batch, start_batch
from editor_actions.catalogue import Catalogue, NotOffered
from editor_actions.models import Batch

WORDS = {"true": True, "false": False, "null": None}
# Seconds of work between looks at a queued batch, and of rest while other processes have its runs.
POLL, PAUSE = 0.5, 0.05


class Command(BaseCommand):
    help = "Start an action as a user. The proposals go to the inbox."
    stop = ""
    unreached = 0

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action")
        parser.add_argument("model", help="as app_label.Model")
        parser.add_argument("--user", required=True, help="whose rights and budget apply")
        parser.add_argument("--ids", help="as pasted on the Actions page; all records if left out")
        parser.add_argument("--filter", action="append", default=[], metavar="LOOKUP=VALUE")
        parser.add_argument("--choice", action="append", default=[], metavar="NAME=VALUE")
        parser.add_argument("--note", default="")
        parser.add_argument("--include-filled", action="store_true", help="not only empty fields")
        parser.add_argument("--dry-run", action="store_true", help="print the estimate and stop")

    def handle(self, **options: Any) -> None:
        self.model: Any = installed_model(options["model"])
        if self.model is None:
            raise CommandError(f"There is no model {options['model']!r}. Write app_label.Model.")
        try:
            user = get_user_model()._default_manager.get_by_natural_key(options["user"])
        except ObjectDoesNotExist as error:
            raise CommandError(f"There is no user {options['user']!r}.") from error
        self.access = Access.for_user(user, self.model)
        self.action = options["action"]
        self.inputs = {
            "note": options["note"],
            "choices": _pairs(options["choice"]),
            "only_empty": False if options["include_filled"] else None,
        }
        self.skipped: Counter[str] = Counter()
        self.named: defaultdict[str, list[str]] = defaultdict(list)
        try:
            Catalogue(self.access).offer(self.action, self.model)
            keys = self._keys(options)
            with tqdm(total=len(keys), unit="record", disable=None) as self.progress:
                lines = list(self._estimate(keys) if options["dry_run"] else self._start(keys))
        except NotOffered as error:
            raise CommandError(error) from error
        except ValidationError as error:
            raise CommandError(_in_words(error)) from error
        lines += self._skipped_lines(with_names=options["ids"] is not None)
        self.stdout.write("\n".join(lines))
        if self.stop:
            raise CommandError(f"Stopped with {self.unreached} records not reached. {self.stop}")

    def _keys(self, options: dict[str, Any]) -> list[Any]:
        lookups = {
            lookup: value.split(",") if lookup.endswith("__in") else WORDS.get(value.lower(), value)
            for lookup, value in _pairs(options["filter"]).items()
        }
        try:
            matching = self.access.queryset(self.model).filter(**lookups).order_by("pk")
        except (FieldError, ValueError) as error:
            raise CommandError(f"The filter does not work: {error}") from error
        found = matching.values_list("pk", flat=True).distinct()
        if options["ids"] is None:
            return list(found)
        parsed = parse_ids(options["ids"], self.model, QUEUE_CAP, self.access)
        if parsed.cut:
            last = parsed.untaken.get("last_read")
            message = f"--ids takes up to {QUEUE_CAP} keys, which end at {last!r}."
            raise CommandError(f"{message} Use --filter for more.")
        self.skipped.update(["not a key"] * parsed.junk)
        if junk := parsed.untaken.get("junk"):
            self.named["not a key"] = junk
        if column := parsed.untaken.get("column"):
            self.stdout.write(f"Only column {column} of the rows was read.")
        if not lookups:
            return parsed.keys
        matches = set(found.filter(pk__in=parsed.keys))
        self._skip((key, "not matched by the filter") for key in parsed.keys if key not in matches)
        return [key for key in parsed.keys if key in matches]

    def _skip(self, entries: Iterable[tuple[Any, str]]) -> None:
        for key, reason in entries:
            self.skipped[reason] += 1
            if self.skipped[reason] <= LISTED_PER_KIND:
                self.named[reason].append(str(key))

    def _skipped_lines(self, *, with_names: bool) -> Iterator[str]:
        yield from (f"Skipped ({reason}): {count}" for reason, count in self.skipped.items())
        for reason, names in self.named.items() if with_names else ():
            more = ", …" if self.skipped[reason] > len(names) else ""
            yield f"{capfirst(reason.rstrip('.'))}: {', '.join(map(repr, names))}{more}"

    def _plans(self, keys: list[Any]) -> Iterator[BatchPlan]:
        start = 0
        while start < len(keys):
            chunk = keys[start : start + input_limit(background=True)]
            plan = plan_batch(
                self.access, self.action, self.model, chunk, background=True, **self.inputs
            )
            beyond = len(chunk) - plan.consumed
            dealt_with = plan.skipped[: len(plan.skipped) - beyond]
            self._skip((each.key, each.reason) for each in dealt_with)
            start += plan.consumed
            self.unreached = len(keys) - start
            yield plan
            self.progress.update(start - self.progress.n)

    def _estimate(self, keys: list[Any]) -> Iterator[str]:
        estimates = [plan.estimate for plan in self._plans(keys)]

        def total(name: str) -> Any:
            return sum(getattr(each, name) for each in estimates)

        yield f"Runs: {total('runs')}"
        yield f"Requests: at least {total('requests')}"
        remarks = [word for word in ("rough", "sampled") if total(f"is_{word}")]
        yield f"Input tokens: {total('input_tokens')}" + "".join(f" ({r})" for r in remarks)
        if why := next((each.why_no_price for each in estimates if each.why_no_price), ""):
            yield f"Price: unknown. {why}"
        else:
            yield f"Price: {money(total('price_low'))} to {money(total('price_high'))}"

    def _start(self, keys: list[Any]) -> Iterator[str]:
        outcomes: Counter[str] = Counter()
        for plan in self._plans(keys):
            if not plan.records:
                continue
            batch = start_batch(
                plan.catalogue.access,
                self.action,
                self.model,
                plan.records,
                background=len(plan.records) > REQUEST_CAP or not settings.USE_CELERY,
                **self.inputs,
            )
            if not settings.USE_CELERY:
                self._work_through(batch, plan.offer.configuration.provider_name)
            counts = batch.counts()
            outcomes.update({str(outcome.label): count for outcome, count in counts.items()})
            if cause := _cause_to_stop(batch, counts):
                self.stop = cause.explanation or str(cause.outcome.label)
                self.unreached += counts[Termination.NEVER_STARTED]
                break
        yield from (f"{outcome}: {count}" for outcome, count in outcomes.items())
        if not outcomes:
            yield "No record needs a run."

    def _work_through(self, batch: Batch, provider: str) -> None:
        """Without Celery there may be no other process to do it."""
        worker, working = Worker(provider), batch.all_runs.filter(status__in=WORKING)
        end = self.progress.n + batch.all_runs.count()
        try:
            while left := working.count():
                self.progress.update(end - left - self.progress.n)
                sweep_overdue()
                _work_a_while(worker)
        except KeyboardInterrupt:
            cancel_batch(self.access.user, batch)
            raise
        finally:
            worker.land()


def _work_a_while(worker: Worker) -> None:
    until = time.monotonic() + POLL
    worker.work(lambda: time.monotonic() < until)
    time.sleep(PAUSE)


def _cause_to_stop(batch: Batch, counts: Counter[Outcome]) -> Run | None:
    """A spent budget, or a provider that would fail the next batch as it failed this one."""
    if counts[Termination.FAILED] == counts.total() >= REQUEST_CAP:
        return batch.runs.last()
    stops = [Termination.BUDGET_EXHAUSTED, Termination.NEVER_STARTED]
    return batch.all_runs.filter(termination_reason__in=stops).first()


def _in_words(error: ValidationError) -> str:
    if not hasattr(error, "error_dict"):
        return " ".join(error.messages)
    return " ".join(f"{name}: {' '.join(texts)}" for name, texts in error.message_dict.items())


def _pairs(entries: list[str]) -> dict[str, str]:
    if malformed := [entry for entry in entries if "=" not in entry]:
        raise CommandError(f"{malformed[0]!r} is not of the form NAME=VALUE.")
    return {name.strip(): value for name, _, value in (e.partition("=") for e in entries)}
