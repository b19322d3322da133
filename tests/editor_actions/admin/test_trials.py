"""Trying an action on three records, and going on with the rest."""

import pytest

from agent_runtime.models import Run
from editor_actions.models import Batch
from tests.apps.shop.models import Category
from tests.conftest import make_products, make_user
from tests.support.pages import grant, paste, select, submit, words

pytestmark = pytest.mark.usefixtures("fake")


def pasted(client, records, action="write_teaser"):
    return paste(client, " ".join(str(each.pk) for each in records), action)


def test_a_trial_is_offered_for_more_than_three_records(client):
    products = make_products(4)
    assert "Try 3 first" in words(select(client, products))
    assert "Try 3 first" not in words(select(client, products[:3]))


@pytest.mark.parametrize("count", [5, 25])
def test_the_rest_follows_with_its_cost_and_a_better_note(client, with_choice, count):
    Category.objects.create(code="oak", name="Oak")
    products, inputs = make_products(count), {"choice-category": "oak", "note": "Be brief."}
    page = submit(
        client,
        pasted(client, make_products(1, teaser="Mine.") + products, "job"),
        "update",
        **inputs,
    )
    trial = submit(client, page, start="trial", **inputs)
    assert "Waiting for approval: 3" in words(trial)
    assert "Already filled: 1" in words(trial)
    assert f"Left for after the trial: {count - 3}" in words(trial)

    rest = client.get(trial.context["next_url"])
    assert f"Start {count - 3} runs" in words(rest)
    assert all(each in rest.text for each in ("Be brief.", '"oak" selected', "USD to"))
    submit(client, rest, **inputs | {"note": "Rhyme."})
    notes = dict(Run.objects.values_list("subject_id", "note"))
    assert [notes[str(each.pk)] for each in products] == ["Be brief."] * 3 + ["Rhyme."] * (
        count - 3
    )


def test_a_second_press_or_back_starts_nothing_twice(client, fake):
    page = select(client, make_products(6))
    other_tab = client.get(page.wsgi_request.get_full_path())
    trial = submit(client, page, start="trial")
    for button in ("trial", ""):
        assert submit(client, page, start=button).redirect_chain == trial.redirect_chain
        assert "started already" in words(submit(client, other_tab, start=button))
    assert (Batch.objects.count(), fake.count) == (1, 3)


def test_an_unsuitable_or_deleted_record_gives_its_place_to_the_next(client, add_action):
    add_action(reads=["body"], writes=["teaser"])
    products = make_products(1, body="") + make_products(6)
    page = pasted(client, products, "job")
    products[1].delete()
    trial = submit(client, page, start="trial")
    assert [run.subject_id for run in trial.context["batch"].runs] == [
        str(each.pk) for each in products[2:5]
    ]
    products[5].delete()
    assert "Start 1 run" in words(client.get(trial.context["next_url"]))


def test_only_the_requester_goes_on(client):
    trial = submit(client, select(client, make_products(4)), start="trial")
    grant(other := make_user("other", "view", "change"), "view_batch")
    client.force_login(other)
    assert "Continue with the rest" not in words(client.get(trial.wsgi_request.path))
    assert "does not exist" in words(client.get(trial.context["next_url"], follow=True))
