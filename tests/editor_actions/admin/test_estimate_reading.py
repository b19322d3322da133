"""How much of the records the confirmation page reads."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from PIL import ImageFile

from agent_runtime.models import LanguageModel, Run
from editor_actions.api import plan_batch
from editor_actions.batches import samples
from editor_site.content.models import ContentElement, Image, Page
from tests.conftest import make_pages, make_products
from tests.support.pages import select, submit, words

pytestmark = pytest.mark.usefixtures("fake")

HTMX = {"HX-Request": "true"}


@pytest.mark.parametrize("closing_reply", [False, True])
@pytest.mark.parametrize("note", ["", "Short.", 'Say "Größe"\n\\ 12 mal 🌳. ' * 30])
def test_a_new_note_reads_no_record_and_its_estimate_holds(
    client, configure, add_action, closing_reply, note
):
    configure(closing_reply=closing_reply, max_output_tokens=16_000)
    add_action(reads=["body"], writes=["body"])
    page = select(client, make_products(3, body="A sturdy oak table. " * 200), "job")
    page = submit(client, page, "update", note="An earlier note.")
    with CaptureQueriesContext(connection) as queries:
        typed = submit(client, page, "update", HTMX, note=note)
    assert not [each for each in queries if "shop_product" in each["sql"]]
    assert typed["HX-Retarget"] == "#ea-estimate"
    shown = typed.context["page"].estimate.input_tokens
    real = submit(client, page, "update", note=note).context["page"].estimate.input_tokens
    assert real <= shown <= real + 30
    submit(client, typed, note=note)
    assert Run.objects.count() == 3


@pytest.mark.parametrize("change", [{"only_empty": None}, {"sizes": "junk"}, {"sizes": None}])
def test_any_other_change_plans_again(client, change):
    page = select(client, make_products(1) + make_products(1, teaser="Mine."))
    updated = submit(client, page, "update", HTMX, **change)
    assert "HX-Retarget" not in updated
    assert ("Start 2 runs" if "only_empty" in change else "Start 1 run") in words(updated)


def test_an_estimate_decodes_no_image(editor, image, monkeypatch):
    LanguageModel.objects.update(sees_images=True)
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    plan = plan_batch(editor, "set_file_alternative_text", Image, [image.pk])
    assert plan.estimate.runs == 1
    assert plan.estimate.input_tokens > 255


def test_records_with_many_related_rows_are_sampled_with_the_largest(client, editor, monkeypatch):
    pages = make_pages(5)
    for page, rows in zip(pages, (8, 8, 30, 8, 8), strict=True):
        ContentElement.objects.bulk_create(
            ContentElement(page=page, text="Roses.") for _ in range(rows)
        )
    monkeypatch.setattr(samples, "ROWS_READ", 10)
    whole = plan_batch(editor, "update_page_metadata", Page, pages).estimate
    shown = select(client, pages, "update_page_metadata")
    plan = shown.context["page"].plan
    assert (len(plan.jobs), whole.is_sampled) == (2, False)
    assert plan.estimate.price_high >= whole.price_high
    assert "from a sample" in words(shown)
    assert "Waiting for approval: 5" in words(submit(client, shown))
