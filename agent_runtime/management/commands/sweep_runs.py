from typing import Any

from django.core.management.base import BaseCommand

from agent_runtime.engine.sweep import sweep


class Command(BaseCommand):
    help = "Recover runs whose process died or whose message was lost, and expire old proposals."

    def handle(self, **options: Any) -> None:
        self.stdout.write(f"Overdue runs moved on: {sweep()}")
