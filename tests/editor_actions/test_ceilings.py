"""Reasoning effort, and an output ceiling that fits the job."""

import pytest
from django.core.management import call_command

from agent_runtime.models import Budget, Configuration, LanguageModel, Meter
from editor_actions.api import plan_batch, start_batch
from tests.apps.shop.models import Product
from tests.conftest import make_products
from tests.fake_provider import call, cut_off, error, text

DEFAULT_CEILING = Configuration().max_output_tokens


@pytest.fixture
def translate(add_action):
    return add_action(reads=["body"], writes=["body_de"]).name


def reason_for(tokens):
    def answer(body):
        if body["max_tokens"] > tokens:
            return call(usage=(100, tokens))
        return cut_off(text("", usage=(100, body["max_tokens"])))

    return answer


def ceilings(fake):
    return [sent["max_tokens"] for sent in fake.requests]


def test_an_action_asks_for_low_effort_unless_the_model_has_its_own(fake, configure, propose):
    configure(max_output_tokens=64_000)
    first, second = make_products(2)
    propose(first)
    call_command("configure_agent", reasoning_effort="high", verbosity=0)
    propose(second)
    assert [sent["reasoning_effort"] for sent in fake.requests] == ["low", "high"]
    assert ceilings(fake)[0] < 2000 < 24_000 < ceilings(fake)[1]


def test_a_model_without_reasoning_costs_no_retry(fake, product, propose):
    fake.script(error(400, "Unrecognized request argument supplied: reasoning_effort"))
    run = propose(product)
    assert (bool(run.proposal), run.requests) == (True, 1)


def test_a_model_that_only_reasoned_gets_more_room(fake, configure, product, propose):
    configure(max_output_tokens=DEFAULT_CEILING)
    fake.answer = reason_for(5000)
    assert propose(product).proposal
    assert fake.count == 2
    assert "shorter" not in str(fake.requests)


def test_reasoning_is_not_paid_for_twice_at_the_same_ceiling(fake, product, propose):
    fake.answer = reason_for(5000)
    assert "cut off at the output limit" in propose(product).explanation
    assert ceilings(fake) == [500]


@pytest.mark.parametrize(("ceiling", "requests"), [(500, 1), (16_000, 2)])
def test_a_translation_is_never_asked_to_be_shorter(
    fake, configure, product, propose, translate, ceiling, requests
):
    configure(max_output_tokens=ceiling)
    fake.answer = cut_off()
    assert "cut off at the output limit" in propose(product, translate).explanation
    assert fake.count == requests
    assert "shorter" not in str(fake.requests)


def test_other_answers_are_once_there_is_no_more_room(fake, product, propose):
    fake.script(cut_off(), call())
    assert propose(product).proposal
    assert "shorter" in str(fake.requests[1])


def test_the_ceiling_grows_with_the_text_to_translate(fake, configure, propose, translate):
    configure(max_output_tokens=16_000)
    for sentences in (1, 300, 1200):
        propose(*make_products(1, body="The glasshouse opens every day. " * sentences), translate)
    short, long, longest = ceilings(fake)
    assert short < 3000 < 6000 < long < longest == 16_000


def test_a_ceiling_raised_for_long_texts_leaves_short_jobs_cheap(editor, fake, configure):
    keys = [each.pk for each in make_products(20)]
    Budget.objects.create(daily_tokens=250_000)
    estimates = []
    for ceiling in (6000, 16_000):
        configure(max_output_tokens=ceiling)
        estimates.append(plan_batch(editor, "write_teaser", Product, keys).estimate)
    assert estimates[0] == estimates[1]
    assert estimates[1].covered == 20


@pytest.mark.parametrize("effort", ["", "none"])
def test_the_high_price_covers_answers_that_fill_both_ceilings(editor, fake, configure, effort):
    configure(max_output_tokens=16_000)
    LanguageModel.objects.update(reasoning_effort=effort)
    keys = [each.pk for each in make_products(2)]
    estimate = plan_batch(editor, "write_teaser", Product, keys).estimate
    fake.answer = reason_for(100_000)
    start_batch(editor, "write_teaser", Product, keys)
    assert (fake.count, min(ceilings(fake))) == (4, estimate.output_ceiling)
    assert estimate.price_high / 2 < Meter.objects.get().cost <= estimate.price_high
