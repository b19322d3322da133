from decimal import Decimal
from uuid import uuid4

import pytest
from django.core.exceptions import ValidationError
from django.db import transaction

from agent_runtime.api import enqueue
from agent_runtime.hosts.access import Access
from agent_runtime.models import Budget, Meter, Run
from approvals.api import approve, pending
from editor_actions.api import NotOffered, plan_batch, start_batch
from editor_actions.batches.ids import parse_ids
from editor_site.content.models import ContentElement, Page
from tests.apps.shop.models import Category, Product, SaleProduct
from tests.conftest import fresh, make_pages, make_products, make_user
from tests.fake_provider import call, error, text


def keys(records):
    return [record.pk for record in records]


def kinds(plan):
    return [each.kind for each in plan.skipped]


def test_each_record_gets_its_own_run_and_the_requests_overlap(fake, editor, approver):
    fake.latency = 0.3
    batch = start_batch(editor, "write_teaser", Product, keys(make_products(20)))
    assert [run.outcome for run in batch.runs] == ["waiting"] * 20
    assert len({proposal.digest for proposal in pending(approver)}) == 20
    assert fake.peak > 1


def test_offline_proposes_from_the_visible_text(configuration, editor, approver):
    (page,) = make_pages(1)
    ContentElement.objects.create(page=page, position=0, text="<p>Secret plans.</p>", hidden=True)
    start_batch(editor, "update_page_metadata", Page, [page.pk])
    (proposal,) = pending(approver)
    approve(approver, proposal.run_id, proposal.digest)
    assert "glasshouse opens every day" in fresh(page).description
    assert "Secret" not in fresh(page).description


def test_every_skipped_entry_has_a_reason(fake, editor, propose):
    good, busy, filled = make_products(3)
    propose(busy)
    Product.objects.filter(pk=filled.pk).update(teaser="Mine.")
    ids = f"{good.pk}, {str(good.pk).upper()};{uuid4()}\t{busy.pk}\n\n{filled.pk} what"
    plan = plan_batch(editor, "write_teaser", Product, ids)
    assert (plan.records, plan.junk) == ([good], 1)
    assert kinds(plan) == ["duplicate", "not-available", "open-proposal", "filled"]
    assert all(each.reason for each in plan.skipped)


def test_pasted_text_is_read_as_on_the_page(configuration, editor):
    pages = make_pages(4)
    plan = plan_batch(editor, "update_page_metadata", Page, str(keys(pages)))
    assert (plan.records, plan.junk, plan.cut) == (pages, 0, False)


def test_a_text_key_keeps_punctuation_that_belongs_to_it(editor):
    Category.objects.create(code="inc.", name="Incorporated")
    parsed = parse_ids("inc. oak.", Category, 9, Access(editor, "admin"))
    assert parsed.keys == ["inc.", "oak"]


def test_the_cap_and_the_input_ceiling(configuration, editor):
    pages = make_pages(22)
    Page.objects.filter(pk=pages[0].pk).update(seo_title="a", description="b")
    plan = plan_batch(editor, "update_page_metadata", Page, keys(pages))
    assert (len(plan.records), plan.consumed) == (20, 21)
    assert kinds(plan) == ["filled", "over-cap"]
    plan = plan_batch(editor, "update_page_metadata", Page, "1 " * 101)
    assert (len(plan.keys), plan.cut) == (100, True)


def test_only_empty_leaves_a_filled_field_alone(fake, editor):
    (page,) = make_pages(1)
    Page.objects.update(seo_title="Mine")
    fake.script(call(seo_title="Theirs", description="New."))
    run = start_batch(editor, "update_page_metadata", Page, [page.pk]).runs.get()
    assert [change.field for change in run.changes] == ["description"]
    assert "seo_title" not in str(fake.requests[0]["tools"])


def test_only_empty_is_off_for_a_rewrite(configuration, add_action, editor, product):
    add_action(reads=["body"], writes=["body"])
    assert plan_batch(editor, "job", Product, [product.pk]).records == [product]
    assert kinds(plan_batch(editor, "job", Product, [product.pk], only_empty=True)) == ["filled"]


def test_a_double_submit_starts_nothing_twice(fake, editor, product):
    fake.script(text("No."))
    token = uuid4()
    first, second = (
        start_batch(editor, "write_teaser", Product, [product.pk], batch_id=token) for _ in range(2)
    )
    assert (first, Run.objects.count(), len(fake.requests)) == (second, 1, 1)


def test_a_proxy_is_the_same_record(fake, editor, product, propose):
    assert propose(SaleProduct.objects.get()).outcome == "waiting"
    assert kinds(plan_batch(editor, "write_teaser", Product, [product.pk])) == ["open-proposal"]


def test_an_overlong_note_is_an_error(configuration, editor, product):
    with pytest.raises(ValidationError, match="1000"):
        start_batch(editor, "write_teaser", Product, [product.pk], note="x" * 1001)


def test_what_is_not_offered_cannot_start(configuration, editor, product):
    for user, action, model in [
        (make_user("reader", "view"), "write_teaser", Product),
        (editor, "no_such_action", Product),
        (editor, "write_teaser", Page),
    ]:
        with pytest.raises(NotOffered):
            start_batch(user, action, model, [product.pk])


def test_record_rights_come_from_the_admin(configuration, editor, product_admin, monkeypatch):
    mine, hidden, locked, frozen = make_products(4)
    monkeypatch.setattr(
        product_admin, "get_queryset", lambda r: Product.objects.exclude(pk=hidden.pk)
    )
    monkeypatch.setattr(product_admin, "has_change_permission", lambda r, obj=None: obj != locked)
    monkeypatch.setattr(
        product_admin, "get_readonly_fields", lambda r, obj=None: ["teaser"] * (obj == frozen)
    )
    plan = plan_batch(
        editor, "write_teaser", Product, [*keys([mine, hidden, locked, frozen]), uuid4()]
    )
    assert (plan.records, kinds(plan)) == ([mine], ["not-available"] * 4)
    forbidden, missing = plan.skipped[0], plan.skipped[3]
    assert (forbidden.reason, forbidden.record) == (missing.reason, None)


def test_a_field_that_the_form_disables_is_read_only(
    configuration, editor, product, product_admin, monkeypatch
):
    get_form = product_admin.get_form

    def disabling(*args, **options):
        form = get_form(*args, **options)
        form.base_fields["teaser"].disabled = True
        return form

    monkeypatch.setattr(product_admin, "get_form", disabling)
    assert kinds(plan_batch(editor, "write_teaser", Product, [product.pk])) == ["not-available"]


@pytest.mark.parametrize(("count", "never_started"), [(20, 8), (12, 0)])
def test_room_for_eleven_gives_eleven_proposals(fake, editor, count, never_started):
    Budget.objects.create(daily_requests=11)
    products = make_products(count)
    cover = plan_batch(editor, "write_teaser", Product, keys(products)).estimate.cover
    assert (cover.sure, cover.without_retries) == (5, 11)
    batch = start_batch(editor, "write_teaser", Product, keys(products))
    assert [run.outcome for run in batch.runs] == ["waiting"] * 11 + ["budget-exhausted"]
    refused = batch.runs.last()
    assert (refused.status, refused.error) == ("completed", "")
    assert (batch.never_started.count(), len(fake.requests)) == (never_started, 11)


@pytest.fixture
def cover(fake, editor, no_workers):
    """What the budget covers of four more records, on a site whose workers take nothing."""
    products = make_products(4)
    return lambda: plan_batch(editor, "write_teaser", Product, products).estimate.cover


@pytest.mark.parametrize("limit", [{"daily_requests": 5}, {"daily_tokens": 6000}])
def test_what_is_sure_survives_a_corrective_retry_of_each_record(fake, editor, limit):
    Budget.objects.create(**limit)
    products = make_products(4)
    sure = plan_batch(editor, "write_teaser", Product, products).estimate.covered
    fake.answer = lambda body: call(
        teaser="Oak." if len(body["messages"]) > 2 else "x" * 81, usage=(200, 499)
    )
    assert sure == 2
    assert start_batch(editor, "write_teaser", Product, products).counts()["waiting"] >= sure


@pytest.mark.parametrize(
    ("is_shared", "is_own", "expected"),
    [(False, True, (1, 4, 21)), (True, False, (1, 4, 21)), (False, False, (4, 4, 0))],
)
def test_queued_runs_count_against_the_budgets_they_draw_on(
    cover, editor, approver, configuration, is_shared, is_own, expected
):
    Budget.objects.create(daily_requests=44, configuration=configuration if is_shared else None)
    start_batch(editor if is_own else approver, "write_teaser", Product, make_products(21))
    found = cover()
    assert (found.sure, found.without_retries, found.runs_ahead) == expected


def test_queued_runs_count_with_their_own_size(cover, editor):
    Budget.objects.create(daily_tokens=80_000)
    start_batch(editor, "write_teaser", Product, make_products(21, body="Long words. " * 2000))
    assert cover().without_retries == 0


def test_an_open_ended_run_counts_with_its_limits(cover, editor):
    Budget.objects.create(daily_requests=28)
    enqueue(editor, "Think.")
    assert cover().sure == 2


def test_a_request_waits_for_reservations_that_turn_out_smaller(fake, editor):
    # Each reserves about 800 tokens and spends 120.
    Budget.objects.create(daily_tokens=1500)
    batch = start_batch(editor, "write_teaser", Product, keys(make_products(4)))
    assert ([run.outcome for run in batch.runs], fake.peak) == (["waiting"] * 4, 1)
    assert Meter.objects.get().tokens == 480


def test_no_other_outcome_stops_a_batch(fake, editor, configure, settings):
    settings.AGENT_PROVIDERS = {
        "default": {**settings.AGENT_PROVIDERS["default"], "CONCURRENCY": 1}
    }
    configure(blocked_terms="cheap")
    fake.script(text("Too little to go on."), call(teaser="Cheap."), error(400), call())
    batch = start_batch(editor, "write_teaser", Product, keys(make_products(4)))
    assert [run.outcome for run in batch.runs] == [
        "nothing-proposed",
        "blocked",
        "failed",
        "waiting",
    ]
    assert batch.runs[0].explanation == "Too little to go on."
    assert (batch.counts().total(), fake.peak) == (4, 1)


def test_a_bad_key_is_not_tried_on_every_record(fake, editor, settings):
    settings.AGENT_PROVIDERS = {
        "default": {**settings.AGENT_PROVIDERS["default"], "CONCURRENCY": 1}
    }
    fake.script(error(401))
    batch = start_batch(editor, "write_teaser", Product, keys(make_products(5)))
    assert (batch.runs.get().outcome, batch.never_started.count()) == ("failed", 4)


@pytest.mark.django_db(transaction=True)
def test_inside_a_transaction_nothing_is_sent_before_the_commit(fake, editor, product):
    with transaction.atomic():
        batch = start_batch(editor, "write_teaser", Product, [product.pk])
        assert fake.requests == []
    assert batch.runs.get().outcome == "waiting"


def test_the_estimate_counts_each_request_with_the_style_guide(fake, editor, configure):
    ids = keys([*make_products(1), *make_products(1, body="Long words. " * 300)])
    short, long = (plan_batch(editor, "write_teaser", Product, [pk]).estimate for pk in ids)
    both = plan_batch(editor, "write_teaser", Product, ids).estimate
    assert both.input_tokens == short.input_tokens + long.input_tokens
    assert (both.runs, both.requests, both.is_rough, both.covered) == (2, 2, True, None)
    assert both.price_low == Decimal(both.input_tokens) / 1_000_000
    configure(style_guide="Be brief. " * 100, closing_reply=True)
    more = plan_batch(editor, "write_teaser", Product, ids).estimate
    assert more.requests == 4
    assert more.input_tokens > 2 * both.input_tokens + 4 * 200


def test_the_high_price_covers_a_retry_and_closing_reply_at_the_ceiling(
    fake, editor, approver, configure, product
):
    configure(closing_reply=True)
    estimate = plan_batch(editor, "write_teaser", Product, [product.pk]).estimate
    first = estimate.input_tokens // 2
    fake.script(
        call(teaser="x" * 81, usage=(first, 499)),
        call(teaser="Oak.", usage=(first + 550, 499)),
        text("Done.", usage=(first + 1100, 499)),
    )
    run = start_batch(editor, "write_teaser", Product, [product.pk]).runs.get()
    approve(approver, run.pk, run.digest)
    assert fresh(run).requests == 3
    assert estimate.price_high / 2 < fresh(run).cost <= estimate.price_high


@pytest.mark.parametrize("cause", ["no language model", "both an input", "no output ceiling"])
def test_an_unknown_price_is_not_zero(fake, editor, configuration, configure, product, cause):
    if cause == "no language model":
        configure(model=None)
    elif cause == "both an input":
        type(configuration.model).objects.update(output_price=None)
    else:
        configure(max_output_tokens=0)
    estimate = plan_batch(editor, "write_teaser", Product, [product.pk]).estimate
    assert (estimate.price_low, estimate.price_high) == (None, None)
    assert cause in estimate.why_no_price
