from io import StringIO
from unittest.mock import Mock

import pytest
from django.core.management import CommandError, call_command

from agent_runtime.engine.worker import Worker
from agent_runtime.models import Budget, Run
from editor_actions.models import Batch
from tests.apps.shop.models import Category
from tests.conftest import make_products, make_user
from tests.fake_provider import error

pytestmark = pytest.mark.usefixtures("fake", "editor")


def command(*options, action="write_teaser", model="shop.Product"):
    output = StringIO()
    call_command("start_action", action, model, "--user=editor", *options, stdout=output)
    return output.getvalue()


def subjects():
    return set(Run.objects.values_list("subject_id", flat=True))


def test_a_filter_picks_the_records():
    products = make_products(3)
    assert "Waiting for approval: 1" in command("--filter=title__endswith=2")
    assert subjects() == {str(products[2].pk)}


def test_ids_pick_the_records_and_skips_are_counted():
    first, _ = make_products(2)
    output = command(f"--ids={first.pk}, {first.pk} junk")
    assert "Skipped (not a key): 1\nSkipped (Named twice): 1" in output
    assert subjects() == {str(first.pk)}


def test_ids_that_get_no_run_are_named():
    first, second = make_products(2)
    output = command(f"--ids=['{first.pk}', '{second.pk}', junk].", "--filter=title__endswith=0")
    assert f"Not a key: 'junk].'\nNot matched by the filter: '{second.pk}'" in output
    assert subjects() == {str(first.pk)}


def test_choices_are_validated_and_bound(with_choice, product):
    Category.objects.create(code="oak", name="Oak")
    with pytest.raises(CommandError, match="category: This field is required"):
        command(action="job")
    command("--choice=category=oak", action="job")
    assert Run.objects.get().state["choices"] == {"category": "oak"}


def test_a_dry_run_prints_the_estimate_and_starts_nothing(fake):
    make_products(45)
    output = command("--dry-run")
    assert "Runs: 45\nRequests: at least 45" in output
    assert "USD to " in output
    assert not fake.requests
    assert not Batch.objects.exists()


def test_with_celery_many_records_are_left_to_the_workers(no_workers):
    make_products(21)
    assert "Queued: 21" in command()


@pytest.mark.parametrize("count", [2, 21])
def test_an_interrupt_leaves_nothing_queued(settings, monkeypatch, count):
    settings.AGENT_RUNNER = "agent_runtime.runners.Command"
    make_products(count)
    monkeypatch.setattr(Worker, "work", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        command()
    assert Batch.objects.get().counts() == {"cancelled": count}


def test_many_records_run_without_celery_and_send_one_mail(mailoutbox, settings):
    settings.AGENT_RUNNER = "agent_runtime.runners.Command"
    make_user("boss", "view", "change", approves=True, email="boss@example.com")
    make_products(45)
    make_products(70, teaser="Mine.")
    assert "Waiting for approval: 45\nSkipped (Already filled): 70" in command()
    assert [mail.subject for mail in mailoutbox] == ["45 proposals wait for approval"]


def test_the_budget_stops_the_command():
    Budget.objects.create(daily_requests=25)
    make_products(50)
    with pytest.raises(CommandError, match=r"Stopped with 2\d records not reached"):
        command()
    assert Run.objects.filter(status="waiting").count() == 25


def test_a_bad_key_stops_the_command(fake):
    fake.answer = lambda body: error(401)
    make_products(50)
    with pytest.raises(CommandError, match="30 records not reached"):
        command()


@pytest.mark.parametrize(
    ("options", "names", "message"),
    [
        (["--filter=colour=red"], {}, "The filter does not work"),
        (["--filter=title"], {}, "NAME=VALUE"),
        (["--user=nobody"], {}, "no user"),
        (["--choice=size=l"], {}, "no choice “size”"),
        ([], {"action": "nope"}, "no action"),
        ([], {"model": "shop"}, "no model"),
    ],
)
def test_a_mistake_is_named(product, options, names, message):
    with pytest.raises(CommandError, match=message):
        command(*options, **names)
