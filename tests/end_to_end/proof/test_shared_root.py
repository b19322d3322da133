from collections import Counter

from agent_runtime.api import Limits, run
from agent_runtime.models import Root, Run
from tests.end_to_end.proof.cluster import context, until
from tests.end_to_end.proof.processes import charger
from tests.fake_provider import text

LIMIT = 20_000


def test_eight_processes_lose_no_token_and_stay_within_the_limit(cluster, fake, editor):
    billed = []

    def spend_up_to_the_ceiling(body):
        # An answer that reaches the ceiling would count as cut off.
        usage = (20, (body.get("max_tokens") or body["max_completion_tokens"]) - 1)
        billed.append(sum(usage))
        return text("Done.", usage=usage)

    fake.answer, fake.latency = spend_up_to_the_ceiling, 0.2
    parent = run(editor, "Start.", limits=Limits(root_tokens=LIMIT))
    together = context.Barrier(8)
    chargers = [cluster.process(charger, parent.pk, together) for _ in range(8)]
    until(lambda: None not in [each.exit_code for each in chargers])
    assert [each.exit_code for each in chargers] == [0] * 8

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
