"""The code blocks of a how-to."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def blocks(markdown):
    """(path, code) for Python, whose first line names its file, and (None, code) for shell."""
    for kind, code in re.findall(r"^```(\w+)\n(.*?)^```", markdown, re.MULTILINE | re.DOTALL):
        first, _, rest = code.partition("\n")
        yield (None, code) if kind == "sh" else (first.removeprefix("# "), rest)


def howto(name):
    return (ROOT / "docs" / "howto" / f"{name}.md").read_text()
