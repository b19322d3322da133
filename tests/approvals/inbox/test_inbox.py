import html
import re

import pytest
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agent_runtime.models import Run
from approvals.admin import install
from approvals.api import deny
from approvals.models import MailOptOut, Proposal
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_user
from tests.fake_provider import call
from tests.support.inbox import HTMX, INBOX, buttons, client_of, send, shown, url, words


def next_page(response):
    return html.unescape(re.search(r'hx-get="([^"]+)" hx-target="#desk-more"', response.text)[1])


def queries(client, address):
    client.get(address)
    with CaptureQueriesContext(connection) as captured:
        assert client.get(address).status_code == 200
    return [query["sql"] for query in captured]


@pytest.fixture(params=["queryset", "object permission"])
def hide_secrets(request, product_admin, monkeypatch):
    """The host's admin hides products titled "Secret" from the approver."""

    def get_queryset(request):
        products = Product.objects.all()
        return products.exclude(title="Secret") if request.user.username == "approver" else products

    def allows(request, obj=None):
        return not (obj and obj.title == "Secret" and request.user.username == "approver")

    if request.param == "queryset":
        monkeypatch.setattr(product_admin, "get_queryset", get_queryset)
    else:
        monkeypatch.setattr(product_admin, "has_view_permission", allows)
        monkeypatch.setattr(product_admin, "has_change_permission", allows)


def test_an_empty_inbox_says_how_to_get_proposals(desk):
    assert "select some and choose an action" in words(desk.get(INBOX))


def test_the_breadcrumbs_are_open_to_any_staff_member(editor, card):
    for user, address in [(make_user("nobody"), INBOX), (editor, url("source", card.pk))]:
        client = client_of(user)
        crumbs = client.get(address).text.partition("ea-breadcrumbs")[2].partition("</div>")[0]
        links = re.findall(r'href="([^"]+)"', crumbs)
        assert {client.get(link).status_code for link in links} == {200}


def test_a_visitor_is_sent_to_the_login(client, card):
    for address in (INBOX, url("card", card.pk), url("source", card.pk), url("image", card.pk, 0)):
        assert "/login/" in client.get(address).url


def test_paging_skips_nothing_as_earlier_cards_are_decided(desk, approver, make_cards):
    runs = make_cards(25)
    first = desk.get(INBOX)
    assert shown(first) == [run.pk for run in runs[:20]]
    for run in runs[:10]:
        deny(approver, run.pk, run.digest)
    for headers in ({}, HTMX):
        second = desk.get(next_page(first), headers=headers)
        assert shown(second) == [run.pk for run in runs[20:]]
        assert ("<html" in second.text) == (not headers)
        assert "HX-Request" in second["Vary"]


def test_each_filter_narrows_the_cards(desk, make_cards, superuser, add_action, propose, fake):
    (first,), (second,) = make_cards(1), make_cards(1, superuser)
    add_action(reads=["title"], writes=["sku"])
    fake.script(call(sku="A"))
    third = propose(Product.objects.first(), "job")
    for filters, expected in [
        ({"action": "job"}, [third]),
        ({"batch": first.batch_id}, [first]),
        ({"requester": superuser.pk}, [second]),
        ({"run": second.pk}, [second]),
        ({"model": " shop.Product", "action": "write_teaser"}, [first, second]),
        ({"model": "content.page"}, []),
    ]:
        assert shown(desk.get(INBOX, filters)) == [run.pk for run in expected]
    assert "Job (1) Write teaser (2)" in words(desk.get(INBOX))


@pytest.mark.parametrize("junk", ["\x00", "9" * 30, "9" * 5000, "-1", "'\"<b>", "²"])
def test_junk_in_the_address_is_no_error(desk, card, junk):
    for name in ("action", "batch", "model", "requester", "run"):
        response = desk.get(INBOX, {name: junk})
        assert (response.status_code, shown(response)) == (200, [])
    assert desk.get(url("digests"), {"run": junk}).json() == {}
    assert desk.get(url("card", card.pk), {"digest": junk}).status_code == 200
    assert desk.get(INBOX, {"after": junk, "decided": junk}).status_code == 200


def test_a_huge_run_id_is_not_found(desk, card):
    huge = 10**30
    assert desk.get(url("card", huge)).status_code == 404
    assert desk.get(url("image", card.pk, huge)).status_code == 404
    for name in ("card", "undo", "withdraw"):
        response = desk.post(url(name, huge), {"verdict": "approve"}, headers=HTMX)
        assert "does not exist" in words(response)


def test_an_editor_sees_only_their_own_cards_and_can_withdraw(editor, superuser, make_cards):
    (own,), (other,) = make_cards(1), make_cards(1, superuser)
    client = client_of(editor)
    response = client.get(INBOX)
    assert (shown(response), buttons(response)) == ([own.pk], ["Withdraw"])
    assert client.get(url("source", other.pk)).status_code == 404
    assert "No permission" in words(send(client, own, "approve"))
    assert "does not exist" in words(client.post(url("withdraw", other.pk), headers=HTMX))
    assert "Withdrawn" in words(client.post(url("withdraw", own.pk), headers=HTMX))
    assert [fresh(run).outcome for run in (own, other)] == ["withdrawn", "waiting"]


def test_a_hidden_record_leaks_through_no_card_count_or_filter(desk, make_cards, hide_secrets):
    (secret,) = make_cards(1, make_user("whistleblower", "change"), teaser="Classified.")
    Product.objects.update(title="Secret")
    (public,) = make_cards(1)
    response = desk.get(INBOX)
    assert shown(response) == [public.pk]
    assert "Waiting: 1 " in words(response)
    assert "(2)" not in words(response)
    assert "1 proposal waits" in words(desk.get("/admin/"))
    responses = [
        response,
        desk.get(INBOX, {"requester": secret.requester_id, "decided": secret.pk}),
        send(desk, secret, "deny"),
        desk.post(url("undo", secret.pk), headers=HTMX),
    ]
    for each in responses:
        for leak in ("Secret", "Classified", "whistleblower", secret.batch_id.hex[:8]):
            assert leak not in each.text
    assert {desk.get(url(name, secret.pk)).status_code for name in ("card", "source")} == {404}
    assert list(desk.get(url("digests"), {"run": [secret.pk, public.pk]}).json()) == [
        str(public.pk)
    ]
    assert fresh(secret).status == "waiting"


def test_a_superuser_can_close_a_deleted_record_under_object_permissions(
    card, superuser, product_admin, monkeypatch
):
    monkeypatch.setattr(product_admin, "has_change_permission", lambda request, obj=None: True)
    Product.objects.all().delete()
    client = client_of(superuser)
    assert buttons(client.get(INBOX)) == ["Close"]
    send(client, card, "deny")
    assert fresh(card).outcome == "not-available"


def test_queries_do_not_grow_with_cards_or_requesters(desk, make_cards):
    make_cards(1)
    few = queries(desk, INBOX)
    for number in range(19):
        make_cards(1, make_user(f"editor{number}", "change"))
    assert len(queries(desk, INBOX)) == len(few)
    assert not any('"transcript"' in sql for sql in few)


def test_long_values_end_a_page_early(desk, make_cards):
    runs = make_cards(3, body="oak " * 30_000)
    first = desk.get(INBOX)
    assert shown(first) == [runs[0].pk]
    assert shown(desk.get(next_page(first))) == [runs[1].pk]


def test_only_the_index_counts_waiting_cards(desk, make_cards):
    assert "in the inbox" not in words(desk.get("/admin/"))
    make_cards(2)
    assert "2 proposals wait in the inbox" in words(desk.get("/admin/"))
    for address in ("/admin/password_change/", "/admin/shop/"):
        assert not any(Run._meta.db_table in sql for sql in queries(desk, address))


def test_a_hosts_own_index_template_is_kept():
    plain, own = admin.AdminSite("plain"), admin.AdminSite("own")
    own.index_template = "own.html"
    install(plain)
    install(own)
    assert (plain.index_template, own.index_template) == ("approvals/index.html", "own.html")
    assert own.is_registered(Proposal)


def test_the_inbox_admin_lists_no_runs_to_tools(card, rf):
    assert not admin.site.get_model_admin(Proposal).get_queryset(rf.get("/")).exists()


def test_mail_can_be_switched_off_and_on(desk, approver):
    assert desk.get(url("mail")).status_code == 405
    for _ in range(2):
        assert "Switch mail on" in words(desk.post(url("mail"), {"mail": "off"}, follow=True))
    assert MailOptOut.objects.get().user == approver
    assert "Switch mail off" in words(desk.post(url("mail"), {"mail": "on"}, follow=True))
    assert not MailOptOut.objects.exists()
