from agent_runtime.providers.messages import Image, Message, Request, ToolCall, ToolSpec

KEY = "sk-test-0123456789abcdefghij"
TOOL = ToolSpec(
    name="write_teaser",
    description="Set the teaser.",
    schema={
        "type": "object",
        "properties": {"teaser": {"type": "string", "maxLength": 80}},
        "required": ["teaser"],
    },
    writes=True,
)
QUESTION = Message(role="user", text="Grüße from the bakery")
PICTURE = Message(
    role="user",
    text="Describe it.",
    images=(Image(data=b"pixels", media_type="image/png", width=1, height=1),),
)
PIXELS = "cGl4ZWxz"


def ask(*messages, **options):
    defaults = {"model": "small", "system": "Be brief.", "tools": (TOOL,)}
    return Request(messages=messages or (QUESTION,), **defaults | options)


def called(arguments='{"teaser": "Bread."}'):
    call = ToolCall(id="first0001", name=TOOL.name, arguments=arguments)
    return Message(role="assistant", calls=(call,))


def answered(turn):
    """A history in which `turn` was stored and loaded, and each of its calls has a result."""
    results = (Message(role="tool", call_id=call.id, text="Saved.") for call in turn.calls)
    return (QUESTION, Message.from_json(turn.as_json()), *results)
