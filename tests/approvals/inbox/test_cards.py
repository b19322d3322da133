from io import BytesIO

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from PIL import Image as Pillow

from agent_runtime.api import Access, open_conversation, start_task
from agent_runtime.models import Configuration, Run, ToolSetting
from agent_runtime.tools.registry import registry
from editor_site.content.models import ContentElement, Image
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_pages, make_user
from tests.fake_provider import call, calls, text
from tests.support.inbox import (
    HTMX,
    INBOX,
    TEASER,
    buttons,
    client_of,
    make_image,
    send,
    url,
    words,
)

XSS = '"></textarea><img src=x onerror=alert(1)>'


def rewrite(run, **fields):
    (change,) = run.proposal["changes"]
    proposal = {**run.proposal, "changes": [{**change, **fields}]}
    Run.objects.filter(pk=run.pk).update(proposal=proposal)


def test_a_card_shows_what_the_approver_needs(desk, fake, product, propose):
    fake.script(call(teaser="Solid oak."))
    propose(product, note="Keep it plain.")
    response = desk.get(INBOX)
    for expected in (
        "Table 0 Write teaser",
        "Requested by editor",
        "Cost: 0.00018 USD",
        "Note: Keep it plain.",
        "Teaser 10 of 80 characters Solid oak.",
    ):
        assert expected in words(response)
    assert f'href="/admin/shop/product/{product.pk}/change/"' in response.text
    assert "ea-warn" not in response.text
    assert "Offline" not in response.text
    assert "It seats six" not in response.text


def test_the_source_loads_on_demand(desk, card):
    for headers in ({}, HTMX):
        response = desk.get(url("source", card.pk), headers=headers)
        assert "Title Table 0 Body A sturdy oak table. It seats six." in words(response)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"cost": None}, "Cost: unknown"),
        ({"estimated": True}, "(estimated)"),
        (
            {"state": {"tools": ["write_teaser"], "opening": {"is_shortened": True}}},
            "read only its beginning",
        ),
    ],
)
def test_doubts_about_the_run_are_told(desk, card, fields, expected):
    Run.objects.update(**fields)
    assert expected in words(desk.get(INBOX))


def test_the_offline_provider_is_named(desk, configuration, propose):
    propose(make_pages(1)[0], "update_page_metadata")
    assert "not a language model" in words(desk.get(INBOX))


def test_a_replaced_value_is_flagged_and_compared_by_word(desk, fake, product, propose):
    Product.objects.update(teaser="Solid pine table.")
    fake.script(call(teaser="Solid oak table."))
    propose(product, only_empty=False)
    response = desk.get(INBOX)
    assert ">pine</del>" in response.text
    assert ">oak</ins>" in response.text
    assert "Replaces a filled field." in words(response)


def test_long_unchanged_text_folds_but_is_all_there(desk, card):
    same = " ".join(f"word{n}" for n in range(500))
    Product.objects.update(body_de=f"{same} pine")
    rewrite(card, field="body_de", before=f"{same} pine", after=f"{same} oak")
    diff = desk.get(INBOX).text.partition("ea-diff")[2].partition("</ins>")[0]
    head, _, rest = diff.partition("<details><summary>")
    assert same in head + rest.partition("</summary>")[2].replace("</details>", "")


def test_only_facts_that_nobody_gave_are_flagged(desk, fake, product, propose):
    Product.objects.update(teaser="Since 1901.", body="It is 180 cm long.")
    fake.script(call(teaser="Short."), call(teaser="180 cm, 1901, 12 seats, 7 days, 499 euros."))
    run = propose(product, note="It has 12 seats.", only_empty=False)
    response = send(desk, run, "ask", comment="Delivery takes 7 days.")
    assert "Not in the source: 499 Replaces" in words(response)
    assert "approver asked for changes: Delivery takes 7 days." in words(response)


def test_changes_since_the_proposal_are_flagged(desk, card):
    Product.objects.update(body="Pine.", teaser="Mine.")
    page = words(desk.get(INBOX))
    assert "The source has changed" in page
    assert "Someone has changed this field" in page


def test_a_tool_that_cannot_read_its_source_breaks_no_page(desk, card, monkeypatch):
    monkeypatch.setattr(registry.tools["write_teaser"], "reads", ["removed"])
    assert "The source could not be read" in words(desk.get(INBOX))


def test_choices_show_their_labels(desk, fake, add_action, product, propose):
    add_action(reads=["title"], writes=["size"])
    fake.script(call(size="l"))
    propose(product, "job")
    assert "Size from empty to Large" in words(desk.get(INBOX))


def test_a_translation_is_one_new_record_beside_its_original(desk, fake, propose):
    fake.script(call(title="Seite 0"))
    propose(make_pages(1)[0], "create_translation_draft", choices={"language": "de"})
    page = words(desk.get(INBOX))
    assert page.count("New record: page") == 1
    for expected in ("Original Page 0 Proposal Seite 0", "Language German", "Hidden Yes"):
        assert expected in page


def test_a_move_shows_from_and_to_as_far_as_they_are_visible(desk, fake, propose, monkeypatch):
    first, second = make_pages(2)
    propose(first.elements.get(), "move_content_element", choices={"page": second.pk})
    assert "Page from Page 0 to Page 1" in words(desk.get(INBOX))
    pages = type(first).objects.exclude(pk=second.pk)
    monkeypatch.setattr(admin.site.get_model_admin(type(first)), "get_queryset", lambda _: pages)
    assert "from Page 0 to Unavailable record" in words(desk.get(INBOX))


def test_an_image_is_served_only_to_those_who_see_its_card(desk, fake, propose):
    image = make_image()
    fake.script(call(alt_text="A door with the number 42."))
    run = propose(image, "set_file_alternative_text")
    response, address = desk.get(INBOX), url("image", run.pk, 0)
    assert f'src="{address}"' in response.text
    assert "Not in the source" not in response.text
    assert Pillow.open(BytesIO(desk.get(address).content)).size == (1024, 768)
    assert client_of(make_user("outsider", approves=True)).get(address).status_code == 404
    image.file.storage.delete(image.file.name)
    assert desk.get(address).status_code == 404


def test_an_attached_image_has_a_thumbnail(desk, fake, propose):
    make_pages(1)
    choices = {"image": make_image().pk}
    run = propose(ContentElement.objects.get(), "attach_file_to_content_element", choices=choices)
    assert str(Image.objects.get()) in words(desk.get(INBOX))
    assert url("image", run.pk, 0) in desk.get(INBOX).text
    assert desk.get(url("image", run.pk, 0))["Content-Type"] == "image/jpeg"


def test_a_plan_and_then_a_turn_with_two_calls(desk, fake, editor, product, add_action):
    add_action(reads=["title"], writes=["sku"])
    turn = calls(("write_teaser", {"teaser": "Solid oak."}), ("job", {"sku": "OAK"}))
    fake.script(text("Write both."), turn, text("Done."))
    access = Access(fresh(editor), "admin")
    conversation = open_conversation(access, product)
    planner = start_task(access, conversation, "Get it ready.", ["write_teaser", "job"])
    page = words(desk.get(INBOX))
    assert "Task: Get it ready. Plan 11 of 10,000 characters Write both." in page
    send(desk, planner, "approve", **{"text:plan": "Write both, briefly."})
    assert fresh(planner).explanation == "Write both, briefly."
    response = desk.get(INBOX)
    assert buttons(response).count("Approve") == 1
    assert "Solid oak." in words(response)
    assert "OAK" in words(response)
    send(desk, Run.objects.get(status="waiting"), "approve")
    assert (fresh(product).teaser, fresh(product).sku) == ("Solid oak.", "OAK")


def test_own_cards_name_self_approval_or_the_second_approver(desk, approver, make_cards, configure):
    (run,) = make_cards(1, approver)
    configure(second_approver=True)
    response = desk.get(INBOX)
    assert "someone else has to approve it" in words(response)
    assert "Approve" not in buttons(response)
    configure(second_approver=False)
    assert "labelled self-approved" in words(desk.get(INBOX))
    assert "self-approved" in words(send(desk, run, "approve"))


def test_an_approver_who_may_only_view_gets_no_verdict(card):
    response = client_of(make_user("reader", "view", approves=True)).get(INBOX)
    assert "No permission to change" in words(response)
    assert buttons(response) == []


def test_values_that_the_admin_hides_are_left_out(desk, card, product_admin, monkeypatch):
    def get_fields(request, obj=None):
        return ["title"] if request.user.username == "approver" else ["title", "body", "teaser"]

    monkeypatch.setattr(product_admin, "get_fields", get_fields)
    response = desk.get(INBOX)
    assert "left out" in words(response)
    assert "Solid oak" not in response.text
    assert "Approve" not in buttons(response)
    assert "sturdy" not in desk.get(url("source", card.pk)).text


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda run: Product.objects.all().delete(), "record does not exist"),
        (lambda run: ToolSetting.objects.update(enabled=False), "switched off"),
        (
            lambda run: Run.objects.update(action="removed", state={"tools": ["removed"]}),
            "“removed” does not exist",
        ),
        (lambda run: Configuration.objects.all().delete(), "configuration has been deleted"),
        (lambda run: run.requester.delete(), "account is deleted"),
        (lambda run: User.objects.filter(username="editor").update(is_active=False), "inactive"),
        (lambda run: rewrite(run, field="removed"), "no longer exists"),
        (lambda run: rewrite(run, model="shop.removed"), "no longer exists"),
        (lambda run: Run.objects.update(subject_type="shop.removed"), "record does not exist"),
    ],
)
def test_a_card_that_cannot_be_written_says_why_and_closes(superuser, card, spoil, reason):
    client = client_of(superuser)
    spoil(card)
    response = client.get(INBOX)
    assert reason in words(response)
    assert buttons(response) == ["Close"]
    assert client.get(url("source", card.pk)).status_code == 200
    assert reason in words(send(client, card, "deny"))
    assert fresh(card).outcome == "not-available"


def test_every_shown_value_stays_text(desk, card, approver, fake, monkeypatch):
    User.objects.filter(pk=approver.pk).update(username=f"a{XSS}")
    fake.script(call(teaser="Oak."))
    send(desk, card, "ask", comment=XSS)
    run = fresh(card)
    Product.objects.update(title=XSS, body=XSS)
    User.objects.filter(username="editor").update(username=XSS)
    Run.objects.update(note=XSS, requester_name=XSS)
    monkeypatch.setattr(registry, "label", lambda tool: XSS)
    same = XSS * 50
    Product.objects.update(body_de=f"{same} <b> x {XSS}")
    rewrite(
        run,
        field="body_de",
        before=f"{same} <b> x {XSS}",
        after=f"{same} {XSS} www.x.org/'{XSS}",
        original="body",
    )
    responses = [
        desk.get(INBOX),
        desk.get(INBOX, {"action": XSS}),
        desk.get(url("source", run.pk)),
        send(desk, run, "approve", comment=XSS, **{f"text:{TEASER}": XSS, f"text:{XSS}": XSS}),
        send(desk, run, "deny", comment=XSS),
    ]
    for response in responses:
        assert "&lt;img src=x" in response.text
        assert "<img src=x" not in response.text
