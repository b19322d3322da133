"""Judges the markup in a model's text, and never alters it.

Each check returns a sentence for the model that names what is wrong, or "" when all is well.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from django.utils.translation import gettext

from agent_runtime.text.html_tokens import RAW_TEXT, Token, decode_entities, tokenize


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_INLINE_TEXT = _names("a abbr b cite code del em i ins kbd mark q s small strong sub sup time u")
_BLOCK_TEXT = _names(
    "blockquote br caption dd dl dt h1 h2 h3 h4 h5 h6 hr li ol p pre "
    "table tbody td tfoot th thead tr ul"
)
_BLOCKS = _BLOCK_TEXT | _names(
    "address article aside center details div fieldset figcaption figure footer form header "
    "legend main nav option section summary"
)
_FOREIGN = _names("math svg")
_ACTIVE = (RAW_TEXT | _FOREIGN) | _names(
    "animate applet base body button embed fencedframe foreignobject form frame frameset head "
    "html input isindex link meta object param portal select set template use"
)
_ELEMENTS = (_INLINE_TEXT | _BLOCKS | _ACTIVE) | _names(
    "area audio bdi bdo big canvas circle col colgroup dfn font g img label line map path picture "
    "polygon rect rp rt ruby samp source span strike track tt var video wbr"
)
_VOID = _names("area base br col embed hr img input link meta param source track wbr")

_TRANSLATABLE = _names("alt aria-label title")
_TEXT_ATTRIBUTES = _names("colspan datetime dir lang rowspan scope start title")
_LINK_SCHEMES = _names("http https mailto tel")
# Besides the browser's own handlers, those that htmx, Alpine, Vue and Angular run.
_HANDLER = re.compile(r"on|(?:data-)?(?:hx|ng)-|[xv]-|[@:]|srcdoc$|form(?:action)?$")
_ACTIVE_STYLE = re.compile(r"url\(|image-set\(|expression|behavior|binding|[\\@]|/\*", re.I)
_HIDDEN_TAG = re.compile(r"<[a-zA-Z/!]")
_HIDDEN_ACTIVE_TAG = re.compile(rf"<!--|</?(?:{'|'.join(sorted(_ACTIVE))})[\s/>]", re.I)

_IGNORED_IN_URLS = re.compile(r"\A[\x00-\x20]+|[\x00\t\n\r]")
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*):", re.I)
_SCRIPT_URL = re.compile(r"(?:java|vb|live)script:|data:(?!image/(?:avif|gif|jpeg|png|webp)[;,])")
# Headings such as "JavaScript: The Good Parts (2008)", which cannot run as a link.
_HEADING = re.compile(
    r"(?i:\w+script): (?:[^(`=%\\<]*\Z|[A-Z]\w* (?!in\b|instanceof\b)\w+[ ,.])"
    r"|(?i:data:(?! *(?:text|application|image)/))"
)
_MOST_NAMED = 5


def new_active_content(text: str, known: str) -> str:
    """Name anything in `text` that could run in a browser and that `known` does not hold."""
    url = _as_url(decode_entities(text))
    if _SCRIPT_URL.match(url.lower()) and not _HEADING.match(url) and not _holds(known, text):
        message = gettext("The value is a link that runs code, which is not allowed: %(link)s")
        return message % {"link": _shorten(url)}
    if "<" not in text:
        return ""
    found = dict(_active_content(text))
    if found:
        for identity, _description in _active_content(known):
            found.pop(identity, None)
    if not found:
        return ""
    message = gettext("The text adds or changes active content, which is not allowed: %(markup)s.")
    return message % {"markup": _list(found.values())}


def markup_difference(text: str, original: str) -> str:
    """Name the markup that a translation or rewrite of `original` lost or invented."""
    new, old = _markup(text), _markup(original)
    differences = [
        (gettext("Lost: %(markup)s."), _surplus(old, new)),
        (gettext("Invented: %(markup)s."), _surplus(new, old)),
    ]
    problems = [message % {"markup": _list(found)} for message, found in differences if found]
    if not problems:
        early = _unopened(new) - _unopened(old)
        if not early:
            return ""
        tags = _list(f"</{name}>" for name in early)
        problems = [gettext("Closed before being opened: %(markup)s.") % {"markup": tags}]
    return " ".join([gettext("Keep the tags, links and attributes of the original."), *problems])


def unsafe_markup(text: str, known: str) -> str:
    """Name the markup in newly written HTML that is neither text markup nor found in `known`."""
    if problem := new_active_content(text, known):
        return problem
    unusual = [
        (part, token)
        for token in _markup(text)
        for part in _parts(token)
        if not _is_text_markup(*part)
    ]
    if not unusual:
        return ""
    familiar = {part for token in _markup(known) for part in _parts(token)}
    refused = [_shorten(token.source) for part, token in unusual if part not in familiar]
    if not refused:
        return ""
    return gettext(
        "Use only plain text markup (paragraphs, headings, lists, tables, emphasis and web links) "
        "without classes or styles, and write a literal < as &lt;. Not allowed: %(markup)s."
    ) % {"markup": _list(refused)}


def visible_text(html: str) -> str:
    """The text on the page, with one line for each block."""
    pieces = []
    for token in tokenize(html):
        if token.kind == "text" or _is_cut_off_tag(token):
            pieces.append(decode_entities(token.source).replace("\n", " "))
        elif token.name in _BLOCKS:
            pieces.append("\n")
    lines = (" ".join(line.split()) for line in "".join(pieces).split("\n"))
    return "\n".join(filter(None, lines))


def readable_text(text: str) -> str:
    """All that a reader may meet in a value that is either HTML or plain text.

    Unlike `visible_text`, this keeps alt texts, titles and prose such as "<info@example.org>".
    """
    pieces, labels = [], []
    for token in tokenize(text):
        if token.name in _ELEMENTS and not _is_cut_off_tag(token):
            labels += [value for name, value in token.attributes if value and name in _TRANSLATABLE]
            if token.body and token.name not in ("script", "style"):
                labels.append(decode_entities(token.body))
            if token.name in _BLOCKS:
                pieces.append("\n")
        elif "-" in token.name and re.fullmatch(r"[a-z0-9-]+", token.name):
            continue  # A custom element.
        elif not (token.source.startswith("<!--") and token.complete):
            pieces.append(decode_entities(token.source))
    return "\n".join(["".join(pieces), *labels])


def _is_cut_off_tag(token: Token) -> bool:
    """Whether this is more likely prose, as in "if a<b then stop"."""
    return not (token.complete or token.name in RAW_TEXT or token.source.startswith("<!--"))


def _holds(known: str, value: str) -> bool:
    return value.strip() in map(str.strip, (known, *known.splitlines()))


def _active_content(text: str) -> Iterator[tuple[Hashable, str]]:
    """Each active piece, as its identity and a description."""
    # SVG and MathML change how the markup inside them is read, so each counts as one piece.
    foreign: list[Token] = []
    depth = 0
    for token in _markup(text):
        if reason := _why_active(token):
            hides_tags = _HIDDEN_TAG.search(token.source, 1)
            identity = (_identity(token), token.source if hides_tags else "")
            yield identity, f"{reason} {_shorten(token.source)}"
        if token.name in _FOREIGN and token.kind == "start":
            depth += 1
        if depth:
            foreign.append(token)
            depth -= token.name in _FOREIGN and token.kind == "end"
        if foreign and not depth:
            yield _foreign_piece(foreign)
            foreign = []
    if foreign:
        yield _foreign_piece(foreign)


def _foreign_piece(tokens: list[Token]) -> tuple[Hashable, str]:
    return tuple(map(_identity, tokens)), f"the markup inside <{tokens[0].name}>"


def _why_active(token: Token) -> str:
    if token.kind == "comment":
        if token.source.startswith("<!--") and not token.complete:
            return "the unclosed comment"
        return "markup inside the comment" if _HIDDEN_TAG.search(token.source, 1) else ""
    if token.name in _ACTIVE:
        return "the element"
    if _HIDDEN_ACTIVE_TAG.search(token.source, 1):
        return "markup inside the tag"
    for name, value in token.attributes:
        if value is None:
            continue
        if _HANDLER.match(name):
            return "the event handler in"
        if name not in _TRANSLATABLE and _SCRIPT_URL.match(_as_url(value).lower()):
            return "the link that runs code in"
        if name == "style" and _ACTIVE_STYLE.search(value):
            return "the style in"
        if _HIDDEN_TAG.search(value) and _HIDDEN_TAG.search(token.source, 1):
            return "markup inside the tag"
        # Whatever follows on the page would become part of this tag.
        if not token.complete and (token.name in _ELEMENTS or re.search("[\"']", token.source)):
            return "the unclosed tag"
    return ""


def _as_url(value: str) -> str:
    return _IGNORED_IN_URLS.sub("", value)


def _markup(text: str) -> list[Token]:
    return [
        token
        for token in tokenize(text)
        if token.kind != "text" and not (token.kind == "end" and token.name in _VOID - {"br"})
    ]


def _identity(token: Token) -> Hashable:
    """What must stay the same: not quoting, attribute order, or text that may be translated."""
    if token.kind == "comment":
        return token.source.replace("\r\n", "\n")
    # Sorted by name alone, because a browser takes the first of two equal names.
    attributes = tuple(
        (name, "" if name in _TRANSLATABLE else value or "")
        for name, value in sorted(token.attributes, key=lambda attribute: attribute[0])
    )
    is_code = token.name in ("script", "style") or "<" in token.body
    # Browsers read both line endings alike, and forms submit the one that models never write.
    body = token.body.replace("\r\n", "\n") if is_code else ""
    return token.kind, token.name, attributes, body, token.complete


def _surplus(tokens: list[Token], others: list[Token]) -> list[str]:
    unmatched = Counter(map(_identity, others))
    surplus = []
    for token in tokens:
        identity = _identity(token)
        unmatched[identity] -= 1
        if unmatched[identity] < 0:
            surplus.append(_shorten(token.source + token.body))
    return surplus


def _unopened(tokens: list[Token]) -> Counter[str]:
    opened: Counter[str] = Counter()
    unopened: Counter[str] = Counter()
    for token in tokens:
        if token.kind == "start":
            opened[token.name] += 1
        elif opened[token.name]:
            opened[token.name] -= 1
        elif token.kind == "end":
            unopened[token.name] += 1
    return unopened


def _parts(token: Token) -> Iterator[tuple[str, str, str]]:
    """The tag and each of its attributes, as (element, attribute, value)."""
    if token.kind == "comment" or not token.complete:
        yield token.source, "", ""
        return
    yield token.name, "", ""
    for name, value in token.attributes:
        yield token.name, name, "" if name in _TRANSLATABLE else value or ""


def _is_text_markup(element: str, attribute: str, value: str) -> bool:
    if (element, attribute) == ("a", "href"):
        scheme = _SCHEME.match(_as_url(value))
        return scheme is None or scheme[1].lower() in _LINK_SCHEMES
    if attribute:
        return attribute in _TEXT_ATTRIBUTES
    return element in _INLINE_TEXT or element in _BLOCK_TEXT


def _shorten(source: str) -> str:
    return source if len(source) <= 160 else f"{source[:160]}..."


def _list(items: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(items))
    more = len(distinct) - _MOST_NAMED
    return ", ".join(distinct[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
