"""Each statement must give what the ORM gives."""

from datetime import timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
from django.db.models import Count, Manager, Sum, Value
from django.utils import timezone

from agent_runtime.models import Run
from agent_runtime.statements import Select, fetch, insert, update
from tests.shop.models import Product

pytestmark = pytest.mark.django_db

AWKWARD = {
    "note": "'; DROP TABLE x; -- %s {0} ü",
    "batch_id": uuid4(),
    "deadline": timezone.now(),
    "cost": Decimal("0.000000123"),
    "estimated": True,
    "transcript": [{"text": '"%s"'}],
}


def values(run):
    return {field.attname: getattr(run, field.attname) for field in Run._meta.concrete_fields}


def test_insert():
    runs = [Run(**AWKWARD), Run()]
    insert(runs)
    assert [values(Run.objects.get(pk=run.pk)) for run in runs] == list(map(values, runs))


def test_update_touches_only_the_rows_that_match():
    first, second = Run.objects.create(version=1, requests=2), Run.objects.create(version=1)
    assert update(Run, {"id": first.pk, "version": 2}, AWKWARD) == 0
    assert update(Run, {"id": first.pk, "version": 1}, AWKWARD, add={"requests": 3}) == 1
    assert values(Run.objects.get(pk=first.pk)) == {**values(first), **AWKWARD, "requests": 5}
    assert values(Run.objects.get(pk=second.pk)) == values(second)


def test_select_takes_new_values_with_each_call():
    run = Run.objects.create(**AWKWARD)
    overdue = Select(
        Run,
        lambda batch, now: Run.objects.filter(deadline__lt=now, batch_id=batch, estimated=True),
        "batch_id",
        "deadline",
    )
    later = run.deadline + timedelta(microseconds=1)
    assert overdue(run.batch_id, run.deadline) == overdue(uuid4(), later) == []
    assert list(map(values, overdue(run.batch_id, later))) == [values(run)]


def test_select_of_aggregates():
    Run.objects.bulk_create([Run(**AWKWARD), Run(**AWKWARD)])
    totals = Run.objects.values_list("batch_id").annotate(Count("pk"), Sum("cost"))
    assert list(map(tuple, Select(Run, lambda: totals)())) == list(totals)


def test_update_compares_and_tests_for_null():
    now = timezone.now()
    Run.objects.bulk_create([Run(deadline=now), Run(deadline=None)])
    conditions = [{"deadline__gt": now}, {"deadline__lte": now}, {"deadline": None}]
    assert [update(Run, where, {"note": "x"}) for where in conditions] == [0, 1, 1]


def test_fetch_takes_a_key_as_text(product):
    assert fetch(Product, str(product.pk), lock=True).title == product.title
    assert fetch(Product, str(uuid4())) is None


def test_fetch_asks_a_hosts_own_base_manager_each_time(product, monkeypatch):
    class Own(Manager):
        def get_queryset(self):
            return Product.objects.annotate(asked=Value(next(numbers)))

    numbers = iter([1, 2])
    monkeypatch.setattr(Product._meta, "base_manager", Own())
    assert [fetch(Product, product.pk).asked for _ in range(2)] == [1, 2]
