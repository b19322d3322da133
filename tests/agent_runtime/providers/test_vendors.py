"""What is particular to one wire format."""

import json

import pytest
from django.core.exceptions import ImproperlyConfigured

from agent_runtime.providers import Anthropic, OpenAIChat, OpenAIResponses
from agent_runtime.providers.errors import BrokenReply
from agent_runtime.providers.messages import Message, Stop, Usage
from tests.agent_runtime.providers.samples import KEY, PICTURE, PIXELS, TOOL, answered, ask
from tests.fake_provider import FakeProvider, calls, raw

FUNCTION = {"name": TOOL.name, "arguments": '{"teaser":"Rye."}'}
SIGNATURE = {"google": {"thought_signature": "opaque-1"}}
CHAT_TURN = {
    "role": "assistant",
    "content": "",
    "reasoning_content": "opaque-2",
    "tool_calls": [
        {"id": "a", "type": "function", "function": FUNCTION, "extra_content": SIGNATURE}
    ],
}
RESPONSES_TURN = [
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque-1"},
    {
        "type": "message",
        "role": "assistant",
        "phase": "commentary",
        "content": [{"type": "output_text", "text": "Here."}],
    },
    {"type": "function_call", "id": "fc_1", "call_id": "a", **FUNCTION},
]
ANTHROPIC_TURN = [
    {"type": "thinking", "thinking": "Hm.", "signature": "opaque-1"},
    {"type": "tool_use", "id": "a", "name": TOOL.name, "input": {"teaser": "Rye."}},
    {"type": "redacted_thinking", "data": "opaque-2"},
]


def chat(turn, reason="stop"):
    return {"choices": [{"message": turn, "finish_reason": reason}]}


OPAQUE = {
    OpenAIChat: chat(CHAT_TURN),
    OpenAIResponses: {"output": RESPONSES_TURN},
    Anthropic: {"content": ANTHROPIC_TURN},
}


def reply_to(backend, fake, document):
    fake.script(raw(document))
    return backend(base_url=fake.url).send(ask())


def test_opaque_fields_go_back_unchanged(backend, provider, fake):
    turn = reply_to(backend, fake, OPAQUE[backend]).message
    provider.send(ask(*answered(turn)))
    body = fake.requests[1]
    if backend is OpenAIChat:
        assert body["messages"][2] == CHAT_TURN
    elif backend is OpenAIResponses:
        assert body["input"][1:-1] == RESPONSES_TURN
    else:
        assert body["messages"][1]["content"] == ANTHROPIC_TURN
    assert json.dumps(turn.as_json()).count("Rye.") == 1


def test_opaque_fields_go_to_no_other_model_address_or_adapter(backend, provider, fake):
    history = answered(reply_to(backend, fake, OPAQUE[backend]).message)
    assert "opaque" not in provider.countable_text(ask(*history, model="other"))
    with FakeProvider() as elsewhere:
        assert "opaque" not in backend(base_url=elsewhere.url).countable_text(ask(*history))
    for other in OPAQUE.keys() - {backend}:
        assert "opaque" not in other(base_url=fake.url).countable_text(ask(*history))


@pytest.mark.parametrize("change", [{"system": "Be long."}, {"tools": (TOOL, TOOL)}])
def test_anthropic_drops_thinking_when_its_context_changes(fake, change):
    history = answered(reply_to(Anthropic, fake, OPAQUE[Anthropic]).message)
    body = Anthropic(base_url=fake.url).countable_text(ask(*history, **change))
    assert "opaque" not in body
    assert "Rye." in body


@pytest.mark.parametrize(
    ("backend", "document"),
    [
        (OpenAIChat, chat({"content": "Hi.", "reasoning": "Hm."})),
        (OpenAIResponses, {"output": [{"type": "reasoning", "id": "rs_1"}, RESPONSES_TURN[2]]}),
        (OpenAIResponses, {"output": RESPONSES_TURN[:1]}),
    ],
)
def test_reasoning_that_need_not_go_back_is_not_stored(backend, fake, document):
    assert reply_to(backend, fake, document).message.echo is None


@pytest.mark.parametrize(
    ("backend", "usage"),
    [
        (
            OpenAIChat,
            {
                "prompt_tokens": 100,
                "completion_tokens": 5,
                "total_tokens": 130,
                "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
            },
        ),
        (
            OpenAIResponses,
            {
                "input_tokens": 100,
                "output_tokens": 30,
                "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
                "output_tokens_details": {"reasoning_tokens": 25},
            },
        ),
        (
            Anthropic,
            {
                "input_tokens": 30,
                "output_tokens": 30,
                "cache_read_input_tokens": 60,
                "cache_creation_input_tokens": 10,
            },
        ),
    ],
)
def test_three_ways_of_counting_agree(backend, fake, usage):
    assert reply_to(backend, fake, OPAQUE[backend] | {"usage": usage}).usage == Usage(
        input_tokens=100, output_tokens=30, cache_read_tokens=60, cache_write_tokens=10
    )


def test_more_cached_tokens_than_input_is_unknown_usage(fake):
    usage = {"input_tokens": 5, "output_tokens": 1, "input_tokens_details": {"cached_tokens": 6}}
    assert reply_to(OpenAIResponses, fake, {"output": [], "usage": usage}).usage is None


def incomplete(reason):
    return {"output": [], "status": "incomplete", "incomplete_details": {"reason": reason}}


@pytest.mark.parametrize(
    ("backend", "document", "stop"),
    [
        (OpenAIChat, chat(CHAT_TURN, "model_length"), Stop.CUT_OFF),
        (OpenAIChat, chat(None, "function_call_filter: MALFORMED_FUNCTION_CALL"), Stop.CUT_OFF),
        (OpenAIChat, chat(CHAT_TURN, "content_filter"), Stop.REFUSED),
        (OpenAIResponses, incomplete("reasoning_deadline_exceeded"), Stop.CUT_OFF),
        (OpenAIResponses, incomplete("content_filter"), Stop.REFUSED),
        (Anthropic, {"content": [], "stop_reason": "schema_enforcement_failed"}, Stop.CUT_OFF),
        (Anthropic, {"content": ANTHROPIC_TURN, "stop_reason": "refusal"}, Stop.REFUSED),
    ],
)
def test_reasons_for_stopping(backend, fake, document, stop):
    reply = reply_to(backend, fake, document)
    assert reply.stop is stop
    assert stop is Stop.CUT_OFF or (reply.message.text and not reply.message.calls)


@pytest.mark.parametrize(
    ("backend", "document"),
    [
        (OpenAIChat, chat(CHAT_TURN, "error")),
        (OpenAIChat, chat({"content": 5})),
        (OpenAIChat, chat({"tool_calls": [{"function": {"name": None}}]})),
        (OpenAIResponses, {"output": [], "status": "failed"}),
    ],
)
def test_a_failed_generation_is_a_broken_reply(backend, fake, document):
    with pytest.raises(BrokenReply):
        reply_to(backend, fake, document)


def test_chat_reads_parts_object_arguments_and_calls_without_ids(fake):
    entry = {"function": {"name": TOOL.name, "arguments": {"teaser": "Rye."}}}
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Here."}]
    message = reply_to(
        OpenAIChat, fake, chat({"content": parts, "tool_calls": [entry] * 2})
    ).message
    first, second = message.calls
    assert (message.text, first.arguments) == ("Here.", FUNCTION["arguments"])
    assert first.id != second.id
    assert first.id.isalnum()
    assert len(first.id) == 9


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({}, "max_completion_tokens"),
        ({"base_url": "https://shop.openai.azure.com/openai/v1/"}, "max_completion_tokens"),
        ({"base_url": "http://127.0.0.1:11434/v1"}, "max_tokens"),
        ({"limit_field": "max_tokens"}, "max_tokens"),
    ],
)
def test_chat_picks_the_limit_field(options, field):
    assert json.loads(OpenAIChat(**options).countable_text(ask(max_output_tokens=7)))[field] == 7


def test_chat_refuses_an_unknown_limit_field():
    with pytest.raises(ImproperlyConfigured, match="limit_field"):
        OpenAIChat(limit_field="max_token")


@pytest.mark.parametrize("backend", [OpenAIChat, OpenAIResponses])
def test_openai_requests(provider, fake):
    provider.send(ask(PICTURE, force_call=True, single_call=True))
    body = fake.requests[0]
    assert (body["tool_choice"], body["parallel_tool_calls"]) == ("required", False)
    assert f"'data:image/png;base64,{PIXELS}', 'detail': 'high'" in str(body)
    assert fake.headers[0]["authorization"] == f"Bearer {KEY}"


def test_responses_are_never_stored_and_chat_does_not_mention_it(fake):
    OpenAIResponses(base_url=fake.url, extra_body={"store": True}).send(ask())
    OpenAIChat(base_url=fake.url).send(ask())
    assert [body.get("store") for body in fake.requests] == [False, None]


def test_anthropic_requests(fake):
    provider = Anthropic(base_url=fake.url, api_key=KEY, extra_body={"max_tokens": 900})
    fake.script(calls((None, {}), (None, {})))
    turn = provider.send(ask(force_call=True, single_call=True)).message
    provider.send(ask(*answered(turn), Message(role="user", text="Go on.")))
    first, second = fake.requests
    assert first["tool_choice"] == {"type": "any", "disable_parallel_tool_use": True}
    assert first["max_tokens"] == 900
    blocks = second["messages"][-1]["content"]
    assert [block["type"] for block in blocks] == ["tool_result", "tool_result", "text"]
    assert fake.headers[0]["x-api-key"] == KEY
    assert fake.headers[0]["anthropic-version"] == "2023-06-01"


def test_anthropic_json_mode_closes_objects_and_keeps_other_output_options(fake):
    extra = {"output_config": {"effort": "low"}}
    Anthropic(base_url=fake.url, extra_body=extra).send(ask(json_mode=True))
    config = fake.requests[0]["output_config"]
    assert config["effort"] == "low"
    assert config["format"]["schema"]["additionalProperties"] is False
