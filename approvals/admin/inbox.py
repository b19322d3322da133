"""The inbox's pages. Each answers htmx with a fragment and a browser with a whole page."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django.views.decorators.vary import vary_on_headers

from agent_runtime.admin.pages import PageAdmin, is_htmx
from agent_runtime.hosts import Access
from agent_runtime.records import UnusableImage, load_image
from agent_runtime.tools import Policy
from approvals.api import Refused, Why, approve, ask_for_changes, deny, undo, withdraw
from approvals.inbox.cards import Card
from approvals.inbox.drafts import Draft
from approvals.inbox.filters import Filters, tally_of
from approvals.inbox.paging import page_of_cards
from approvals.inbox.places import Notice, Place, card_of, last_result
from approvals.inbox.waiting import digests, waiting
from approvals.models import MailOptOut, Proposal, Verdict
from approvals.rights import is_approver
from approvals.verdicts.cases import unseen_proposal

MAX_WATCHED_RUNS = 200
# Without this header, the script takes the answer for the login page.
FRAGMENT = {"Inbox-Fragment": "true"}


class InboxAdmin(PageAdmin):
    # Leaving the page would lose what the approver has typed.
    leaves_for_login = False

    def get_urls(self) -> list[URLPattern]:
        read_or_post = require_http_methods(["GET", "HEAD", "POST"])
        varying = vary_on_headers("HX-Request")
        return [
            self.page("", varying(require_safe(self.inbox)), "changelist"),
            self.page("mail/", require_POST(self.mail), "mail"),
            self.page("digests/", require_safe(self.digests), "digests"),
            self.page("<int:run_id>/again/", require_POST(self.again), "again"),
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
        context |= {
            "title": gettext("Inbox"),
            "filters": filters,
            "menus": filters.menus(tally, policy),
            "decided": last_result(access, pk) if (pk := filters.value("decided")) else None,
            "is_approver": is_approver(request.user),
            "wants_mail": not MailOptOut.objects.filter(user=access.user).exists(),
        }
        return self._answer(request, "approvals/inbox.html", context)

    def card(self, request: HttpRequest, run_id: int) -> HttpResponse:
        access = self.access(request)
        if request.method != "POST":
            place = Place.reloaded(_existing_card(access, run_id), request.GET.get("digest"))
            return self._show(request, place)
        digest, draft = request.POST.get("digest", ""), Draft.posted(request.POST)
        try:
            verdict = _decide(request, access, run_id, draft)
        except Refused as refused:
            place = Place(card_of(access, run_id), digest, Notice(str(refused), True), draft)
            # The model's own text has failed a check, so the record or the rules have changed.
            is_unedited = request.POST["verdict"] == "approve" and not draft.edits
            place.is_stale = is_unedited and refused.why == Why.INVALID
            return self._show(request, place)
        if verdict.kind == Verdict.Kind.CHANGES_ASKED:
            # Only the texts: they are then shown beside the next card, not put into it.
            place = Place.reloaded(card_of(access, run_id), "", Draft(draft.edits))
            return self._show(request, place)
        if not is_htmx(request):
            return self._to_inbox(request, decided=run_id)
        # The write itself may have taken the record out of the approver's sight.
        card = card_of(access, run_id)
        notice = None if card else Notice(gettext("The verdict is stored."))
        return self._show(request, Place(card, digest, notice))

    def digests(self, request: HttpRequest) -> HttpResponse:
        """An open inbox asks this to learn which of its cards to load again."""
        keys = request.GET.getlist("run")[:MAX_WATCHED_RUNS]
        run_ids = [int(key) for key in keys if key.isdecimal() and len(key) < 19]
        return JsonResponse(digests(self.access(request), run_ids), headers=FRAGMENT)

    def again(self, request: HttpRequest, run_id: int) -> HttpResponse:
        """Close the card, since a record gets no second one, and go to the confirmation page."""
        access, draft = self.access(request), Draft.posted(request.POST)
        card, digest = _existing_card(access, run_id), request.POST.get("digest", "")
        if not card.again_url:
            raise Http404
        try:
            if card.no_verdict:
                withdraw(access, run_id)
            else:
                deny(access, run_id, digest, draft.comment or card.misfit)
        except Refused as refused:
            notice = Notice(str(refused), True)
            return self._show(request, Place(card_of(access, run_id), digest, notice, draft))
        if is_htmx(request):
            return HttpResponse(headers={**FRAGMENT, "HX-Redirect": card.again_url})
        return HttpResponseRedirect(card.again_url)

    def undo(self, request: HttpRequest, run_id: int) -> HttpResponse:
        try:
            undo(self.access(request), run_id, digest=request.POST.get("digest"))
            notice = Notice(gettext("The change is undone."))
        except Refused as refused:
            notice = Notice(str(refused), True)
        return self._taken_back(request, run_id, notice, decided=run_id)

    def withdraw(self, request: HttpRequest, run_id: int) -> HttpResponse:
        try:
            withdraw(self.access(request), run_id)
            notice = Notice(gettext("The proposal is withdrawn."))
        except Refused as refused:
            notice = Notice(str(refused), True)
        return self._taken_back(request, run_id, notice)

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

    def _taken_back(
        self, request: HttpRequest, run_id: int, notice: Notice, **query: Any
    ) -> HttpResponse:
        if is_htmx(request):
            card = card_of(self.access(request), run_id)
            place = Place(card, request.POST.get("digest", ""), notice, goes_on=False)
            return self._show(request, place)
        (messages.error if notice.is_refusal else messages.success)(request, notice.text)
        target = request.POST.get("next") or request.GET.get("next", "")
        is_ours = url_has_allowed_host_and_scheme(target, request.get_host(), request.is_secure())
        if is_ours and target.isprintable():
            return HttpResponseRedirect(target)
        return self._to_inbox(request, **query)

    def _show(self, request: HttpRequest, place: Place) -> HttpResponse:
        context = {
            "title": gettext("Proposal"),
            "place": place,
            "run_id": request.resolver_match and request.resolver_match.kwargs["run_id"],
        }
        template = "place.html" if is_htmx(request) else "card_page.html"
        return self._answer(request, f"approvals/{template}", context)

    def _answer(self, request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
        context |= {
            "inbox_url": self.url("approvals_proposal_changelist"),
            "query": Filters(request.GET).query(),
        }
        if not is_htmx(request):
            return self.render(request, template, context)
        request.current_app = self.admin_site.name
        return TemplateResponse(request, template, context, headers=FRAGMENT)

    def _to_inbox(self, request: HttpRequest, **changed: Any) -> HttpResponse:
        query = Filters(request.GET).query(**changed)
        return HttpResponseRedirect(f"{self.url('approvals_proposal_changelist')}?{query}")


def _decide(request: HttpRequest, access: Access, run_id: int, draft: Draft) -> Verdict:
    digest = request.POST.get("digest", "")
    match request.POST.get("verdict"):
        case "approve":
            seen = request.POST.getlist("seen")
            return approve(
                access,
                run_id,
                digest,
                edits=draft.edits,
                comment=draft.comment,
                seen=seen,
                background=True,
            )
        case "deny":
            return deny(access, run_id, digest, draft.comment)
        case "ask":
            return ask_for_changes(access, run_id, digest, draft.comment, background=True)
    raise BadRequest("The form names no verdict.")


def _existing_card(access: Access, run_id: int) -> Card:
    if (card := card_of(access, run_id)) is None:
        raise Http404(str(unseen_proposal()))
    return card
