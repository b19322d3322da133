from typing import NamedTuple


class Value(NamedTuple):
    """Anything but free text, as a page shows it: a record, a choice, a flag or a number."""

    text: str
    url: str = ""
    # Its place in the card's `images`.
    image: int | None = None
