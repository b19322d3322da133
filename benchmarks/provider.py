from benchmarks import work
from tests.fake_provider import (
    FakeProvider,
    call,
    example,
    has_tool_result,
    offered_tools,
    text,
)

USAGE = (600, 40)


def provider(latency=0, **options):
    """The loopback provider. It runs in the parent, so its CPU time is in nobody's figure."""
    fake = FakeProvider(latency, **options)
    fake.answer = answer
    return fake


def answer(body):
    tools = offered_tools(body)
    if has_tool_result(body) or not tools:
        return text(work.CLOSING_REPLY, usage=USAGE)
    arguments = example(next(iter(tools.values())))
    if "description" in arguments:
        arguments["description"] = work.DESCRIPTION
    return call(usage=USAGE, **arguments)
