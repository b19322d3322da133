from typing import Any

from django import template
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext

from agent_runtime.hosts import Access
from approvals.inbox.diff import Segment
from approvals.inbox.waiting import waiting

register = template.Library()

# Characters of unchanged text that stay open on each side of a fold.
FOLD_CONTEXT = 120


@register.inclusion_tag("approvals/waiting.html", takes_context=True)
def waiting_proposals(context: template.RequestContext) -> dict[str, Any]:
    """A link to the inbox with the number of cards that the user would find there."""
    request = context.request
    site = getattr(request, "current_app", None) or "admin"
    return {
        "count": waiting(Access(request.user, site, request)).count(),
        "url": reverse("admin:approvals_proposal_changelist", current_app=site),
    }


@register.filter
def marked_up(segments: list[Segment]) -> SafeString:
    """A diff as HTML. A template loop would take seconds over a long one."""
    # Few screen readers announce <del> and <ins> by themselves.
    opening = {
        "removed": format_html('<del data-label="{}">', gettext("removed:")),
        "added": format_html('<ins data-label="{}">', gettext("added:")),
    }
    closing = {"removed": "</del>", "added": "</ins>"}
    pieces = (
        _folded(text) if kind == "same" else f"{opening[kind]}{escape(text)}{closing[kind]}"
        for kind, text in segments
    )
    return mark_safe("".join(pieces))


def _folded(text: str) -> str:
    if len(text) < 4 * FOLD_CONTEXT:
        return escape(text)
    # At a space where there is one nearby.
    start = max(text.rfind(" ", 0, FOLD_CONTEXT), FOLD_CONTEXT - 40)
    end = max(text.rfind(" ", 0, -FOLD_CONTEXT) + 1, len(text) - FOLD_CONTEXT - 40)
    summary = gettext("Unchanged characters: %(count)d") % {"count": end - start}
    fold = "{}<details><summary>{}</summary>{}</details>{}"
    return format_html(fold, text[:start], summary, text[start:end], text[end:])
