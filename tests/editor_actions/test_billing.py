"""What vendors bill beyond the words of a request: hidden tokens and the prompt cache."""

from decimal import Decimal

import pytest

from agent_runtime.models import Budget, LanguageModel
from agent_runtime.providers.messages import Usage
from agent_runtime.providers.prices import Prices
from editor_actions.api import start_batch
from tests.apps.shop.models import Product
from tests.conftest import make_products
from tests.fake_provider import call

LONG_GUIDE = "Write plainly, and never promise a date of delivery. " * 150


def start(editor, count):
    return start_batch(editor, "write_teaser", Product, [each.pk for each in make_products(count)])


@pytest.mark.parametrize(
    ("records", "guide", "marks"), [(4, LONG_GUIDE, 1), (2, LONG_GUIDE, 0), (4, "Be plain.", 0)]
)
def test_the_prefix_is_cached_where_later_requests_read_it(
    editor, fake, configure, settings, records, guide, marks
):
    backend = {"BACKEND": "agent_runtime.providers.Anthropic", "INITIAL_CONCURRENCY": 2}
    settings.AGENT_PROVIDERS = {"default": settings.AGENT_PROVIDERS["default"] | backend}
    configure(style_guide=guide)
    start(editor, records)
    assert [str(sent).count("cache_control") for sent in fake.requests] == [marks] * records


@pytest.mark.parametrize(("name", "requests"), [("fake", 1), ("anthropic/claude-sonnet-5", 0)])
def test_claudes_hidden_tool_tokens_are_reserved(editor, fake, name, requests):
    LanguageModel.objects.update(name=name)
    Budget.objects.create(daily_tokens=1200)
    start(editor, 1)
    assert fake.count == requests


def test_an_answer_to_a_truncated_request_is_charged_but_makes_no_card(fake, propose):
    fake.answer = call(usage=(4096, 20))
    run = propose(*make_products(1, body="The glasshouse opens every day. " * 1500))
    assert (run.outcome, run.proposal, run.tokens, fake.count) == ("failed", {}, 4116, 1)
    assert "read only 4096 tokens" in run.explanation


def test_a_cache_write_without_a_price_costs_a_quarter_more():
    prices = Prices(Decimal(1), Decimal(4))
    written = Usage(input_tokens=2000, output_tokens=0, cache_write_tokens=2000)
    assert prices.cost(written) == prices.highest_cost(2000, 0) == Decimal("0.0025")
    assert prices.highest_cost(1000, 0) == Decimal("0.001")
