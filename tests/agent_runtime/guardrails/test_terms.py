import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_runtime.guardrails.terms import find_term
from tests.support.seeded import seeded


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("So CHEAP!", "Cheap"),
        ("the best\n\u00a0price", "best   price"),
        ("STRASSE", "Straße"),
        ("cafe\u0301", "Café"),
        ("ｃｈｅａｐ", "cheap"),
        ("che\u00adap\u200b", "cheap"),
        ("che<b>ap</b>", "cheap"),
        ("che<x>ap", "cheap"),
        ("<p>very</p><p>cheap</p>", "cheap"),
        ("&#99;heap", "cheap"),
        ('<img alt="cheap">', "cheap"),
        ("so <cheap>", "cheap"),
        ("AT&amp;T", "AT&T"),
        ("world’s best", "world's best"),
        ("Learn C++.", "c++"),
        ("これは最安値です", "最安値"),
        ("购买iPhone手机", "iphone"),
        ("สินค้าราคาถูกมาก", "ราคาถูก"),
    ],
)
def test_a_term_is_found_and_named_as_typed(text, term):
    assert find_term(text, f"other, {term} ;\r\n\n") == term


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("cheaper", "cheap"),
        ("Käse", "se"),
        ("therapist", "the rapist"),
        ("Learn C.", "C++"),
        ("anything", ".*"),
        ("", " ,;\n\u200b"),
        ('<strong class="x">Tea</strong>', "strong, class"),
    ],
)
def test_parts_of_words_and_markup_do_not_count(text, terms):
    assert find_term(text, terms) == ""


@seeded
@given(
    st.lists(st.text("abßéя", min_size=1, max_size=3)),
    st.text("abßéя", min_size=1, max_size=3),
    st.sampled_from([" ", ", ", "\n", "<br>", "&nbsp;"]),
)
def test_a_term_is_found_exactly_when_it_is_one_of_the_words(words, term, separator):
    assert bool(find_term(separator.join(words), term.upper())) == (term in words)
