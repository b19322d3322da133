"""The inbox's pages. Each answers htmx with a fragment and a browser with a whole page."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django.views.decorators.vary import vary_on_headers

from agent_runtime.admin.pages import PageAdmin, is_htmx
from agent_runtime.records.access import Access
from agent_runtime.records.images import UnusableImage, load_image
from agent_runtime.runs.states import Termination
from agent_runtime.tools.gate import Policy
from approvals.api import Refused, approve, ask_for_changes, deny, undo, withdraw
from approvals.inbox.cards import Card, page_of_cards
from approvals.inbox.desk import Desk
from approvals.inbox.drafts import Draft
from approvals.inbox.filters import Filters, tally_of
from approvals.inbox.waiting import readable_run, waiting
from approvals.models import MailOptOut, Proposal, Verdict
from approvals.rights import is_approver
from approvals.verdicts.refusals import unseen_proposal


class Notice(NamedTuple):
    text: str
    is_refusal: bool = False


class InboxAdmin(PageAdmin):
    def get_urls(self) -> list[URLPattern]:
        read_or_post = require_http_methods(["GET", "HEAD", "POST"])
        varying = vary_on_headers("HX-Request")
        return [
            self.page("", varying(require_safe(self.inbox)), "changelist"),
            self.page("mail/", require_POST(self.mail), "mail"),
            self.page("<int:run_id>/", varying(read_or_post(self.card)), "card"),
            self.page("<int:run_id>/undo/", require_POST(self.undo), "undo"),
            self.page("<int:run_id>/withdraw/", require_POST(self.withdraw), "withdraw"),
            self.page("<int:run_id>/source/", varying(require_safe(self.source)), "source"),
            self.page("<int:run_id>/image/<int:place>/", require_safe(self.image), "image"),
        ]

    def has_module_permission(self, request: HttpRequest) -> bool:
        return True

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """All staff have an inbox. It holds only what each may see."""
        return obj is None

    def get_queryset(self, request: HttpRequest) -> QuerySet[Proposal]:
        """Nothing that reads records through their admin, such as a tool, may reach runs."""
        return Proposal.objects.none()

    def inbox(self, request: HttpRequest) -> HttpResponse:
        access, policy, filters = self.access(request), Policy(), Filters(request.GET)
        everything = waiting(access)
        proposals, tally = filters.narrow(everything), tally_of(everything)
        after = filters.value("after") or 0
        cards, has_more = page_of_cards(access, proposals.filter(pk__gt=after), policy)
        context = {
            "cards": cards,
            "has_more": has_more,
            "total": filters.count(tally, everything),
            "next_query": filters.query(after=cards[-1].run.pk if cards else after),
            "first_query": filters.query(after=None),
        }
        if is_htmx(request):
            return self._answer(request, "approvals/cards.html", context)
        decided = _card(access, run_id) if (run_id := filters.value("decided")) else None
        context |= {
            "title": gettext("Inbox"),
            "filters": filters,
            "menus": filters.menus(tally, policy),
            "decided": decided if decided and not decided.is_waiting else None,
            "is_approver": is_approver(request.user),
            "wants_mail": not MailOptOut.objects.filter(user=access.user).exists(),
        }
        return self._answer(request, "approvals/inbox.html", context)

    def card(self, request: HttpRequest, run_id: int) -> HttpResponse:
        access = self.access(request)
        if request.method != "POST":
            return self._show(request, _existing_card(access, run_id))
        draft = Draft.posted(request.POST)
        try:
            verdict = _decide(request, access, run_id, draft)
        except Refused as refused:
            return self._show(
                request, _card(access, run_id, draft), Notice(str(refused), True), draft
            )
        if verdict.kind == Verdict.Kind.CHANGES_ASKED:
            return self._show_answer(request, _card(access, run_id, Draft(draft.edits)))
        card = _card(access, run_id)
        if card and card.is_waiting:
            return self._show(request, card, Notice(gettext("Approved. This is the next step.")))
        return self._show_result(request, run_id, card)

    def undo(self, request: HttpRequest, run_id: int) -> HttpResponse:
        return self._take_back(request, run_id, undo, gettext("The change is undone."))

    def withdraw(self, request: HttpRequest, run_id: int) -> HttpResponse:
        return self._take_back(request, run_id, withdraw, gettext("The proposal is withdrawn."))

    def source(self, request: HttpRequest, run_id: int) -> HttpResponse:
        context = {"card": _existing_card(self.access(request), run_id), "title": gettext("Source")}
        template = "source.html" if is_htmx(request) else "source_page.html"
        return self._answer(request, f"approvals/{template}", context)

    def image(self, request: HttpRequest, run_id: int, place: int) -> HttpResponse:
        """The storage may be private, or on an origin that the page's CSP forbids."""
        try:
            image = load_image(_existing_card(self.access(request), run_id).images[place])
        except (IndexError, UnusableImage) as error:
            raise Http404 from error
        return HttpResponse(image.data, content_type=image.media_type)

    def mail(self, request: HttpRequest) -> HttpResponse:
        user = self.access(request).user
        if request.POST.get("mail") == "on":
            MailOptOut.objects.filter(user=user).delete()
            messages.success(request, gettext("You will get mail about new proposals."))
        else:
            MailOptOut.objects.get_or_create(user=user)
            messages.success(request, gettext("You will get no mail about new proposals."))
        return self._to_inbox(request)

    def _take_back(
        self, request: HttpRequest, run_id: int, verb: Callable[[Access, int], object], done: str
    ) -> HttpResponse:
        access = self.access(request)
        try:
            verb(access, run_id)
            notice = Notice(done)
        except Refused as refused:
            notice = Notice(str(refused), True)
        if is_htmx(request):
            return self._show(request, _card(access, run_id), notice)
        (messages.error if notice.is_refusal else messages.success)(request, notice.text)
        target = request.POST.get("next") or request.GET.get("next", "")
        is_ours = url_has_allowed_host_and_scheme(target, request.get_host(), request.is_secure())
        if is_ours and target.isprintable():
            return HttpResponseRedirect(target)
        return self._to_inbox(request, decided=run_id)

    def _show_answer(self, request: HttpRequest, card: Card | None) -> HttpResponse:
        """What has come of asking for changes, so far."""
        if card and card.is_waiting:
            text = gettext("This is the new proposal.")
        elif card is None or card.run.is_live:
            text = gettext("The new proposal will appear in the inbox.")
        else:
            ending = Termination(card.run.termination_reason)
            text = f"{ending.label}. {card.run.explanation}"
        return self._show(request, card, Notice(text))

    def _show_result(self, request: HttpRequest, run_id: int, card: Card | None) -> HttpResponse:
        if not is_htmx(request):
            return self._to_inbox(request, decided=run_id)
        # The write itself may have taken the record out of the approver's sight.
        return self._show(
            request, card, None if card else Notice(gettext("The verdict is stored."))
        )

    def _show(
        self,
        request: HttpRequest,
        card: Card | None,
        notice: Notice | None = None,
        draft: Draft | None = None,
    ) -> HttpResponse:
        typed = [*draft.edits.values(), draft.comment] if draft else []
        context = {
            "title": gettext("Proposal"),
            "card": card,
            "notice": notice,
            "leftovers": card.leftovers if card else list(filter(None, typed)),
            "run_id": request.resolver_match and request.resolver_match.kwargs["run_id"],
        }
        template = "item.html" if is_htmx(request) else "card_page.html"
        return self._answer(request, f"approvals/{template}", context)

    def _answer(self, request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
        context |= {
            "inbox_url": self.url("approvals_proposal_changelist"),
            "query": Filters(request.GET).query(),
        }
        if not is_htmx(request):
            return self.render(request, template, context)
        request.current_app = self.admin_site.name
        # Without this header, the script takes the answer for the login page.
        return TemplateResponse(request, template, context, headers={"Inbox-Fragment": "true"})

    def _to_inbox(self, request: HttpRequest, **changed: Any) -> HttpResponse:
        query = Filters(request.GET).query(**changed)
        return HttpResponseRedirect(f"{self.url('approvals_proposal_changelist')}?{query}")


def _decide(request: HttpRequest, access: Access, run_id: int, draft: Draft) -> Verdict:
    digest = request.POST.get("digest", "")
    match request.POST.get("verdict"):
        case "approve":
            return approve(access, run_id, digest, edits=draft.edits)
        case "deny":
            return deny(access, run_id, digest, draft.comment)
        case "ask":
            return ask_for_changes(access, run_id, digest, draft.comment)
    raise BadRequest("The form names no verdict.")


def _card(access: Access, run_id: int, draft: Draft | None = None) -> Card | None:
    run = readable_run(access, run_id)
    return Card(Desk(access, [run]), run, draft) if run else None


def _existing_card(access: Access, run_id: int) -> Card:
    if (card := _card(access, run_id)) is None:
        raise Http404(str(unseen_proposal()))
    return card
