import re

from django import template
from django.utils.safestring import SafeString

register = template.Library()

MAX_DEPTH = 256
_COMMENT_OR_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<(/?)([a-z][^\s/>]*)[^>]*>?", re.I | re.S)
# These have no content, or end by themselves where the next one starts.
_NEVER_NESTED = {"br", "col", "hr", "img", "li", "p", "script", "style", "td", "th", "tr", "wbr"}


@register.filter
def sanitised(html: str) -> SafeString:
    # The system checks load every tag library, and start-up has no use for nh3.
    import nh3

    return SafeString(nh3.clean(_flattened(html)))


def _flattened(html: str) -> str:
    """Without the tags below `MAX_DEPTH`: nh3's time grows with the square of the depth."""
    unclosed: list[str] = []

    def keep_or_drop(tag: re.Match[str]) -> str:
        name = (tag[2] or "").lower()
        if not name or name in _NEVER_NESTED:
            return tag[0]
        if not tag[1]:
            unclosed.append(name)
        depth = len(unclosed)
        if tag[1] and unclosed[-1:] == [name]:
            unclosed.pop()
        return tag[0] if depth <= MAX_DEPTH else " "

    return _COMMENT_OR_TAG.sub(keep_or_drop, html)
