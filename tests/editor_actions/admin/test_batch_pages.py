import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from agent_runtime.models import Budget, Event, LanguageModel, Pace, Run
from agent_runtime.runners import Caller
from editor_actions.models import Batch, CustomAction
from tests.apps.shop.models import Product
from tests.conftest import enable, make_pages, make_products, make_user
from tests.fake_provider import call, error, text
from tests.support.pages import CATALOGUE, grant, select, start, submit, url_of, words

pytestmark = pytest.mark.usefixtures("fake")


def batch_url(page="change"):
    return url_of(Batch, page, Batch.objects.latest("created_at").pk)


def retry(client, which):
    return client.post(batch_url("retry"), {"which": which}, follow=True)


def serve(count, minutes):
    """As if the first runs had been answered, that long after the start."""
    Run.objects.filter(position__lt=count).update(
        status="completed", termination_reason="denied", rounds=1, seconds=minutes * 60
    )
    Run.objects.update(created_at=timezone.now() - timedelta(minutes=minutes))
    Batch.objects.update(created_at=timezone.now() - timedelta(minutes=minutes))


def test_each_record_has_its_outcome_and_explanation(client, fake):
    fake.answer = lambda body: text("<b>Too short.</b>") if "Table 1" in str(body) else call()
    page = start(client, make_products(3))
    assert "Waiting for approval: 2 Nothing proposed: 1" in words(page)
    assert "Table 1 Nothing proposed <b>Too short.</b>" in words(page)
    assert "Spent so far 0.00054" in words(page)
    assert "hx-trigger" not in page.text
    filtered = words(client.get(batch_url(), {"outcome": "nothing-proposed"}))
    assert "Table 1" in filtered
    assert "Table 0" not in filtered


def test_an_unknown_cost_is_not_zero(client, product):
    LanguageModel.objects.update(input_price=None)
    assert "Spent so far unknown" in words(start(client, [product]))


def test_one_provider_error_is_reported_once(client, fake):
    fake.answer = lambda body: error(401, "Bad key.")
    page = words(start(client, make_products(5)))
    assert page.count(Run.objects.filter(status="failed").first().explanation) == 1
    assert "For 5 records" in page


def test_with_several_errors_each_row_has_its_own(client, fake):
    fake.answer = lambda body: error(400, "Low." if re.search("Table [01]", str(body)) else "High.")
    products = make_products(4)
    page = words(start(client, products))
    for product in products:
        run = Run.objects.get(subject_id=product.pk)
        assert f"#{product.pk} {product} Failed {run.explanation}" in page
    assert page.count("For 2 records") == 2


def test_a_run_that_is_being_retried_shows_its_error_and_no_time(client, no_workers):
    start(client, make_products(21))
    Run.objects.exclude(position=0).update(status="completed", termination_reason="denied")
    Run.objects.filter(position=0).update(failed_attempts=2)
    for problem in ("Busy.", "Overloaded."):
        Run.objects.get(position=0).events.create(
            kind=Event.Kind.RETRY, details={"problem": problem}
        )
    page = words(client.get(batch_url()))
    assert "Time left unknown" in page
    assert "1 record is being retried. Overloaded." in page
    assert "Being retried Overloaded." in page


def test_a_card_that_is_being_reworked_is_done_and_not_cancelled(client, product):
    start(client, [product])
    Run.objects.update(status="queued", not_before=timezone.now() + timedelta(minutes=1))
    page = words(client.post(batch_url("cancel"), follow=True))
    assert "Table 0 Being reworked" in page
    assert "1 of 1" in page
    assert "Cancel the rest" not in page


def test_the_page_shows_the_choices(client, with_choice, product):
    oak = Product.category.field.related_model.objects.create(code="q", name="Oak")
    page = start(client, [product], "job", **{"choice-category": "q"})
    assert "Category: Oak Only empty fields: Yes" in words(page)
    oak.delete()
    assert "Category: The record does not exist" in words(client.get(batch_url()))
    page = start(client, make_pages(1), "create_translation_draft", **{"choice-language": "de"})
    assert re.search("Language: German Replace.*: No", words(page))


def test_a_batch_keeps_its_actions_label(client, product):
    action = CustomAction.objects.create(
        label="Own job", subject_type="shop.product", reads=["body"], writes=["teaser"]
    )
    enable(action.wire_name)
    start(client, [product], action.wire_name)
    action.delete()
    for url in (batch_url(), url_of(Batch, "changelist")):
        assert "Own job" in words(client.get(url))


def test_breadcrumbs_lead_where_the_user_may_go(client, product):
    pages = [select(client, [product]), start(client, [product])]
    pages += [client.get(url) for url in (reverse(CATALOGUE), url_of(Batch, "changelist"))]
    crumbs = "".join(re.search('ea-breadcrumbs">(.*?)</div>', p.text, re.S)[1] for p in pages)
    links = set(re.findall('href="([^"]+)"', crumbs))
    assert {client.get(link).status_code for link in links} == {200}


def test_retry_takes_only_the_failed_with_the_same_note(client, fake):
    products = make_products(3)
    fake.answer = lambda body: error(400) if "Table 1" in str(body) else text("No.")
    assert "Retry 1 failed record" in words(start(client, products, note="Be brief."))
    page = retry(client, "failed")
    assert Batch.objects.count() == 1
    run = submit(client, page).context["batch"].runs.get()
    assert (run.subject_id, run.note) == (str(products[1].pk), "Be brief.")


def test_retry_keeps_the_choices(client, fake, with_choice, product):
    Product.category.field.related_model.objects.create(code="oak", name="Oak")
    fake.script(error(400))
    start(client, [product], "job", **{"choice-category": "oak"})
    page = retry(client, "failed")
    assert '<option value="oak" selected>' in page.text
    assert page.context["page"].plan.choices == {"category": "oak"}


def test_a_budget_stop_names_the_records_that_never_started(client):
    Budget.objects.create(daily_requests=2)
    assert "The budget stopped this batch" in words(start(client, make_products(5)))
    never = client.get(batch_url(), {"outcome": "never-started"})
    assert words(never).count("Table ") == 2
    assert len(retry(client, "left-out").context["page"].plan.records) == 3


def test_a_budget_stop_on_the_last_record_is_reported(client):
    Budget.objects.create(daily_requests=1)
    page = words(start(client, make_products(2)))
    assert "The budget stopped this batch" in page
    assert "Never started" not in page


def test_a_killed_synchronous_batch_shows_as_interrupted(client, product, propose):
    propose(product)
    Run.objects.update(status="running", lease_ends_at=timezone.now() - timedelta(seconds=1))
    page = words(client.get(batch_url()))
    assert "Interrupted: 1" in page
    assert "Retry 1 failed record" in page


def test_a_queued_batch_polls_until_it_is_done(client, no_workers):
    first = re.search(r'hx-trigger="every (\d+)ms"', start(client, make_products(60)).text)
    assert int(first[1]) < 1000
    serve(20, minutes=5)
    fragment = client.get(batch_url(), headers={"HX-Request": "true"})
    assert "20 of 60 Time left about 10 minutes" in words(fragment)
    assert 'hx-trigger="every 2000ms"' in fragment.text
    assert "<html" not in fragment.text
    assert "HX-Request" in fragment["Vary"]
    assert len(client.get(batch_url(), {"page": 2}).context["progress"].rows) == 10
    page = client.post(batch_url("cancel"), follow=True)
    assert "Cancelled: 40" in words(page)
    assert "hx-trigger" not in page.text


def test_the_page_wakes_the_runner(client, no_workers, settings):
    start(client, make_products(2))
    settings.AGENT_RUNNER = "agent_runtime.runners.Caller"
    assert "Waiting for approval: 2" in words(client.get(batch_url()))


def test_a_runner_that_cannot_be_woken_breaks_no_page(client, product, monkeypatch):
    monkeypatch.setattr(Caller, "wake", lambda self, provider: 1 / 0)
    assert "Queued: 1" in words(start(client, [product]))


def test_the_time_left_allows_for_the_runs_that_go_first(client, no_workers):
    url = start(client, make_products(30)).wsgi_request.path
    serve(20, minutes=20)
    assert "about 10 minutes" in words(client.get(url))
    start(client, make_products(50))
    assert "about 40 minutes" in words(client.get(url))


def test_the_time_left_leaves_out_a_night_without_a_runner(client, no_workers):
    start(client, make_products(30))
    serve(20, minutes=600)
    Run.objects.update(seconds=2)
    assert "Time left about 30 seconds" in words(client.get(batch_url()))


@pytest.mark.parametrize(("served", "sent"), [(0, 0), (1, 20), (20, 30)])
def test_no_time_is_guessed_from_answers_on_their_way(client, no_workers, served, sent):
    start(client, make_products(30))
    serve(served, minutes=1)
    Run.objects.filter(position__range=(served, sent)).update(status="running")
    assert "Time left unknown" in words(client.get(batch_url()))


@pytest.mark.parametrize(("interval", "time"), [(30, "about 7 minutes"), (0, "unknown")])
def test_a_rate_limit_is_named_and_bounds_the_time_left(client, no_workers, interval, time):
    assert "rate limit" not in words(start(client, make_products(30)))
    serve(20, minutes=1)
    until = timezone.now() + timedelta(minutes=2)
    pause = {"next_send_at": until, "paused_until": until, "resumed_interval": interval}
    Pace.objects.create(provider="default", slots=1, **pause)
    page = words(client.get(batch_url()))
    assert "Waiting for the provider's rate limit" in page
    assert f"Time left {time}" in page


def test_a_deleted_record_keeps_its_row(client, product):
    start(client, [product])
    product.delete()
    assert "does not exist or is not available. No longer available" in words(
        client.get(batch_url())
    )


def test_others_need_the_permission_and_see_only_their_records(client, hide_secrets):
    secret = Product.objects.create(title="Secret plan")
    start(client, [Product.objects.create(title="Secret only")], note="Hush.")
    hidden_url = batch_url()
    start(client, [secret, *make_products(1), *make_products(1, teaser="Mine.")])
    other = make_user("other", "view", "change")
    client.force_login(other)
    assert client.get(batch_url()).status_code == 404
    assert "not started a batch yet" in words(client.get(url_of(Batch, "changelist")))

    grant(other, "view_batch")
    assert "Secret plan" in words(client.get(batch_url()))
    hide_secrets()
    page = words(client.get(batch_url()))
    assert "1 of 1" in page
    assert not any(word in page for word in ("Secret", "Skipped", "Withdraw"))
    assert client.get(hidden_url).status_code == 404
    listed = words(client.get(url_of(Batch, "changelist")))
    assert (listed.count("Write teaser"), listed.count("Waiting for approval: 1")) == (1, 1)
    assert client.post(batch_url("cancel")).status_code == 403
    assert retry(client, "failed").status_code == 403


def test_the_number_of_queries_is_constant(client):
    counts = []
    for size in (1, 10):
        start(client, make_products(size) + make_products(size, teaser="Mine."))
        with CaptureQueriesContext(connection) as queries:
            client.get(url_of(Batch, "changelist"))
            client.get(url_of(Batch, "change", Batch.objects.latest("created_at").pk))
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_junk_and_get_change_nothing(client, product):
    start(client, [product])
    for junk in ("\x00", "9" * 5000, "-1"):
        for url in (batch_url(), url_of(Batch, "changelist")):
            assert client.get(url, {"page": junk, "outcome": junk}).status_code == 200
        assert retry(client, junk).status_code == 404
    assert client.get(batch_url("cancel")).status_code == 405
    assert client.get(batch_url("retry")).status_code == 405
