from datetime import timedelta
from uuid import uuid4

import pytest
from django.contrib import admin
from django.urls import reverse
from django.utils import timezone

from agent_runtime.models import Budget, LanguageModel, Run, ToolSetting
from editor_actions.admin import mixin
from editor_actions.api import plan_batch, start_batch
from editor_actions.batches import choices, plans
from editor_actions.batches.starting import start_plan
from editor_actions.models import Batch, Selection
from tests.apps.shop.models import Category, Product
from tests.conftest import make_products, make_user
from tests.fake_provider import text
from tests.support.pages import CATALOGUE, paste, select, start, submit, words

pytestmark = pytest.mark.usefixtures("configuration")


@pytest.fixture
def small_cap(monkeypatch):
    monkeypatch.setattr(plans, "QUEUE_CAP", 20)


def test_the_page_shows_records_skips_junk_and_the_estimate(client, fake):
    good, filled = make_products(2)
    Product.objects.filter(pk=filled.pk).update(teaser="Mine.")
    page = words(paste(client, f"{good.pk};{good.pk}\n{filled.pk}\t{uuid4()} what ever"))
    for expected in (
        f"Records Table 0 #{good.pk}",
        "Named twice: 1",
        "Already filled: 1 Table 1",
        "Not available: 1",
        "2 entries are not ids. what ever",
        "at least 1",
        "Input tokens (rough)",
        "500 per answer",
        "USD to 0.0",
    ):
        assert expected in page
    assert "not connected to a language model" not in page
    assert not fake.requests


def test_the_page_says_why_there_is_no_price_range(client, fake, configure, product):
    configure(max_output_tokens=0)
    page = words(select(client, [product]))
    assert "no ceiling" in page
    assert "With no output ceiling there is no highest price" in page
    LanguageModel.objects.update(output_price=None)
    assert "needs both an input and an output price" in words(select(client, [product]))
    configure(model=None)
    assert "names no language model" in words(select(client, [product]))


def test_offline_is_named_for_what_it_is(client, product):
    page = words(select(client, [product]))
    assert "not connected to a language model" in page
    assert "AGENT_PROVIDERS" in page


def test_budget_cover_and_past_cost_stand_beside_the_estimate(client, fake):
    first, *others = make_products(6)
    assert "Past cost" not in words(select(client, others))
    start(client, [first])
    Budget.objects.create(daily_requests=4)
    page = words(select(client, others))
    assert "sure to cover 1 of 5 records. It covers 3 if no answer needs a corrective retry" in page
    assert "Past cost per record 0.00018" in page


def test_a_cut_is_reported(client, small_cap, product, monkeypatch):
    page = paste(client, f"{product.pk} " * 99 + "last unread")
    assert "cut after 100 entries" in words(page)
    for shown in (page, submit(client, page)):
        assert "The last entry that was read is “last”" in words(shown)
        assert "1 entry is not an id. last" in words(shown)
    monkeypatch.setattr(mixin, "SELECTION_LIMIT", 2)
    assert "cut after 2 entries" in words(select(client, make_products(3), everything=True))


def test_the_page_says_that_other_columns_were_not_read(client, product):
    page = words(paste(client, f"{product.pk}\tTable 0\t{uuid4()}"))
    assert "Start 1 run" in page
    assert "Only its column 1 was read" in page


def test_a_double_submit_starts_nothing_twice(client, fake, product):
    fake.script(text("No."))
    page = select(client, [product])
    assert submit(client, page).redirect_chain == submit(client, page).redirect_chain
    assert (Run.objects.count(), len(fake.requests)) == (1, 1)
    assert Batch.objects.get().origin == "http://testserver/"


def test_a_dearer_plan_is_shown_before_it_starts(client, fake, product):
    held = submit(client, select(client, [product]), note="Mention the oak.")
    assert "the estimate has changed" in words(held)
    assert not Batch.objects.exists()
    submit(client, held)
    assert Run.objects.get().note == "Mention the oak."


def test_more_tokens_are_shown_first_where_the_price_is_unknown(client, fake, product):
    LanguageModel.objects.update(input_price=None)
    held = submit(client, select(client, [product]), note="Mention the oak.")
    assert "the estimate has changed" in words(held)


def test_more_records_are_shown_before_they_start(client):
    records = make_products(1) + make_products(1, teaser="Mine.")
    held = submit(client, select(client, records), only_empty=None)
    assert "Start 2 runs" in words(held)
    assert not Batch.objects.exists()


def test_the_start_plans_again(client):
    products = make_products(3)
    page = select(client, products)
    ToolSetting.objects.update(enabled=False)
    assert "switched off" in words(submit(client, page))
    ToolSetting.objects.update(enabled=True)
    products[0].delete()
    submit(client, page)
    assert Run.objects.count() == 2


def test_a_race_for_a_record_pulls_in_no_other(editor):
    products = make_products(21)
    plan = plan_batch(editor, "write_teaser", Product, products)
    start_batch(editor, "write_teaser", Product, products[:1])
    batch = start_plan(plan, uuid4())
    assert batch.runs.count() == 19
    assert batch.skipped_counts == {"open-proposal": 1, "over-cap": 1}


def test_an_overlong_note_is_a_form_error(client, product):
    page = submit(client, select(client, [product]), note="x" * 1001)
    assert "up to 1000 characters" in words(page)
    assert "x" * 1001 in page.text
    assert not Batch.objects.exists()


def test_continuing_works_through_a_long_selection(client, small_cap):
    make_products(30, teaser="Mine.")
    products = make_products(50)
    page = select(client, products[:1], everything=True)
    page = submit(client, page, "update", note="Same note.")
    while True:
        page = submit(client, page)
        if not (next_url := page.context.get("next_url")):
            break
        page = client.get(next_url)
    runs = Run.objects.values_list("subject_id", "note")
    assert sorted(runs) == sorted((str(each.pk), "Same note.") for each in products)


def test_a_repeat_in_a_later_portion_gets_no_second_run(client, fake, small_cap):
    fake.answer = lambda body: text("No.")
    keys = [str(each.pk) for each in make_products(21)]
    page = submit(client, paste(client, " ".join([*keys, keys[0]])))
    assert "Continue with the rest" in words(page)
    assert "Named twice: 1" in words(submit(client, client.get(page.context["next_url"])))
    assert Run.objects.count() == 21


def test_a_selection_is_its_owners_and_old_ones_are_pruned(client, product):
    url = select(client, [product]).wsgi_request.get_full_path()
    client.force_login(make_user("other", "view", "change"))
    assert "does not exist or has expired" in words(client.get(url, follow=True))
    Selection.objects.update(created_at=timezone.now() - timedelta(days=8))
    select(client, [product])
    assert Selection.objects.get().user.username == "other"


def test_a_required_choice_is_asked_before_the_estimate(client, fake, with_choice, product):
    Category.objects.create(code="oak", name="Oak")
    page = select(client, [product], "job")
    assert "Complete the form to see the estimate" in words(page)
    assert "required" not in words(page)
    assert "This field is required" in words(submit(client, page))
    chosen = {"choice-category": "oak"}
    page = submit(client, page, **chosen)
    assert not Batch.objects.exists()
    submit(client, page, **chosen)
    assert Run.objects.get().state["choices"] == {"category": "oak"}


def test_a_long_list_of_choices_is_searched(client, with_choice, product, monkeypatch):
    monkeypatch.setattr(admin.site.get_model_admin(Category), "search_fields", ["name"])
    Category.objects.bulk_create(Category(code=f"c{n:04}", name=f"Kind {n}") for n in range(2000))
    page = select(client, [product], "job")
    assert page.text.count('<option value="c') == choices.MAX_OPTIONS
    for search in ("kind 1999", "c1999"):
        found = submit(client, page, "update", **{"find-category": search})
        assert found.text.count('<option value="c1999"') == 1
    chosen = submit(client, page, "update", **{"choice-category": "c1500"})
    assert '<option value="c1500" selected>' in chosen.text


def test_only_visible_records_can_be_chosen(client, with_choice, product, monkeypatch):
    Category.objects.create(code="hidden", name="Secret")
    monkeypatch.setattr(
        admin.site.get_model_admin(Category),
        "has_view_or_change_permission",
        lambda request, obj=None: obj is None,
    )
    page = submit(client, select(client, [product], "job"), **{"choice-category": "hidden"})
    assert "Select a valid choice" in words(page)
    assert "Secret" not in page.text


def test_a_queued_batch_is_sampled_and_its_lists_stay_short(client, fake, no_workers):
    Product.objects.bulk_create(
        Product(title=f"Table {n}", teaser="Mine." * (n % 2)) for n in range(600)
    )
    page = select(client, Product.objects.all()[:1], everything=True)
    for expected in ("from a sample", "and 280 more", "Already filled: 300", "and 200 more"):
        assert expected in words(page)
    assert "Already filled: 300" in words(submit(client, page))
    assert len(Batch.objects.get().skipped) == 100
    assert Run.objects.filter(status="queued").count() == 300


@pytest.mark.parametrize("junk", ["", "\x00", "9" * 5000, "-1", "NaN", "auth.user", "<b>"])
def test_junk_is_answered_with_a_page(client, with_choice, product, junk):
    page = select(client, [product], "job")
    confirm = reverse("admin:editor_actions_action_confirm")
    valid = {"action": "job", "model": "shop.product", "id": product.pk, "ids": product.pk}
    for name in ("selection", "offset", "like", *valid):
        assert client.get(confirm, valid | {name: junk}, follow=True).status_code == 200
        assert client.post(reverse(CATALOGUE), valid | {name: junk}, follow=True).status_code == 200
    for name in ("batch_id", "note", "choice-category", "find-category"):
        assert submit(client, page, **{name: junk}).status_code == 200
    page = select(client, [product])
    for name in ("batch_id", "seen-runs", "seen-price"):
        assert submit(client, page, **{name: junk}).status_code == 200
