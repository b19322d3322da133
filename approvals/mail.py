"""Telling approvers that proposals wait."""

import logging
from collections.abc import Collection, Iterator, Mapping
from urllib.parse import urlencode

from django.conf import settings
from django.contrib.auth import get_backends, get_user_model
from django.core.mail import send_mail
from django.db.models import QuerySet
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import translation
from django.utils.translation import gettext, ngettext

from agent_runtime.hosts import Access
from agent_runtime.models import Run, Status
from agent_runtime.tools import Policy
from agent_runtime.users import User
from approvals.inbox.waiting import decidable
from approvals.models import APPROVE_PERMISSION, MailOptOut
from approvals.rights import is_approver

logger = logging.getLogger("approvals")


def announce(
    runs: QuerySet[Run],
    *,
    origin: str = "",
    filters: Mapping[str, str] = {},
    skip: Collection[str] = (),
) -> list[str]:
    """Send one message to each approver of those `runs` that wait. They must be of one action.

    Returns the keys of the users who got one, which a later call can `skip`.
    A failure is only logged: the cards are in the inbox either way.
    """
    policy, told = Policy(), []
    waiting = runs.filter(status=Status.WAITING).defer("transcript")
    for user in _approvers():
        try:
            if str(user.pk) not in skip and _send(user, waiting, policy, origin, filters):
                told.append(str(user.pk))
        except Exception:
            logger.exception("No mail could be sent to user %s.", user.pk)
    return told


def _approvers() -> Iterator[User]:
    model = get_user_model()
    address = model.get_email_field_name()
    if not any(field.name == address for field in model._meta.fields):
        return
    # Spares a site whose users have no addresses the query for permissions.
    if not model._default_manager.filter(**{f"{address}__gt": ""}).exists():
        return
    seen = set(MailOptOut.objects.values_list("user", flat=True))
    for backend in get_backends():
        if hasattr(backend, "with_perm") and hasattr(model, "user_permissions"):
            # Not every user model stores `is_active`. An inactive user can decide no card anyway.
            permitted = backend.with_perm(APPROVE_PERMISSION, is_active=None)
            for user in permitted.filter(**{f"{address}__gt": ""}):
                if user.pk not in seen and is_approver(user):
                    seen.add(user.pk)
                    yield user


def _send(
    user: User, waiting: QuerySet[Run], policy: Policy, origin: str, filters: Mapping[str, str]
) -> bool:
    # Whoever started the batch knows about it.
    others = waiting.exclude(requester=user.pk)
    if (run := others.first()) is None:
        return False
    count = sum(1 for _ in decidable(Access(user, run.host), others, policy))
    if not count:
        return False
    origin = (getattr(settings, "APPROVALS_SITE_URL", "") or origin).rstrip("/")
    inbox = reverse("admin:approvals_proposal_changelist", current_app=run.host)
    with translation.override(settings.LANGUAGE_CODE):
        context = {
            "count": count,
            "action": policy.label(run.action) if run.action else gettext("Task"),
            "is_task": run.conversation_id is not None,
            "requester": run.requester_name,
            "url": f"{origin}{inbox}?{urlencode(filters)}",
        }
        subject_line = ngettext(
            "%(count)d proposal waits for approval", "%(count)d proposals wait for approval", count
        )
        body = render_to_string("approvals/mail.txt", context)
    address = getattr(user, user.get_email_field_name())
    return bool(send_mail(subject_line % {"count": count}, body, None, [address]))
