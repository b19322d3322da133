from hypothesis import settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def joined(*pieces, max_size=20):
    """Texts made of the given pieces, in any order."""
    return st.lists(st.sampled_from(pieces), max_size=max_size).map("".join)
