from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db.models import QuerySet
from django.utils import timezone

from agent_runtime.models import LIVE, Run
from approvals.audit.erasing import erasable, erase

# Each chunk commits by itself, so that verdicts never wait long for the database.
RUNS_PER_QUERY = 500
MOST_DAYS = 36_500


class Command(BaseCommand):
    help = (
        "Remove the transcripts of runs that ended long ago, and what ended runs of any age hold "
        "of deleted records. Runs, events and verdicts stay."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--days", type=int, default=90, metavar="N", help="days to keep (default: 90)"
        )
        parser.add_argument("--dry-run", action="store_true", help="only count them")

    def handle(self, *, days: int, dry_run: bool, **options: Any) -> None:
        if not 0 <= days <= MOST_DAYS:
            raise CommandError(f"--days must be between 0 and {MOST_DAYS}.")
        ended = Run.objects.exclude(status__in=LIVE)
        old = ended.filter(ended_at__lt=timezone.now() - timedelta(days=days))
        removed = erased = 0
        for chunk in _chunks(old.exclude(transcript=[]).only("pk")):
            removed += len(chunk)
            if not dry_run:
                Run.objects.filter(pk__in=[run.pk for run in chunk]).update(transcript=[])
        for chunk in _chunks(
            ended.only("subject_type", "subject_id", "created_at", "host", "job", "state")
        ):
            for run, deleted in erasable(chunk):
                erased += 1
                if not dry_run:
                    erase(run, deleted)
        if dry_run:
            self.stdout.write(f"Transcripts to remove: {removed}")
        elif options["verbosity"]:
            self.stdout.write(f"Transcripts removed: {removed}")
        if erased and (dry_run or options["verbosity"]):
            verb = "would be erased" if dry_run else "were erased"
            self.stdout.write(f"Runs whose deleted records {verb}: {erased}")


def _chunks(runs: QuerySet[Run]) -> Iterator[list[Run]]:
    last = 0
    while chunk := list(runs.filter(pk__gt=last).order_by("pk")[:RUNS_PER_QUERY]):
        yield chunk
        last = chunk[-1].pk
