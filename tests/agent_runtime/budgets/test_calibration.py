"""Models that bill far more input than we can count."""

from decimal import Decimal

import pytest

from agent_runtime.models import Budget, LanguageModel, Meter
from editor_actions.api import start_batch
from editor_site.content.models import Image
from tests.conftest import fresh, make_products, make_user
from tests.fake_provider import call
from tests.support.content import png
from tests.support.queue import stall_after_reserving

either_way = pytest.mark.parametrize("background", [False, True], ids=["synchronous", "queued"])


def start(user, action, records, background=False):
    keys = [record.pk for record in records]
    return start_batch(fresh(user), action, type(records[0]), keys, background=background)


def bill(fake, input_tokens):
    """Returns how many requests had arrived when each was answered."""
    arrived = []

    def answer(body):
        arrived.append(fake.count)
        return call(usage=(input_tokens, 20))

    fake.answer, fake.latency = answer, 0.1
    return arrived


@either_way
@pytest.mark.parametrize(
    ("unit", "limit"), [("tokens", 10_000), ("cost", Decimal("0.015"))], ids=["tokens", "cost"]
)
def test_hidden_tokens_do_not_overshoot_a_limit(fake, editor, configure, background, unit, limit):
    configure(max_output_tokens=64)
    Budget.objects.create(**{f"daily_{unit}": limit})
    arrived = bill(fake, 200 + 800)
    counts = start(editor, "write_teaser", make_products(20), background).counts()
    assert arrived[0] == 1
    assert limit * 8 / 10 < getattr(Meter.objects.get(), unit) <= limit
    assert counts["waiting"] == fake.count < 20


@either_way
@pytest.mark.parametrize(("limit", "answers"), [(100_000, 3), (10_000, 1)])
def test_costly_images_overshoot_by_the_first_answer_at_most(
    fake, editor, background, limit, answers
):
    # What it bills for text says nothing about images.
    LanguageModel.objects.update(hidden_tokens=0)
    Budget.objects.create(daily_tokens=limit)
    bill(fake, 25_000)
    images = [Image.objects.create(file=png()) for _ in range(20)]
    batch = start(editor, "set_file_alternative_text", images, background)
    assert batch.counts()["waiting"] == fake.count == answers


@pytest.mark.parametrize(
    ("budget", "hidden_tokens"),
    [({}, None), ({"daily_requests": 1000}, None), ({"daily_tokens": 10**7}, 800)],
    ids=["no limit", "a limit on requests", "a model that has answered before"],
)
def test_otherwise_nothing_is_held_back(fake, editor, budget, hidden_tokens):
    LanguageModel.objects.update(hidden_tokens=hidden_tokens)
    Budget.objects.create(**budget)
    fake.latency = 0.5
    start(editor, "write_teaser", make_products(10))
    assert fake.peak == 10


def test_the_first_request_does_not_wait_for_other_editors(enqueue, fake):
    stall_after_reserving(enqueue().pk)
    Budget.objects.create(daily_tokens=10**7)
    other = make_user("other", "view", "change")
    assert start(other, "write_teaser", make_products(1)).counts() == {"waiting": 1}
