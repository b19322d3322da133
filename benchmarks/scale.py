"""Large batches on a thread or a Celery worker, with all services on the same cores."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from benchmarks import work
from benchmarks.host import site
from benchmarks.report import table, timed

IN_FLIGHT, LATENCY = 100, 0.5
COUNTS = (200, 1000, 10_000)
SYNCHRONOUS_BATCHES = 10


@contextmanager
def celery_worker():
    """A stock prefork worker. Yields a function that lists its processes."""
    command = [sys.executable, "-m", "celery", "--app=editor_site.celery", "worker"]
    options = ["--pool=prefork", "--concurrency=2", "--loglevel=ERROR"]
    with subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL) as worker:
        try:
            yield lambda: descendants(worker.pid)
        finally:
            worker.terminate()


def descendants(process):
    threads = Path(f"/proc/{process}/task").glob("*/children")
    children = [child for thread in threads for child in thread.read_text().split()]
    return [process, *(each for child in children for each in descendants(child))]


@contextmanager
def this_process():
    yield lambda: ["self"]


def megabytes(process):
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


def cpu_milliseconds(process):
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 1000 / os.sysconf("SC_CLK_TCK")


def main(url, folder):
    is_celery = os.environ["BENCH_HOST"] == "celery"
    if is_celery:
        os.environ["CELERY_BROKER_URL"] = os.environ["TEST_REDIS_URL"]
    editor, _ = site.start(url, folder)
    from benchmarks.host.models import Article
    from editor_actions.api import plan_batch, start_batch

    def new_batch(count):
        first = Article.objects.count() + 1
        site.add_articles(keys := range(first, first + count))
        return editor, site.ACTION, Article, keys

    def synchronous_cpu():
        inputs, before = new_batch(work.BATCH), time.process_time()
        start_batch(*inputs)
        return (time.process_time() - before) * 1000 / work.BATCH

    rows = []
    with celery_worker() if is_celery else this_process() as processes:
        for count in COUNTS:
            inputs = new_batch(count)
            _, planning = timed(lambda i=inputs: plan_batch(*i, background=True).estimate)
            started, before = time.perf_counter(), sum(map(cpu_milliseconds, processes()))
            batch, starting = timed(start_batch, *inputs, background=True)
            assert site.wait_for(batch) == count, batch.counts()
            seconds = time.perf_counter() - started
            cpu = (sum(map(cpu_milliseconds, processes())) - before) / count
            peak = json.load(urlopen(f"{url}/stats"))["peak"]
            ideal, memory = count * LATENCY / IN_FLIGHT, max(map(megabytes, processes()))
            rows.append(
                [count, round(planning), round(starting), seconds, ideal, peak, cpu, round(memory)]
            )
    header = ["Records", "Estimate (ms)", "Start (ms)", "All waiting (s)", "Ideal (s)"]
    header += ["Most in flight", "CPU per record (ms)", "Memory (MB)"]
    # The first batch waits for the runner to start.
    table("On Celery" if is_celery else "On the thread", header, rows[1:])
    samples = sorted(synchronous_cpu() for _ in range(SYNCHRONOUS_BATCHES))
    print(f"\nCPU per record in a synchronous batch: {samples[len(samples) // 2]:.1f} ms")


main(*sys.argv[1:])
