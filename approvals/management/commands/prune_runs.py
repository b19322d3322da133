from datetime import timedelta
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils import timezone

from agent_runtime.models import Run
from agent_runtime.runs.states import LIVE

# Each chunk commits by itself, so that verdicts never wait long for the database.
RUNS_PER_QUERY = 500
MOST_DAYS = 36_500


class Command(BaseCommand):
    help = "Remove the transcripts of runs that ended long ago. Runs, events and verdicts stay."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--days", type=int, default=90, metavar="N", help="days to keep (default: 90)"
        )
        parser.add_argument("--dry-run", action="store_true", help="only count them")

    def handle(self, *, days: int, dry_run: bool, **options: Any) -> None:
        if not 0 <= days <= MOST_DAYS:
            raise CommandError(f"--days must be between 0 and {MOST_DAYS}.")
        ended = Run.objects.filter(ended_at__lt=timezone.now() - timedelta(days=days))
        old = ended.exclude(status__in=LIVE).exclude(transcript=[])
        if dry_run:
            self.stdout.write(f"Transcripts to remove: {old.count()}")
            return
        keys = old.order_by("pk").values_list("pk", flat=True)
        removed = last = 0
        while chunk := list(keys.filter(pk__gt=last)[:RUNS_PER_QUERY]):
            removed += Run.objects.filter(pk__in=chunk).update(transcript=[])
            last = chunk[-1]
        if options["verbosity"]:
            self.stdout.write(f"Transcripts removed: {removed}")
