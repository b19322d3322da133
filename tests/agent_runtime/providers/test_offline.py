import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_runtime.providers import Offline
from agent_runtime.providers.messages import Message, Request, ToolSpec, Usage

RECORD = {
    "title": "Bread &amp; butter",
    "description": "The old description.",
    "elements__text": [
        "<h2>Our bakery</h2><p>We bake <b>rye</b> &amp; wheat, every day. Doors open at six.</p>",
        "<script>Track it.</script><ul><li>Dr. Lee keeps salt &lt; 2%.</li></ul>",
    ],
    "position": 3,
}
FIRST = "We bake rye & wheat, every day."


def writer(name="write", **properties):
    properties = {key: {"type": "string", **schema} for key, schema in properties.items()}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return ToolSpec(name=name, description="", schema=schema, writes=True, extractive=True)


def opening(record=RECORD, **brief):
    return Message(role="user", text=json.dumps({"record": record, **brief}))


def answer(tools, *messages):
    request = Request(model="", tools=tuple(tools), messages=messages or (opening(),))
    reply = Offline().send(request)
    assert reply.usage == Usage(input_tokens=0, output_tokens=0)
    return reply.message


def arguments(message):
    (call,) = message.calls
    return json.loads(call.arguments)


def result(turn):
    return Message(role="tool", call_id=turn.calls[0].id, text="Saved.")


@pytest.mark.parametrize(
    ("name", "schema", "expected"),
    [
        ("description", {}, f"{FIRST} Doors open at six. Dr. Lee keeps salt < 2%."),
        ("description", {"maxLength": 45}, FIRST),
        ("description", {"maxLength": 17}, "We bake rye &…"),
        ("seo_title", {"maxLength": 60}, "Bread & butter"),
        ("title", {}, "The old description"),
        (
            "description",
            {"contentMediaType": "text/html", "maxLength": 45},
            "<p>We bake rye &amp; wheat, every day.</p>",
        ),
    ],
)
def test_it_quotes_the_record(name, schema, expected):
    assert arguments(answer([writer(**{name: schema})])) == {name: expected}


def test_a_nullable_string_is_filled():
    tool = writer(description={})
    options = [{"type": "string", "maxLength": 40}, {"type": "null"}]
    tool.schema["properties"]["description"] = {"anyOf": options}
    assert arguments(answer([tool])) == {"description": FIRST}


def test_a_tool_that_requires_nothing_is_called_empty():
    assert arguments(answer([writer()], opening({}))) == {}


@settings(derandomize=True, deadline=None)
@given(st.text("ab <>&.。\n\0\ud800é", max_size=200), st.integers(1, 60), st.booleans())
def test_an_extract_always_fits(text, limit, is_html):
    schema = {"maxLength": limit} | ({"contentMediaType": "text/html"} if is_html else {})
    message = answer([writer(teaser=schema)], opening({"body": text}))
    if message.calls:
        assert 0 < len(arguments(message)["teaser"]) <= limit
    else:
        assert "no text" in message.text


@pytest.mark.parametrize(
    "tools",
    [
        [replace(writer(teaser={}), extractive=False)],
        [writer(tone={"enum": ["warm", "dry"]})],
        [writer(count={"type": "integer"})],
        [replace(writer(), writes=False)],
        [],
    ],
)
def test_it_declines_what_needs_a_model(tools):
    message = answer(tools)
    assert not message.calls
    assert "needs a language model" in message.text


@pytest.mark.parametrize(
    "text", ["Not JSON", "[]", '{"record": 1}', '{"record": {"teaser": "Its own value."}}']
)
def test_it_declines_a_record_without_text(text):
    message = answer([writer(teaser={})], Message(role="user", text=text))
    assert not message.calls
    assert "no text" in message.text


def test_each_comment_brings_another_extract_until_none_is_left():
    tool = writer(seo_title={}, description={"maxLength": 35})
    history, offered = [opening()], []
    while (turn := answer([tool], *history)).calls:
        offered.append(arguments(turn))
        history += [turn, result(turn), Message(role="user", text="Another, please.")]
    assert [each["description"] for each in offered[:3]] == [
        FIRST,
        "Doors open at six.",
        "Dr. Lee keeps salt < 2%.",
    ]
    assert "no other text" in turn.text


def test_it_closes_after_a_result():
    tool = writer(teaser={})
    turn = answer([tool])
    for tools in [], [tool]:
        closing = answer(tools, opening(), turn, result(turn))
        assert not closing.calls
        assert "That is all" in closing.text


def test_it_plans_a_task():
    plan = answer([], opening(task="Tidy up", tools=["write_a", "write_b"])).text.splitlines()
    assert [line[:2] for line in plan] == ["1.", "2.", "3.", "4."]
    assert "Tidy up" in plan[0]
    assert "write_b" in plan[2]


def test_it_calls_each_usable_writer_of_a_task_once():
    unusable = replace(writer("translate", body={}), extractive=False)
    tools = [unusable, writer("write_a", teaser={}), writer("write_b", header={})]
    history = [opening(task="Tidy up", plan="1. Do it.")]
    while (turn := answer(tools, *history)).calls:
        history += [turn, result(turn)]
    assert [call.name for message in history for call in message.calls] == ["write_a", "write_b"]
    assert "That is all" in turn.text
