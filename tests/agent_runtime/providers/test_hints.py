"""Reasoning effort and cache marks, which a model is free to refuse."""

import json

import pytest

from agent_runtime.providers import Anthropic, OpenAIChat, OpenAIResponses
from agent_runtime.providers.errors import Rejected
from agent_runtime.providers.messages import Cache
from tests.agent_runtime.providers.samples import ask
from tests.fake_provider import error

MARKED = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]


def body(backend, **options):
    return json.loads(backend().countable_text(ask(**options)))


def test_each_format_has_its_place_for_the_effort():
    assert body(OpenAIChat, effort="high")["reasoning_effort"] == "high"
    assert body(OpenAIResponses, effort="none")["reasoning"] == {"effort": "none"}
    output = body(Anthropic, effort="none", json_mode=True)["output_config"]
    assert (output["effort"], output["format"]["type"]) == ("low", "json_schema")


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Unsupported parameter: 'reasoning.effort' is not supported with this model."),
        error(400, '"llama3.1:8b" does not support thinking'),
        error(400, "Unsupported parameter: 'temperature' is not supported with this model."),
        error(422, {"message": {"detail": [{"loc": ["body", "reasoning_effort"]}]}}),
    ],
)
def test_a_model_that_refuses_the_effort_is_asked_without(provider, fake, refusal):
    fake.script(refusal)
    for model in ("small", "small", "other"):
        assert provider.send(ask(effort="low", model=model)).message.calls
    assert ["effort" in str(sent) for sent in fake.requests] == [True, False, False, True]


def test_a_refusal_that_remains_is_reported(provider, fake):
    fake.answer = error(400, "temperature is not supported")
    with pytest.raises(Rejected, match="temperature"):
        provider.send(ask(effort="low"))
    assert fake.count == 2


def test_the_hosts_own_effort_stands():
    provider = OpenAIResponses(extra_body={"reasoning": {"effort": "high"}})
    assert json.loads(provider.countable_text(ask(effort="low")))["reasoning"]["effort"] == "high"


def test_only_the_prefix_is_marked_for_the_cache():
    assert body(Anthropic, cache=Cache.PREFIX) == body(Anthropic) | {"system": MARKED}
    gateway = body(OpenAIChat, cache=Cache.PREFIX, model="anthropic/claude-sonnet-5")
    assert gateway["messages"][0]["content"] == MARKED
    assert body(OpenAIChat, cache=Cache.PREFIX) == body(OpenAIChat)
    sent = body(OpenAIResponses, cache=Cache.PREFIX)
    prefix, question = sent["input"]
    assert prefix["content"][0]["prompt_cache_breakpoint"] == {"mode": "explicit"}
    assert [question] == body(OpenAIResponses)["input"]
    assert "instructions" not in sent


def test_what_nobody_will_read_is_not_written_to_the_cache():
    explicit = {"prompt_cache_options": {"mode": "explicit"}}
    assert body(OpenAIResponses, cache=Cache.NOTHING) == body(OpenAIResponses) | explicit
    assert body(Anthropic, cache=Cache.NOTHING) == body(Anthropic)


def test_a_model_that_refuses_cache_marks_is_asked_without(fake):
    fake.script(error(400, "prompt_cache_breakpoint is not supported on this model"))
    OpenAIResponses(base_url=fake.url).send(ask(cache=Cache.PREFIX, effort="low"))
    assert fake.requests[1] == body(OpenAIResponses, effort="low")
