import pytest
from django.contrib.auth.models import User
from django.core.mail.backends.locmem import EmailBackend

from agent_runtime.models import Run
from approvals.mail import announce
from approvals.models import MailOptOut
from tests.apps.shop.models import Product
from tests.conftest import make_user
from tests.support.inbox import INBOX, client_of, shown


def reachable(name, *verbs, approves=True, **fields):
    return make_user(name, *verbs, approves=approves, email=f"{name}@example.org", **fields)


def recipients(outbox):
    return sorted(address.partition("@")[0] for message in outbox for address in message.to)


@pytest.fixture
def reader(db):
    return reachable("reader", "change")


def test_one_message_a_batch_links_to_its_cards(reader, make_cards, mailoutbox, settings):
    settings.APPROVALS_SITE_URL = "https://cms.example.org/"
    runs = make_cards(3)
    (message,) = mailoutbox
    assert message.subject == "3 proposals wait for approval"
    link = f"{INBOX}?batch={runs[0].batch_id}"
    assert f"\nhttps://cms.example.org{link}\n" in message.body
    assert "Table" not in message.body
    make_cards(1)
    assert shown(client_of(reader).get(link)) == [run.pk for run in runs]


def test_without_a_site_address_the_link_is_the_requests(card, reader, mailoutbox, settings):
    settings.APPROVALS_SITE_URL = ""
    announce(Run.objects.all(), origin="https://asked.example.org")
    assert f"https://asked.example.org{INBOX}" in mailoutbox[0].body


def test_only_those_who_can_approve_it_get_mail(reader, make_cards, mailoutbox):
    reachable("colleague", "change", approves=False)
    reachable("blind")
    reachable("viewer", "view")
    reachable("inactive", "change", is_active=False)
    User.objects.filter(pk=reachable("former", "change").pk).update(is_staff=False)
    MailOptOut.objects.create(user=reachable("quiet", "change"))
    make_cards(1, reachable("requester", "change"))
    assert recipients(mailoutbox) == ["reader"]


def test_the_count_is_of_the_cards_that_the_reader_can_decide(
    reader, make_cards, mailoutbox, product_admin, monkeypatch
):
    def allows(request, obj=None):
        return request.user != reader or obj is None or obj.title == "Table 2"

    monkeypatch.setattr(product_admin, "has_change_permission", allows)
    make_cards(3)
    assert [message.subject for message in mailoutbox] == ["1 proposal waits for approval"]


def test_a_failure_loses_no_card_and_no_other_message(
    reader, make_cards, mailoutbox, monkeypatch, caplog
):
    reachable("second", "change")
    deliver = EmailBackend.send_messages

    def fail_for_reader(backend, messages):
        if messages[0].to == [reader.email]:
            raise ConnectionRefusedError
        return deliver(backend, messages)

    monkeypatch.setattr(EmailBackend, "send_messages", fail_for_reader)
    assert [run.status for run in make_cards(2)] == ["waiting", "waiting"]
    assert recipients(mailoutbox) == ["second"]
    assert "No mail could be sent" in caplog.text


def test_no_name_or_address_becomes_a_header(card, reader, mailoutbox):
    injection = "x@example.org\nBcc: spy@example.org"
    User.objects.filter(pk=reachable("broken", "change").pk).update(email=injection)
    Product.objects.update(title=injection)
    Run.objects.update(requester_name=injection)
    announce(Run.objects.all())
    (message,) = mailoutbox
    assert message.recipients() == [reader.email]
    assert message.message()["Bcc"] is None
