"""Answers and records at the edges."""

from io import BytesIO

import pytest
from django.core.files.base import ContentFile
from django.core.management import CommandError, call_command
from django.db import connection
from PIL import Image

from agent_runtime import api
from agent_runtime.jobs import opening
from approvals.api import Refused, approve
from editor_actions.api import plan_batch
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_products
from tests.fake_provider import call, calls, text


@pytest.fixture
def photographed(add_action, product):
    pixels = BytesIO()
    Image.new("RGB", (8, 8)).save(pixels, "PNG")
    product.photo.save("table.png", ContentFile(pixels.getvalue()))
    add_action(reads=["photo"], writes=["teaser"])
    return product


def test_too_many_images(fake, photographed, editor, monkeypatch):
    monkeypatch.setattr(opening, "MAX_IMAGES", 0)
    assert "more than" in plan_batch(editor, "job", Product, [photographed.pk]).skipped[0].reason


def test_a_retry_has_the_image_again(fake, photographed, propose):
    fake.script(call(teaser="x" * 81), call(teaser="Oak."))
    run = propose(photographed, "job")
    assert ["data:image" in str(body) for body in fake.requests] == [True, True]
    assert "base64" not in str(run.transcript)


def test_an_empty_answer(fake, propose, product):
    fake.script(text(""))
    assert propose(product).explanation == "The model gave no answer."


@pytest.mark.parametrize(("count", "problem"), [(2, "Two calls set teaser"), (21, "at most 20")])
def test_a_turn_that_asks_too_much(fake, editor, product, count, problem):
    turn = calls(*(call(teaser=f"Oak {number}.") for number in range(count)))
    fake.script(turn, turn)
    assert problem in api.run(editor, "Go.", tools=["write_teaser"], subject=product).error


@pytest.mark.parametrize("plan", ["x" * 10_001, "1.\x00", " "])
def test_an_edited_plan_must_be_text_of_a_fair_length(fake, editor, approver, product, plan):
    fake.script(text("1. Write."))
    run = api.start_task(editor, product, "Go.", ["write_teaser"])
    with pytest.raises(Refused, match="1 to 10000"):
        approve(approver, run.pk, run.digest, edits={"plan": plan})


def test_an_edit_back_to_the_current_text(fake, propose, approver):
    (product,) = make_products(1, teaser="Mine.")
    run = propose(product, only_empty=False)
    with pytest.raises(Refused, match="Deny instead"):
        approve(approver, run.pk, run.digest, edits={"teaser": "Mine."})


def test_a_save_that_leaves_no_record_is_no_write(card, approver, product, monkeypatch):
    monkeypatch.setattr(Product, "save", lambda self: Product.objects.all().delete())
    with pytest.raises(Refused, match="refused to save this, and nothing was written"):
        approve(approver, card.run_id, card.digest)
    assert (fresh(card).status, fresh(product).teaser) == ("waiting", "")


def test_words_in_place_of_a_corrected_call(fake, propose, product):
    fake.script(call(teaser="x" * 81), text("Done."))
    assert "at most 80" in propose(product).error


def test_a_card_stays_marked_as_offline(configuration, propose, product, client, approver, request):
    propose(product)
    request.getfixturevalue("fake")
    client.force_login(approver)
    assert "Made by the Offline provider" in client.get("/admin/approvals/proposal/").text


def test_configure_agent_before_migrate(db, monkeypatch):
    monkeypatch.setattr(connection.introspection, "table_names", list)
    with pytest.raises(CommandError, match="migrate"):
        call_command("configure_agent")
