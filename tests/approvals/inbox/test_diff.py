import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.inbox.diff import diff
from tests.support.seeded import joined, seeded

FORMS = {"same": "{}", "removed": "[-{}]", "added": "[+{}]"}
texts = st.text() | joined("a", "b", "ü", " ", "\n", "\x1c", "<p>", "<", "字", "\u0301", "&amp;")


def checked(before, after):
    segments = diff(before, after)
    assert "".join(s.text for s in segments if s.kind != "added") == before
    assert "".join(s.text for s in segments if s.kind != "removed") == after
    assert all(segment.text for segment in segments)
    assert all(first.kind != second.kind for first, second in pairwise(segments))
    return segments


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        ("", "", ""),
        ("", "New", "[+New]"),
        ("Old", "", "[-Old]"),
        ("Same", "Same", "Same"),
        ("world", "Big world", "[+Big ]world"),
        ("Die Größe zählt.", "Die Grüße zählt!", "Die [-Größe][+Grüße] zählt[-.][+!]"),
        ("a b", "a\nb", "a[- ][+\n]b"),
        ("a b c", "a <b>b</b> c", "a [+<b>]b[+</b>] c"),
        ('<a href="/a">x</a>', '<a href="/b">x</a>', '[-<a href="/a">][+<a href="/b">]x</a>'),
        ("今日は晴れです", "今日は雨です", "今日は[-晴れ][+雨]です"),
        ("น้ำดี", "น้ำดู", "น้ำ[-ดี][+ดู]"),
        ("👍🏻🇩🇪", "👍🏿🇩🇰", "[-👍🏻🇩🇪][+👍🏿🇩🇰]"),
        (
            "Visit the museum and enjoy a coffee",
            "Read the timetable and buy a ticket",
            "[-Visit the museum and enjoy a coffee][+Read the timetable and buy a ticket]",
        ),
    ],
)
def test_examples(before, after, shown):
    assert "".join(FORMS[s.kind].format(s.text) for s in checked(before, after)) == shown


@seeded
@given(texts, texts)
def test_both_values_can_be_rebuilt(before, after):
    assert (before == after) == all(s.kind == "same" for s in checked(before, after))


def prose(seed, length=15_000):
    ranks = range(1, 3000)
    return random.Random(seed).choices([f"w{n}" for n in ranks], [1 / n for n in ranks], k=length)


def test_edits_in_a_long_text_stay_small():
    before = prose(1)
    after = ["first", *before[:4000], *["new"] * 5000, *before[4000:9000], *before[9010:], "last"]
    changes = [s for s in checked(" ".join(before), " ".join(after)) if s.kind != "same"]
    assert [len(segment.text.split()) for segment in changes] == [1, 5000, 10, 1]


def test_a_long_rewrite_is_not_confetti():
    assert len(checked(" ".join(prose(1)), " ".join(prose(2)))) < 20


def test_long_repetitive_texts_are_rebuilt():
    segments = checked("x " + "a b " * 10_000, "a b " * 10_000 + "y")
    assert sum(len(s.text) for s in segments if s.kind != "same") < 10
