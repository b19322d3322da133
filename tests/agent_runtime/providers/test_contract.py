"""What every adapter does with a request and a reply."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_runtime.providers import Anthropic, wire
from agent_runtime.providers.messages import Message, Stop, Usage
from tests.agent_runtime.providers.samples import PICTURE, PIXELS, TOOL, answered, ask, called
from tests.fake_provider import answer_schema, call, calls, cut_off, offered_tools, refusal, text


def test_a_call_comes_back_with_its_usage(provider, fake):
    fake.script(call(teaser="Fresh bread.", usage=(31, 7)))
    reply = provider.send(ask())
    (made,) = reply.message.calls
    assert (made.name, json.loads(made.arguments)) == (TOOL.name, {"teaser": "Fresh bread."})
    assert (reply.stop, reply.message.echo) == (Stop.DONE, None)
    assert reply.usage == Usage(input_tokens=31, output_tokens=7)
    assert fake.requests[0]["model"] == "small"
    assert "Be brief." in str(fake.requests[0])


def test_results_go_back_under_the_ids_of_their_calls(provider, fake):
    fake.script(calls(call(teaser="One"), call(teaser="Two")))
    turn = provider.send(ask()).message
    assert provider.send(ask(*answered(turn))).message.text == "Done."
    assert [str(fake.requests[1]).count(made.id) for made in turn.calls] == [2, 2]


def test_an_id_used_in_an_earlier_turn_is_replaced(provider, fake, monkeypatch):
    monkeypatch.setattr("tests.fake_provider.call_numbers", iter([1, 1]))
    fake.answer = call()
    first = provider.send(ask()).message
    second = provider.send(ask(*answered(first))).message
    assert first.calls[0].id != second.calls[0].id


def test_the_ceiling_is_sent_and_zero_means_none(provider, fake):
    provider.send(ask(max_output_tokens=300))
    provider.send(ask())
    limited, unlimited = ([v for k, v in b.items() if k.startswith("max_")] for b in fake.requests)
    assert limited == [300]
    assert unlimited == ([16_000] if isinstance(provider, Anthropic) else [])


@pytest.mark.parametrize("answer", [cut_off(), call(usage=(10, 50))])
def test_a_cut_off_answer_is_marked_even_if_labelled_complete(provider, fake, answer):
    fake.script(answer)
    assert provider.send(ask(max_output_tokens=50)).stop is Stop.CUT_OFF


@pytest.mark.parametrize("json_mode", [False, True])
@pytest.mark.parametrize("words", ["Not that.", " "])
def test_a_refusal_has_text_and_no_call(provider, fake, json_mode, words):
    fake.script(refusal(words))
    reply = provider.send(ask(json_mode=json_mode))
    assert (reply.stop, reply.message.calls) == (Stop.REFUSED, ())
    assert reply.message.text == (words.strip() or "The model declined to answer.")


@pytest.mark.parametrize("usage", [None, (0, 0), (-1, 5), (5, -1), ("9", 1), (9, None), (2**40, 1)])
def test_missing_or_senseless_usage_is_unknown(provider, fake, usage):
    fake.script(call(usage=usage))
    reply = provider.send(ask())
    assert reply.usage is None
    assert reply.message.calls


def test_images_are_sent_but_not_counted_as_text(provider, fake):
    provider.send(ask(PICTURE))
    assert PIXELS in str(fake.requests[0])
    assert PIXELS not in provider.countable_text(ask(PICTURE))


def test_countable_text_is_the_body(provider, fake):
    request = ask(force_call=True, max_output_tokens=99)
    provider.send(request)
    assert json.loads(provider.countable_text(request)) == fake.requests[0]
    assert "Grüße" in provider.countable_text(request)


@pytest.mark.parametrize("json_mode", [False, True])
def test_bounds_are_stated_and_not_enforced(provider, fake, json_mode):
    schema = {
        "type": "object",
        "properties": {"pattern": {"anyOf": [{"type": "string", "maxLength": 80}]}},
        "$defs": {"Tags": {"items": {"description": "A tag.", "minLength": 2}}},
    }
    provider.send(ask(tools=(replace(TOOL, schema=schema),), json_mode=json_mode))
    sent = answer_schema(fake.requests[0]) or offered_tools(fake.requests[0])[TOOL.name]
    assert sent["properties"]["pattern"]["anyOf"] == [
        {"type": "string", "description": "At most 80 characters."}
    ]
    assert sent["$defs"]["Tags"]["items"] == {"description": "A tag. At least 2 characters."}
    assert schema["$defs"]["Tags"]["items"]["minLength"] == 2


@pytest.mark.parametrize("words", ['{"teaser": "Rye."}', '```json\n{"teaser": "Rye."}\n```\n'])
def test_a_json_answer_becomes_a_call(provider, fake, words):
    fake.script(text(words))
    message = provider.send(ask(json_mode=True, force_call=True)).message
    (made,) = message.calls
    assert (made.name, made.arguments, message.text) == (TOOL.name, '{"teaser": "Rye."}', "")
    assert made.id
    assert not fake.requests[0].keys() & {"tools", "tool_choice"}


@pytest.mark.parametrize("options", [{"tools": ()}, {"json_mode": True}])
def test_without_tools_the_history_is_plain_text(provider, fake, options):
    provider.send(ask(*answered(called()), Message(role="user", text="Shorter."), **options))
    turns = fake.requests[0].get("messages") or fake.requests[0]["input"]
    roles = [turn["role"] for turn in turns if turn["role"] != "system"]
    assert roles == (["user", "assistant", "user"] if "json_mode" in options else ["user"])
    assert all(words in str(turns) for words in ["Bread.", "Saved.", "Shorter."])
    assert "first0001" not in str(turns)


def test_an_empty_turn_is_not_sent_back(provider, fake):
    provider.send(ask(*answered(Message(role="assistant")), Message(role="user", text="Again.")))
    assert "assistant" not in str(fake.requests[0])


@pytest.mark.parametrize(
    "arguments", ['{"teaser": "Bre', "[1]", '{"a": NaN}', pytest.param("[" * 100_000, id="deep")]
)
def test_broken_arguments_are_replayed_as_an_object(provider, fake, arguments):
    provider.send(ask(*answered(called(arguments))))
    assert "invalid_json" in str(fake.requests[0])


def test_model_text_is_storable(provider, fake):
    awkward = "a\0b\ud800c 🥐 \\u0000"
    fake.script(replace(call(teaser=awkward), text=awkward))
    message = provider.send(ask(Message(role="user", text=awkward))).message
    assert message.text == json.loads(message.calls[0].arguments)["teaser"] == "abc 🥐 \\u0000"


@settings(derandomize=True)
@given(st.lists(st.sampled_from(["\0", "\ud83e", "\udd50", "\\", "u0000", "ud800", "é"])))
def test_any_string_loads_as_storable_text(pieces):
    source = json.dumps("".join(pieces))
    kept = [c for c in json.loads(source) if c != "\0" and not "\ud800" <= c <= "\udfff"]
    assert wire.load(source) == "".join(kept)


def test_extra_body_adds_but_cannot_lift_the_ceiling(backend, fake):
    extra = {"temperature": 0, "max_tokens": 9000, "max_output_tokens": 9000}
    backend(base_url=fake.url, extra_body=extra).send(ask(max_output_tokens=50))
    body = fake.requests[0]
    assert body["temperature"] == 0
    assert body["max_output_tokens" if "input" in body else "max_tokens"] == 50


def test_importing_the_package_does_not_load_httpx():
    code = "import sys, agent_runtime.providers.messages; sys.exit('httpx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
