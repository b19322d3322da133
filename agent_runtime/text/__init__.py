"""Text and markup, whichever record they come from."""

from agent_runtime.text.amounts import count, money
from agent_runtime.text.html_tokens import tokenize
from agent_runtime.text.markup import readable_text, visible_text
from agent_runtime.text.typed import as_typed
from agent_runtime.text.words import WORD

__all__ = ["WORD", "as_typed", "count", "money", "readable_text", "tokenize", "visible_text"]
