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
