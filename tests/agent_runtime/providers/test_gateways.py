"""The addresses and errors of Azure, Gemini and OpenRouter."""

import json

import pytest

from agent_runtime.providers import OpenAIChat, OpenAIResponses
from agent_runtime.providers.errors import AccountError, RateLimited, Rejected, Unavailable
from tests.agent_runtime.providers.samples import KEY, ask
from tests.fake_provider import error


@pytest.fixture
def provider(fake):
    return OpenAIChat(base_url=fake.url, api_key=KEY)


def gemini(quota, delay="36s"):
    details = [
        {"@type": "google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "google.rpc.RetryInfo", "retryDelay": delay},
    ]
    return [{"error": {"code": 429, "message": "You exceeded your quota.", "details": details}}]


def openrouter(status, raw):
    fields = {"message": "Provider returned error", "code": status, "metadata": {"raw": raw}}
    return error(status, {"error": fields})


@pytest.mark.parametrize("path", ["", "/", "/openai/", "/openai/v1", "/openai/v1/responses"])
def test_an_azure_endpoint_is_completed(path):
    host = "https://shop.openai.azure.com"
    assert OpenAIResponses(base_url=host + path).address == f"{host}/openai/v1/responses"


@pytest.mark.parametrize(("delay", "seconds"), [("36s", 36), ("0.5s", 0.5), ({}, None)])
def test_geminis_wait_is_read_from_the_body(provider, fake, delay, seconds):
    fake.script(error(429, gemini("GenerateRequestsPerMinutePerProjectPerModel", delay)))
    with pytest.raises(RateLimited) as caught:
        provider.send(ask())
    assert caught.value.retry_after == seconds


def test_geminis_daily_quota_is_not_waited_for(provider, fake):
    fake.script(error(429, gemini("GenerateRequestsPerDayPerProjectPerModel-FreeTier")))
    with pytest.raises(AccountError, match="quota"):
        provider.send(ask())


CAUSE = {"error": {"message": f"One image only, {KEY}"}}


@pytest.mark.parametrize(
    "raw", [json.dumps(CAUSE), json.dumps([CAUSE]), CAUSE, CAUSE["error"]["message"]]
)
def test_openrouters_cause_is_shown_without_the_key(provider, fake, raw):
    fake.script(openrouter(400, raw))
    with pytest.raises(Rejected, match=r"Provider returned error: One image only, \*\*\*"):
        provider.send(ask())


def test_a_forced_call_that_is_refused_behind_openrouter_is_asked_for_in_words(provider, fake):
    cause = {"error": {"message": "Thinking may not be enabled when tool_choice forces tool use."}}
    fake.script(openrouter(400, json.dumps(cause)))
    with pytest.raises(Unavailable):
        provider.send(ask(force_call=True, effort="low"))
    assert provider.send(ask(force_call=True, effort="low")).message.calls
    assert "tool_choice" not in fake.requests[1]
    assert fake.requests[1]["reasoning_effort"] == "low"
