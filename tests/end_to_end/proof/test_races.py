from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial
from itertools import count

import pytest

from agent_runtime.models import Budget, Meter
from tests.apps.shop.models import Product
from tests.conftest import fresh
from tests.end_to_end.proof.cluster import until
from tests.end_to_end.proof.conftest import (
    assert_books_balance,
    at_once,
    new_keys,
    outcomes,
    sized,
    wait_for_rest,
    writes,
)

# What the two calls return, and then: the run's outcome, its verdicts, and the teasers saved.
APPLIED = ("applied", ["approved"], ["Proposed"])
POSSIBLE = {
    "approve": {("approved", "gone"): APPLIED, ("gone", "approved"): APPLIED},
    "deny": {("approved", "gone"): APPLIED, ("gone", "denied"): ("denied", ["denied"], [])},
    "cancel": {("approved", "gone"): APPLIED, ("gone", "withdrawn"): ("withdrawn", [], [])},
    "undo": {
        ("approved", "gone"): APPLIED,
        ("approved", "undone"): ("undone", ["approved", "undone"], ["", "Proposed"]),
    },
}


def state_of(run):
    saved = [teaser for key, teaser in writes().elements() if key == run.subject_id]
    verdicts = list(run.verdicts.order_by("pk").values_list("kind", flat=True))
    return fresh(run).outcome, verdicts, sorted(saved)


def test_an_approval_raced_from_another_process_has_one_winner(cluster, new_card, report):
    ours, theirs = cluster.web(), cluster.web()
    seen = Counter()
    for rival, possible in POSSIBLE.items():
        for _ in range(sized(8, 200)):
            run = new_card()
            results = at_once(
                partial(ours.call, "approve", run.pk, run.digest),
                partial(theirs.call, rival, run.pk, run.digest),
            )
            assert state_of(run) == possible[tuple(results)]
            seen[rival, *results] += 1
    report(races=dict(seen))


def test_two_undos_write_once(cluster, new_card):
    webs = cluster.web(), cluster.web()
    for _ in range(sized(5, 200)):
        run = new_card()
        webs[0].call("approve", run.pk, run.digest)
        results = at_once(*(partial(web.call, "undo", run.pk, run.digest) for web in webs))
        assert sorted(results) == ["gone", "undone"]
        assert state_of(run) == POSSIBLE["undo"]["approved", "undone"]


@pytest.mark.parametrize("field", ["teaser", "title"])
def test_an_edit_at_any_point_of_an_approval_survives(cluster, new_card, tmp_path, report, field):
    web, seen = cluster.web(), Counter()
    with ThreadPoolExecutor(1) as thread:
        for point in count(1, sized(3, 1)):
            run, flag = new_card(), tmp_path / f"paused-{point}"
            approval = thread.submit(
                web.call, "approve", run.pk, run.digest, point=point, flag=flag
            )
            until(lambda flag=flag, approval=approval: flag.exists() or approval.done())
            product = Product.objects.filter(pk=run.subject_id)
            product.update(**{field: "Mine."})
            seen[result := approval.result()] += 1
            assert getattr(product.get(), field) == "Mine."
            assert writes()[run.subject_id, "Proposed"] == (result == "approved")
            if result == "outdated":
                assert fresh(run).changes[0].before == "Mine."
            if not flag.exists():
                break
    assert set(seen) <= {"approved", "outdated"}
    assert "approved" in seen
    report(edits=dict(seen))


def test_eight_processes_keep_to_one_budget(cluster, runner, fake, report):
    fake.latency = 0.05
    webs = [cluster.web() for _ in range(6)]
    cluster.worker(), cluster.worker()
    at_once(*(partial(web.call, "inbox") for web in webs))
    # Each request spends 120 tokens, which cost 0.00018.
    steps = {"requests": 30, "tokens": 3600, "cost": Decimal("0.0054")}
    spent = dict.fromkeys(steps, 0)
    for unit in [*steps] * sized(1, 10):
        limit = spent[unit] + steps[unit]
        Budget.objects.all().delete()
        Budget.objects.create(**{f"monthly_{unit}": limit})
        sizes = [21, 21, 6, 6, 6, 6]
        at_once(*(partial(w.call, "start", new_keys(n)) for w, n in zip(webs, sizes, strict=True)))
        wait_for_rest()
        spent = {name: sum(Meter.objects.values_list(name, flat=True)) for name in steps}
        assert limit - steps[unit] / 2 < spent[unit] <= limit
        assert unit != "requests" or spent[unit] == limit
        assert spent["requests"] == fake.count == outcomes()["waiting"]
        assert_books_balance(fake)
    assert set(outcomes()) == {"waiting", "budget-exhausted", "never-started"}
    report(outcomes=dict(outcomes()))


def test_the_provider_s_limit_holds_across_web_and_workers(cluster, runner, fake):
    fake.latency = 0.05
    cluster.configure(LLM_CONCURRENCY=3)
    web = cluster.web()
    cluster.worker(), cluster.worker()
    size = sized(30, 300)
    web.call("start", new_keys(size))
    until(lambda: fake.count)
    web.call("start", new_keys(5))
    wait_for_rest()
    assert (outcomes(), fake.count) == ({"waiting": size + 5}, size + 5)
    assert fake.peak <= 3
