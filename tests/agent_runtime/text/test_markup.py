import nh3
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_runtime.text.html_tokens import tokenize
from agent_runtime.text.markup import (
    markup_difference,
    new_active_content,
    readable_text,
    unsafe_markup,
    visible_text,
)
from tests.support.seeded import joined, seeded

ACTIVE = [
    "<script>run()</script>",
    "<SCRIPT SRC=/x.js>",
    "<img src=x onerror=run()>",
    "<img/src='x'/ONERROR\n=\nrun()>",
    '<img src="x"onerror="run()">',
    "<img src=x onerror=run() ",
    "<img src=x ",
    "<x onclick=run()>y",
    '<x title="',
    '<p hx-on:click="run()">',
    '<a href="javascript:run()">',
    '<a href=" \x01JaVa\tScRiPt:run()">',
    '<a href="&#106avascript&colon;run()">',
    '<a href="java&NewLine;script&#x3a;run()">',
    '<a href="&#' + "0" * 5000 + '106;avascript:run()">',
    '<a href="vbscript:run">',
    '<a href="data:text/html,x">',
    '<img src="data:image/svg+xml,x">',
    '<a href="javascript:run()" href="/">',
    '<p style="background:url(/x)">',
    '<p style="background:u\\72l(/x)">',
    *(f"<{name}>" for name in ["iframe", "object", "embed", "style", "form", "meta", "base"]),
    "<svg><a><set attributeName=href to=x /></a></svg>",
    "<math><mi>x</mi></math>",
    "<!--><img src=x onerror=run()>-->",
    "<!-- --!><img src=x onerror=run()>-->",
    "<!--[if IE]><script>run()</script><![endif]-->",
    "<![CDATA[><img src=x onerror=run()>]]>",
    "<!-- never closed",
    '<noscript><p title="</noscript><img src=x onerror=run()>">',
    '<p title="<img src=x onerror=run()>">',
    "<p </textarea >",
    "</title>",
    "javascript:run()",
    " Java\nScript: run(1)",
    "javascript: void run(1)",
    "javascript: A in run(1)",
    "&#106;avascript:run()",
    "data:text/html,hello",
]
soup = joined(
    *["<", ">", "</", "/", " ", "\n", "=", '"', "'", "<!--", "-->", "--!>", "<!", "-", "x", "<p"],
    *["<a ", "<img ", " title=", " onerror=x", " href=", "javascript:x", "&#106;avascript:x"],
    *["<![CDATA[", "]]>", "<table>", "\x00", "<b>", "</p>", "<img onerror=x>"],
)


@pytest.mark.parametrize("text", ACTIVE, ids=range(len(ACTIVE)))
def test_active_content_is_refused_unless_the_record_has_it(text):
    assert new_active_content(text, "<p>Hello</p>")
    assert unsafe_markup(text, "<p>Hello</p>")
    assert new_active_content(text, text) == ""


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a < b",
        "I <3 you </3",
        "Write to <info@example.org>",
        "List<String> and Map<String,List<Integer>>",
        "x<y only if y<z",
        "See <https://example.org/?a=1>",
        "JavaScript: The Good Parts (2008)",
        "JavaScript: an introduction",
        "Data: what we collect, and why",
        "Never link to javascript:run()",
        "&lt;script&gt;",
        '<p class="a" style="color: red"><a href="/x" title="JavaScript: a">x</a><!-- more -->',
        '<img src="data:image/png;base64,AAAA" alt="a &lt;b&gt; c">',
    ],
)
def test_prose_and_passive_markup_pass(text):
    assert new_active_content(text, "") == ""


@pytest.mark.parametrize(
    ("text", "known"),
    [
        ("<script>b()</script>", "<script>a()</script>"),
        ("<script>a()", "<script>a()</script>"),
        ("<script>a()</script>", "<!-- <script>a()</script> -->"),
        ("<script>a()</script>", "<textarea><script>a()</script></textarea>"),
        ("<script>a()</script>", '<script type="text/plain">a()</script>'),
        ("<script><!--<script></script>b()</script>", "<script><!--<script></script>a()</script>"),
        ('<iframe src="/b"></iframe>', '<iframe src="/a"></iframe>'),
        ('<iframe src="/a"></iframe>', '<iframe src="/a" sandbox></iframe>'),
        ('<img onclick="a()">', '<a onclick="a()">'),
        ("<svg><style><b></style></svg>", "<svg></svg><style><b></style>"),
        ("javascript:a()", "Never link to javascript:a()"),
    ],
)
def test_changing_or_waking_active_content_counts_as_new(text, known):
    assert new_active_content(text, known)


def test_a_translation_may_keep_embeds():
    original = (
        '<p>Map</p><iframe src="/m" title="Map">No frames</iframe>'
        "<svg><text>North</text></svg><script>a()\r\nb()</script>"
    )
    text = (
        "<p>Karte</p><iframe title='Karte' src=/m>Keine Rahmen</iframe>"
        "<svg><text>Nord</text></svg><script>a()\nb()</script>"
    )
    assert new_active_content(text, original) == markup_difference(text, original) == ""


@settings(seeded, max_examples=1500)
@given(soup)
def test_a_browser_grade_parser_finds_nothing_active_in_what_passes(text):
    found = []

    def note(tag, name, value):
        if (name == "onerror" and value) or (name == "href" and value.startswith("javascript:")):
            found.append(name)

    if not new_active_content(text, ""):
        attributes = {"*": {"onerror", "href"}}
        nh3.clean(
            f"{text}<p>", attributes=attributes, attribute_filter=note, url_schemes={"javascript"}
        )
    assert not found


@seeded
@given(soup, st.sampled_from(["", "<script>", "<svg>", "<title>"]), soup)
def test_nothing_is_lost_and_a_text_agrees_with_itself(first, middle, last):
    text = first + middle + last
    assert "".join(token.source + token.body for token in tokenize(text)) == text
    assert new_active_content(text, text) == ""
    assert markup_difference(text, text) == unsafe_markup(text, text) == ""


def test_word_order_quoting_and_translated_labels_are_no_difference():
    original = '<b>Red</b> <a href="/?a&amp;copy=1" class="x">car</a><br><img src="c" alt="Car">'
    text = "<A class=x href='/?a&copy=1'>Auto</A> <b>rot</b><br/><img alt='Auto' src=c />"
    assert markup_difference(text, original) == ""


@pytest.mark.parametrize(
    ("text", "original", "named"),
    [
        ("x", "<b>x</b>", "Lost: <b>, </b>."),
        ("<br><br>", "<br>", "Invented: <br>."),
        ("<a href=/de>", "<a href=/en>", "Lost: <a href=/en>. Invented: <a href=/de>."),
        ("<img src=a>", "<img src=a alt=b>", "Lost: <img src=a alt=b>."),
        ("<!-- mehr -->", "<!-- more -->", "Lost: <!-- more -->."),
        ("<style>b{}</style>", "<style>a{}</style>", "Lost: <style>a{}."),
        ("</b>x<b>", "<b>x</b>", "Closed before being opened: </b>."),
        ("", "".join(f"<p id={n}>" for n in range(50)), "<p id=4> and 45 more."),
    ],
)
def test_a_difference_is_named(text, original, named):
    assert named in markup_difference(text, original)


def test_new_html_may_use_text_markup():
    text = '<h2>A</h2><ul><li><a href="https://example.org" title="B">b</a><a href="/c">c</a></ul>'
    assert unsafe_markup(text, "") == ""


@pytest.mark.parametrize(
    "tag",
    ["<div>", '<p class="lead">', '<img src="/a.png">', '<a href="ftp://x">', "<!-- a -->", "<p"],
)
def test_new_html_may_use_other_markup_only_if_the_record_does(tag):
    assert tag in unsafe_markup(f"<p>x</p>{tag}", '<p class="other"><img src="/b.png">')
    assert unsafe_markup(f"<p>x</p>{tag}", tag) == ""


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<h2>A</h2><p>b<b>c</b>\n d&nbsp;&amp; e<br>f</p>", "A\nbc d & e\nf"),
        ("a<script>b</script><style>c</style><!-- d -->e", "ae"),
        ('<a title="a > b">c</a>', "c"),
        ("if a<b then stop", "if a<b then stop"),
        ("&#" + "9" * 5000 + ";", "\ufffd"),
    ],
    ids=range(5),
)
def test_visible_text(html, text):
    assert visible_text(html) == text


def test_readable_text_keeps_labels_and_bracketed_prose():
    text = '<my-box size="2"><img alt="A cat" width="3">Ask <a@example.org></my-box>'
    assert readable_text(text) == "Ask <a@example.org>\nA cat"
