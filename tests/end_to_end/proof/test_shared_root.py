import os
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from django.db import connection

from agent_runtime.api import Limits, run
from agent_runtime.models import Root, Run
from tests.fake_provider import text

LIMIT = 20_000


def test_eight_processes_lose_no_token_and_stay_within_the_limit(transactional_db, fake, editor):
    billed = []

    def spend_up_to_the_ceiling(body):
        # An answer that reaches the ceiling would count as cut off.
        usage = (20, (body.get("max_tokens") or body["max_completion_tokens"]) - 1)
        billed.append(sum(usage))
        return text("Done.", usage=usage)

    fake.answer, fake.latency = spend_up_to_the_ceiling, 0.2
    parent = run(editor, "Start.", limits=Limits(root_tokens=LIMIT))
    arguments = [str(connection.settings_dict["NAME"]), fake.url, str(parent.pk)]
    with ExitStack() as stack:
        processes = []
        for _ in range(8):
            process = subprocess.Popen(
                [sys.executable, "-m", "tests.end_to_end.proof.charger", *arguments],
                cwd=Path(__file__).parents[3],
                env=os.environ | {"DJANGO_SETTINGS_MODULE": "tests.settings"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        assert [process.stdout.readline() for process in processes] == ["ready\n"] * 8
        for process in processes:
            process.stdin.close()
        assert [process.wait(120) for process in processes] == [0] * 8

    runs = Run.objects.all()
    assert {each.explanation for each in runs} == {
        "Done.",
        "The token limit is reached.",
    }
    assert Root.objects.get().tokens == sum(billed) == sum(each.tokens for each in runs)
    assert LIMIT - 200 < sum(billed) <= LIMIT
    assert Counter(each.outcome for each in runs) == {
        "finished": len(billed),
        "budget-exhausted": 8,
    }
    assert fake.peak > 1
