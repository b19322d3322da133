"""A large batch on real Celery workers, with the database and the broker on the same cores."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from benchmarks.host import site
from benchmarks.report import table, timed

WORKERS, THREADS, LATENCY = 2, 50, 0.5
LONGEST = 600
COUNTS = (200, 1000, 10_000)


@contextmanager
def workers():
    command = [sys.executable, "-m", "editor_site", "worker", "--no-beat", "--loglevel=ERROR"]
    environment = {**os.environ, "WORKER_CONCURRENCY": str(THREADS)}
    processes = [
        subprocess.Popen([*command, f"-nbench{n}"], env=environment, stdout=subprocess.DEVNULL)
        for n in range(WORKERS)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()


def megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


def main(url, folder):
    os.environ["CELERY_BROKER_URL"] = os.environ["TEST_REDIS_URL"]
    editor, _ = site.start(url, folder)
    from agent_runtime.models.states import WORKING
    from benchmarks.host.models import Article
    from editor_actions.api import plan_batch, start_batch

    rows, first = [], 1
    with workers() as processes:
        # The first batch waits for the workers to start, and is not reported.
        for count in COUNTS:
            keys = range(first, first + count)
            first += count
            site.add_articles(keys)
            inputs = (editor, site.ACTION, Article, keys)
            _, planning = timed(lambda i=inputs: plan_batch(*i).estimate)
            started = time.perf_counter()
            batch, starting = timed(start_batch, *inputs)
            while batch.all_runs.filter(status__in=WORKING).exists():
                assert time.perf_counter() - started < LONGEST, batch.counts()
                time.sleep(0.25)
            seconds = time.perf_counter() - started
            assert batch.counts() == {"waiting": count}, batch.counts()
            peak = json.load(urlopen(f"{url}/stats"))["peak"]
            ideal = count * LATENCY / (WORKERS * THREADS)
            memory = max(map(megabytes, processes))
            rows.append([count, round(planning), round(starting), seconds, ideal, peak, memory])
    header = ["Records", "Estimate (ms)", "Start (ms)", "All waiting (s)", "Ideal (s)"]
    table("On Celery", [*header, "Most in flight", "Worker memory (MB)"], rows[1:])


main(*sys.argv[1:])
