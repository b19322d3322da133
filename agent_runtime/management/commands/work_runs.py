import signal
import sys
import time
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from agent_runtime.engine.sweep import sweep_overdue
from agent_runtime.runners import Thread

# Seconds.
POLL = 0.5


class Command(BaseCommand):
    help = "Execute the queued runs, where the web process cannot have threads of its own."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--forever", action="store_true", help="wait for more when done")

    def handle(self, *, forever: bool, **options: Any) -> None:
        runner, earlier = Thread(), signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        try:
            sweep_overdue()
            while runner.resume() or forever:
                time.sleep(POLL)
        finally:
            signal.signal(signal.SIGTERM, earlier)
            runner.stop()
