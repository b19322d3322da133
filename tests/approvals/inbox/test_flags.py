import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.inbox.flags import unsupported_facts
from tests.support.seeded import joined, seeded


@pytest.mark.parametrize(
    ("proposed", "source"),
    [
        ("1,000 guests", "1.000 Gäste"),
        ("1000", "1\u202f000"),
        ("1,234.50", "1.234,5"),
        ("9.30", "09:30"),
        ("at 9", "9:00"),
        ("200 seats", "Hall 5 200 seats"),
        ("03.05.2026", "2026-05-03"),
        ("２０２６年", "in 2026."),
        ('<h2 class="col-6">It&#8217;s &frac12;</h2>', ""),
        ("(See https://Example.org/a1/).", '<a href="http://www.example.org/a1">here</a>'),
        ("example.org", "https://example.org/shop"),
        ('<a href="mailto:Info@example.org">Mail</a>', "Ask <info@example.org>."),
        ("https://example.org/?a=1&amp;b=2", "https://example.org/?a=1&b=2"),
        ("e.g. this.That", ""),
    ],
)
def test_other_spellings_are_supported(proposed, source):
    assert unsupported_facts(proposed, source) == []


@pytest.mark.parametrize(
    ("proposed", "source", "facts"),
    [
        ("Since 1998, 20 rooms. 20!", "Since 1998, 120 rooms.", ["20"]),
        ("1.5 km", "15 km", ["1.5"]),
        ("1.05", "1.5", ["1.05"]),
        ("1,000", "1", ["1,000"]),
        ("2 floors", "<h2>Floors</h2>", ["2"]),
        ("See https://example.org/b2.", "https://example.org/b", ["https://example.org/b2"]),
        ("(www.example.org/a_(b)).", "", ["www.example.org/a_(b)"]),
        ("Visit shop.example.com!", "example.com", ["shop.example.com"]),
        ("Ask sales1@example.org.", "info@example.org", ["sales1@example.org"]),
        ('<a href="/offer">x</a><img alt="3 cats">', "", ["3", "/offer"]),
    ],
)
def test_new_facts_are_listed_once_as_written(proposed, source, facts):
    assert unsupported_facts(proposed, source) == facts


def test_at_most_twenty_are_listed():
    assert unsupported_facts(", ".join(map(str, range(99))), "") == list(map(str, range(20)))


@seeded
@given(st.integers(1, 10**12), st.sampled_from(",. '\u00a0"))
def test_grouping_never_matters_and_the_value_always_does(number, separator):
    written = f"{number:,}".replace(",", separator)
    assert unsupported_facts(written, str(number)) == []
    assert unsupported_facts(written, str(number + 1)) == [written]


@seeded
@given(st.text() | joined("1", "000", ".", ",", " ", "a", "@", "www.", ".org", "<a href=", ">"))
def test_a_text_supports_itself(text):
    assert unsupported_facts(text, text) == []
