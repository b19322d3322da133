from datetime import date
from decimal import Decimal

import pytest

from agent_runtime.budgets import allowances
from agent_runtime.models import Budget, LanguageModel, Meter
from agent_runtime.providers.messages import Usage
from agent_runtime.providers.prices import Prices
from approvals.api import ask_for_changes
from editor_actions.api import start_batch
from tests.apps.shop.models import Product
from tests.conftest import make_products
from tests.fake_provider import call, cut_connection, error, hang, has_tool_result

LIMITS = {"requests": 10, "tokens": 10_000, "cost": Decimal(1)}


@pytest.fixture
def today(monkeypatch):
    day = date(2027, 3, 15)
    monkeypatch.setattr(allowances, "today", lambda: day)
    return day


def test_a_request_is_charged_to_the_run_and_the_meter(card, editor, configuration):
    meter = Meter.objects.get(user=editor, configuration=configuration)
    assert (meter.requests, meter.tokens, meter.cost) == (1, 120, Decimal("0.00018"))
    assert (card.cost, card.estimated, card.reservations.count()) == (Decimal("0.00018"), False, 0)


@pytest.mark.parametrize("unit", LIMITS)
@pytest.mark.parametrize(
    ("period", "spent_on", "outcome"),
    [
        ("daily", date(2027, 3, 15), "budget-exhausted"),
        ("daily", date(2027, 3, 14), "waiting"),
        ("monthly", date(2027, 3, 1), "budget-exhausted"),
        ("monthly", date(2027, 2, 28), "waiting"),
    ],
)
def test_each_limit_counts_its_own_period(
    fake, today, propose, product, editor, configuration, unit, period, spent_on, outcome
):
    Budget.objects.create(**{f"{period}_{unit}": LIMITS[unit]})
    Meter.objects.create(
        day=spent_on, user=editor, configuration=configuration, **{unit: LIMITS[unit]}
    )
    assert propose(product).outcome == outcome
    assert len(fake.requests) == (outcome == "waiting")


def test_others_spend_counts_against_a_configuration_only(
    fake, today, propose, approver, configuration
):
    first, second = make_products(2)
    Meter.objects.create(day=today, user=approver, configuration=configuration, requests=5)
    Budget.objects.create(daily_requests=5)
    assert propose(first).outcome == "waiting"
    Budget.objects.create(configuration=configuration, daily_requests=5)
    assert "configuration's budget" in propose(second).explanation


def test_an_override_replaces_only_the_limits_it_names(fake, propose, editor):
    first, second = make_products(2)
    default = Budget.objects.create(daily_requests=0)
    Budget.objects.create(user=editor, daily_requests=5)
    assert propose(first).outcome == "waiting"
    default.daily_tokens = 1
    default.save()
    assert "tokens per day" in propose(second).explanation


def test_the_requester_pays_for_an_approvers_request(card, approver, editor):
    ask_for_changes(approver, card.run_id, card.digest, "Shorter.")
    assert list(Meter.objects.values_list("user", "requests")) == [(editor.pk, 2)]


def test_missing_usage_is_a_flagged_estimate(fake, propose, product):
    fake.script(call(teaser="Oak.", usage=None))
    run = propose(product)
    assert run.estimated
    assert run.input_tokens > 100
    assert run.output_tokens > 0
    assert Meter.objects.get().tokens == run.tokens


def test_an_unpriced_model_costs_an_unknown_amount(fake, propose):
    first, second = make_products(2)
    LanguageModel.objects.update(input_price=None)
    assert (propose(first).cost, Meter.objects.get().unpriced_requests) == (None, 1)
    Budget.objects.create(monthly_cost=100)
    refused = propose(second)
    assert (refused.outcome, len(fake.requests)) == ("budget-exhausted", 1)
    assert "no prices" in refused.explanation


@pytest.mark.parametrize("limit", [{}, {"daily_tokens": 1000}, {"daily_cost": Decimal("0.004")}])
def test_no_ceiling_gets_one_only_where_a_budget_needs_it(fake, configure, propose, product, limit):
    configure(max_output_tokens=0)
    Budget.objects.create(**limit)
    assert propose(product).outcome == "waiting"
    ceiling = fake.requests[0].get("max_tokens")
    assert 64 < ceiling < 1000 if limit else ceiling is None


def test_cached_tokens_have_their_own_prices():
    usage = Usage(
        input_tokens=1000, output_tokens=10, cache_read_tokens=600, cache_write_tokens=100
    )
    cached = Prices(Decimal(2), Decimal(10), Decimal("0.2"), Decimal("2.5"))
    assert cached.cost(usage) == Decimal(300 * 2 + 120 + 250 + 100) / 1_000_000
    assert Prices(Decimal(2), Decimal(10)).cost(usage) == Decimal(2100) / 1_000_000
    assert cached.highest_cost(1000, 10) == Decimal(2600) / 1_000_000


@pytest.mark.parametrize("failure", [hang(), cut_connection()], ids=["timeout", "cut"])
def test_what_may_have_been_billed_is_charged_in_full(fake, settings, product, propose, failure):
    options = {"base_url": fake.url, "timeout": 0.1}
    settings.AGENT_PROVIDERS = {
        "default": {**settings.AGENT_PROVIDERS["default"], "OPTIONS": options}
    }
    fake.answer = lambda body: failure
    run = propose(product)
    assert (run.requests, run.output_tokens, run.estimated) == (2, 2 * 500, True)
    assert Meter.objects.get().cost == run.cost > Decimal("0.004")


def test_refused_requests_do_not_use_up_the_budget(fake, product, propose):
    Budget.objects.create(daily_requests=1)
    fake.script(*(error(status, headers={"Retry-After": "0"}) for status in (429, 503)))
    run = propose(product)
    assert (run.outcome, run.requests, Meter.objects.get().requests) == ("waiting", 1, 1)


def test_started_records_are_finished_before_new_ones_start(fake, editor):
    Budget.objects.create(daily_requests=4)
    fake.answer = lambda body: call(teaser="Oak." if has_tool_result(body) else "x" * 99)
    batch = start_batch(editor, "write_teaser", Product, make_products(4))
    assert batch.counts()["waiting"] == 2


def test_a_refusal_gives_the_amounts(fake, product, propose):
    Budget.objects.create(daily_cost=Decimal("0.001"))
    explanation = propose(product).explanation.replace("\N{NO-BREAK SPACE}", " ")
    assert "0.0010 USD of 0.0010 USD" in explanation
    assert "needs 0.002" in explanation
