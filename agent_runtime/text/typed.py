"""Text as people and their browsers enter it."""


def as_typed(text: str) -> str:
    """A browser sends every line break as CRLF, and a form strips what surrounds a text."""
    return text.replace("\r\n", "\n").strip()
