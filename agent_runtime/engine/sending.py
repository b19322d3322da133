"""Provider calls, which overlap on threads. Nothing here touches the database."""

import threading
import time
import weakref
from contextlib import suppress
from queue import Empty, SimpleQueue

from agent_runtime.engine import steps
from agent_runtime.engine.steps import Answer, Step
from agent_runtime.providers.errors import RateLimited

# Answers that arrive close together share their queries. The wait for more is a small share of
# the time that the first has taken, within these bounds in seconds.
GROUP = 20
GATHER_SHARE, SHORTEST_GATHER, LONGEST_GATHER = 0.05, 0.005, 0.25


class InFlight:
    def __init__(self) -> None:
        self.steps: set[Step] = set()
        # Those that have met a rate limit, and whose answers have not been taken yet.
        self.refused: set[Step] = set()
        self._unsent: SimpleQueue[Step | None] = SimpleQueue()
        self._answers: SimpleQueue[Answer] = SimpleQueue()
        self._threads = 0

    def __len__(self) -> int:
        return len(self.steps)

    def send(self, step: Step) -> None:
        self.steps.add(step)
        self._unsent.put(step)
        if self._threads < len(self.steps):
            self._add_thread()

    def _add_thread(self) -> None:
        """Not a ThreadPoolExecutor, which refuses work once the interpreter begins to shut down."""
        shared = self._unsent, self._answers, self.refused
        threading.Thread(target=_send_all, args=shared, name="agent-send", daemon=True).start()
        self._threads += 1
        # The thread ends when this object does.
        weakref.finalize(self, self._unsent.put, None).atexit = False

    def answers(self, timeout: float) -> list[Answer]:
        """Waits for the first one up to `timeout` seconds."""
        found = []
        with suppress(Empty):
            found.append(self._answers.get(timeout=timeout))
            gather = min(max(found[0].seconds * GATHER_SHARE, SHORTEST_GATHER), LONGEST_GATHER)
            end = time.monotonic() + gather
            while len(found) < min(GROUP, len(self.steps)):
                found.append(self._answers.get(timeout=max(end - time.monotonic(), 0)))
        for answer in found:
            self.steps.remove(answer.step)
            self.refused.discard(answer.step)
        return found

    def put_back(self, answers: list[Answer]) -> None:
        for answer in answers:
            self.steps.add(answer.step)
            self._answers.put(answer)


def _send_all(
    unsent: SimpleQueue[Step | None], answers: SimpleQueue[Answer], refused: set[Step]
) -> None:
    while step := unsent.get():
        answer = steps.send(step)
        if isinstance(answer.result, RateLimited):
            refused.add(step)
        answers.put(answer)
