"""Each record is picked up once, whatever tab or button it is started from."""

from uuid import uuid4

import pytest

from agent_runtime.models import Run
from approvals.api import approve, pending
from editor_actions.admin import actions
from editor_actions.batches.starting import start_plan
from editor_actions.models import Batch
from tests.conftest import make_products
from tests.fake_provider import error, text
from tests.support.pages import select, start, submit, url_of, words

pytestmark = pytest.mark.usefixtures("fake")


def page_of(client, batch):
    return words(client.get(url_of(Batch, "change", batch.pk)))


def restart(client, batch, which="failed"):
    return client.post(url_of(Batch, "retry", batch.pk), {"which": which}, follow=True)


def unfinished(client):
    return words(client.get(url_of(Batch, "changelist"))).count("Unfinished")


@pytest.fixture
def failed(client, fake, product):
    """A batch whose record failed. An approval would not keep the record from running again."""
    fake.script(error(400))
    return start(client, [product], only_empty=None).context["batch"]


def test_a_retry_works_once(client, fake, approver, failed):
    first_tab, second_tab = restart(client, failed), restart(client, failed)
    assert unfinished(client) == 1
    later = submit(client, first_tab).context["batch"]
    (card,) = pending(approver)
    approve(approver, card.run_id, card.digest)

    assert "Already started again: 1" in words(submit(client, second_tab))
    assert "started already" in words(restart(client, failed))
    assert "started already" in words(client.get(first_tab.wsgi_request.get_full_path()))
    assert (Run.objects.count(), unfinished(client)) == (2, 0)
    assert "Retry" not in page_of(client, failed)
    assert "Started again" in page_of(client, failed)
    assert "Batch 1 of 2 from this selection Next batch" in page_of(client, failed)
    assert "Batch 2 of 2 from this selection Previous batch" in page_of(client, later)


def test_a_record_that_was_selected_anew_is_not_retried(client, product, failed):
    start(client, [product])
    assert "Retry" not in page_of(client, failed)


def test_two_racing_retries_start_one_run(client, fake, failed):
    plans = [restart(client, failed).context["page"].plan for _ in range(2)]
    fake.answer = lambda body: text("No.")
    assert [start_plan(plan, uuid4()).runs.count() for plan in plans] == [1, 0]


def test_a_later_failure_can_be_retried_too(client, no_workers):
    batch = start(client, make_products(21)).context["batch"]
    for position in (0, 1):
        run = batch.all_runs.filter(position=position)
        run.update(status="failed", termination_reason="failed", open_key=None)
        later = submit(client, restart(client, batch)).context["batch"]
        assert later.runs.get().subject_id == run.get().subject_id


def test_cancelled_records_and_empty_answers_can_be_started_again(client, fake, product, request):
    fake.script(text(""))
    batch = start(client, [product]).context["batch"]
    assert "Retry 1 record that got no proposal" in page_of(client, batch)
    assert "Waiting for approval: 1" in words(submit(client, restart(client, batch, "empty")))

    request.getfixturevalue("no_workers")
    batch = start(client, make_products(21)).context["batch"]
    client.post(url_of(Batch, "cancel", batch.pk))
    assert "Start 21 cancelled records again" in page_of(client, batch)
    assert "Queued: 21" in words(submit(client, restart(client, batch, "cancelled")))


def test_continue_works_once(client, fake):
    fake.answer = lambda body: text("No.")
    first = submit(client, select(client, make_products(22)), start="trial")
    tabs = [client.get(first.context["next_url"]) for _ in range(2)]
    assert unfinished(client) == 1
    submit(client, tabs[0])
    assert "started already. Open the latest batch" in words(submit(client, tabs[1]))
    assert (Run.objects.count(), unfinished(client)) == (22, 0)
    assert "Continue" not in page_of(client, first.context["batch"])


def test_two_racing_starts_of_one_selection_make_one_batch(client, fake, product, monkeypatch):
    def overtaken(plan, batch_id, **options):
        start_plan(plan.again(), uuid4())
        return start_plan(plan, batch_id, **options)

    monkeypatch.setattr(actions, "start_plan", overtaken)
    fake.answer = lambda body: text("No.")
    assert "started already" in words(submit(client, select(client, [product])))
    assert (Batch.objects.count(), Run.objects.count()) == (1, 1)
