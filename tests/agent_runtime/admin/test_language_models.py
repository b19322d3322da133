"""Setting up a language model: what is filled in, and what the connection test shows."""

import subprocess
import sys
from decimal import Decimal

import pytest
from django.core.management import call_command
from django.urls import reverse

from agent_runtime.models import LanguageModel
from tests.fake_provider import answer_schema, error, offered_tools, text
from tests.support.forms import Form

FIELDS = ("input_price", "output_price", "cache_write_price", "context_size")


def url(page, *args):
    return reverse(f"admin:agent_runtime_languagemodel_{page}", args=args)


@pytest.fixture(params=["admin", "command"])
def add(request, boss, fake):
    def add(name, **values):
        if request.param == "admin":
            boss.post(url("add"), Form(boss.get(url("add"))).values | {"name": name, **values})
        else:
            call_command("configure_agent", model=name, verbosity=0, **values)
        return LanguageModel.objects.values_list(*FIELDS).get(name=name)

    return add


def test_a_known_model_gets_its_prices_and_context_size(add):
    assert add("claude-haiku-4-5") == (1, 5, Decimal("1.25"), 200_000)


def test_a_vendors_address_decides_whose_prices_apply(add, settings):
    backend = "agent_runtime.providers.OpenAIChat"
    options = {"base_url": "https://openrouter.ai/api/v1"}
    settings.AGENT_PROVIDERS = {"default": {"BACKEND": backend, "OPTIONS": options}}
    assert add("openai/gpt-4o-mini")[:2] == (Decimal("0.15"), Decimal("0.6"))


def test_the_context_ends_where_a_dearer_tier_begins(add):
    assert add("gpt-6-sol")[3] <= 272_000


def test_what_was_typed_stands(add):
    assert add("claude-haiku-4-5", input_price="7", context_size="9000") == (7, None, None, 9000)


def test_dollars_are_not_taken_for_another_currency(add, settings):
    settings.AGENT_CURRENCY = "EUR"
    assert add("claude-haiku-4-5") == (None, None, None, 200_000)


def test_an_unknown_model_has_unknown_prices(add):
    assert add("home-made") == (None, None, None, 128_000)


def test_a_self_hosted_model_gets_its_servers_context_and_no_vendors_prices(add, fake):
    fake.pages["/api/ps"] = {"models": []}
    assert add("mistral-small") == (None, None, None, 4096)


def test_cleared_prices_stay_unknown_and_a_cleared_context_is_looked_up(boss, fake):
    model = LanguageModel.objects.create(name="claude-haiku-4-5", input_price=1, output_price=5)
    cleared = dict.fromkeys(FIELDS, "")
    boss.post(url("change", model.pk), Form(boss.get(url("change", model.pk))).values | cleared)
    assert LanguageModel.objects.values_list(*FIELDS).get(pk=model.pk) == (*[None] * 3, 200_000)


def test_the_price_list_is_not_imported_at_start_up():
    program = "import django, sys; django.setup(); sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def connection_message(client):
    response = client.post(url("connection", LanguageModel.objects.get().pk), follow=True)
    (message,) = response.context["messages"]
    return message


@pytest.mark.parametrize(("calls_tools", "offer"), [(True, offered_tools), (False, answer_schema)])
def test_the_connection_test_asks_as_an_action_does(boss, fake, calls_tools, offer):
    LanguageModel.objects.update(calls_tools=calls_tools)
    assert connection_message(boss).level_tag == "success"
    assert offer(*fake.requests)


def test_the_connection_test_fails_where_tools_are_refused(boss, fake):
    fake.answer = lambda body: error(400, "Use /v1/responses.") if "tools" in body else text("OK")
    assert "Use /v1/responses." in str(connection_message(boss))


def test_the_connection_test_warns_of_an_answer_in_prose(boss, fake):
    fake.script(text("OK"))
    message = connection_message(boss)
    assert (message.level_tag, "did not call" in str(message)) == ("warning", True)


@pytest.mark.parametrize(("change", "kept"), [({"name": "other"}, None), ({"input_price": 2}, 800)])
def test_what_was_measured_stays_only_with_the_same_model(boss, fake, change, kept):
    model = LanguageModel.objects.create(name="measured", hidden_tokens=800)
    page = url("change", model.pk)
    assert boss.post(page, Form(boss.get(page)).values | change).status_code == 302
    assert LanguageModel.objects.get(pk=model.pk).hidden_tokens == kept
