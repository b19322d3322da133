import subprocess
import sys
import threading
import time

from agent_runtime.providers.watchdog import Watchdog


def test_an_earlier_deadline_overtakes_a_later_one():
    watchdog, late, early = Watchdog(), threading.Event(), threading.Event()
    with watchdog.watch(time.monotonic() + 3600, late.set):
        with watchdog.watch(time.monotonic() + 0.01, early.set):
            assert early.wait(30)
        assert not late.is_set()


def test_a_block_that_was_left_is_not_called_back():
    watchdog, left = Watchdog(), threading.Event()
    with watchdog.watch(time.monotonic() + 0.3, left.set):
        pass
    # Twice, since the thread ends whenever it has nothing to watch.
    for delay in (0.4, 0.01):
        due = threading.Event()
        with watchdog.watch(time.monotonic() + delay, due.set):
            assert due.wait(30)
    assert not left.is_set()


def test_a_callback_that_raises_stops_no_other():
    watchdog, due, now = Watchdog(), threading.Event(), time.monotonic()
    with watchdog.watch(now, lambda: 1 / 0), watchdog.watch(now + 0.05, due.set):
        assert due.wait(30)


def test_a_forked_process_gets_a_thread_of_its_own():
    program = """
import os, threading, time
from agent_runtime.providers.watchdog import watchdog
with watchdog.watch(time.monotonic() + 3600, print):
    if os.fork():
        raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
    due = threading.Event()
    with watchdog.watch(time.monotonic() + 0.01, due.set):
        os._exit(not due.wait(30))
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
