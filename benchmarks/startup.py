"""What the product adds to `django.setup()`, each time in a new process."""

import json
import os
import subprocess
import sys
from statistics import median

from benchmarks.report import table

CHILD = """
import json, sys, time
import django, editor_actions
from django.conf import settings

apps = [f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "sessions")]
if sys.argv[1] == "with":
    apps += [*editor_actions.APPS, "benchmarks.host"]
database = {"ENGINE": "django.db.backends.sqlite3"}
settings.configure(INSTALLED_APPS=apps, DATABASES={"default": database})
sys.addaudithook(lambda event, _: event == "socket.connect" and sys.exit("network"))
started = time.perf_counter()
django.setup()
heavy = {"celery", "httpx", "PIL", "pydantic", "rapidfuzz", "tiktoken"}.intersection(sys.modules)
print(json.dumps([(time.perf_counter() - started) * 1000, sorted(heavy)]))
"""


def start(variant):
    # An installed package has its bytecode.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", CHILD, variant]
    return json.loads(subprocess.check_output(command, env=environment))


def main():
    pairs = [(start("without"), start("with")) for _ in range(11)]
    without, with_ours = (median(pair[side][0] for pair in pairs) for side in (0, 1))
    row = [without, with_ours, with_ours - without, ", ".join(pairs[0][1][1]) or "none"]
    table("django.setup() (ms)", ["Without", "With", "Ours", "Heavy imports"], [row])


main()
