import time

import pytest

from agent_runtime.providers.extracts import paragraphs
from approvals.api import Refused, undo
from editor_actions.api import NotOffered, plan_batch
from editor_site.content.models import ContentElement, Page
from tests.conftest import make_user
from tests.fake_provider import call
from tests.support.content import correction, make_page, opening

ELEMENT, PAGE = "create_content_element_draft", "create_page_draft"


def test_an_element_draft_is_hidden_and_last_whatever_was_added_meanwhile(
    fake, propose, accept, home, element
):
    fake.script(call(header="Tours", text="<p>Daily.</p>"))
    run = propose(home, ELEMENT)
    ContentElement.objects.create(page=home, header="Later")
    accept(run)
    assert list(home.elements.values_list("header", "position", "hidden")) == [
        ("Welcome", 1, False),
        ("Later", 2, False),
        ("Tours", 3, True),
    ]


@pytest.mark.parametrize(
    "arguments", [{"hidden": False}, {"page": 99}, {"text": "<script>alert(1)</script>"}]
)
def test_a_draft_cannot_be_published_redirected_or_scripted(fake, propose, home, arguments):
    fake.answer = call(**{"header": "Tours", "text": "<p>Daily.</p>", **arguments})
    assert propose(home, ELEMENT).outcome == "failed"
    assert correction(fake).startswith(next(iter(arguments)))


def test_a_page_draft_takes_its_slug_from_the_approved_title(fake, propose, accept):
    parent = make_page("Garten", language="de")
    fake.script(call(title="Bienen", description="Über Bienen."))
    accept(propose(parent, PAGE), edits={"title": "Wilde Bienen"})
    child = parent.children.get()
    assert (child.slug, child.language, child.hidden) == ("wilde-bienen", "de", True)
    assert opening(fake)["language"] == "German"


@pytest.mark.parametrize("name", [ELEMENT, PAGE])
def test_drafts_need_the_right_to_add(configuration, home, name):
    with pytest.raises(NotOffered):
        plan_batch(make_user("changer", "view", "change"), name, Page, [home.pk])


def test_undo_keeps_a_page_that_someone_has_built_on(fake, propose, accept, approver, home):
    run = propose(home, PAGE)
    accept(run)
    built = ContentElement.objects.create(page=home.children.get())
    with pytest.raises(Refused, match="now refer to"):
        undo(approver, run.pk)
    built.delete()
    undo(approver, run.pk)
    assert not home.children.exists()


def test_undo_keeps_a_draft_that_has_been_published(fake, propose, accept, approver, home):
    run = propose(home, ELEMENT)
    accept(run)
    home.elements.update(hidden=False)
    with pytest.raises(Refused, match="hidden"):
        undo(approver, run.pk)


def test_undoing_a_draft_needs_the_right_to_delete(fake, propose, accept, home):
    run = propose(home, ELEMENT)
    accept(run)
    with pytest.raises(Refused, match="may not delete"):
        undo(make_user("keeper", "view", "add", "change", approves=True), run.pk)


@pytest.mark.parametrize(
    ("title", "slug"),
    [("Große Straße", "grosse-strasse"), ("Cœur d’Ærø", "coeur-daero"), ("Łódź", "lodz")],
)
def test_a_slug_spells_out_every_letter(fake, propose, accept, home, title, slug):
    fake.script(call(title=title, description="Text."))
    accept(propose(home, PAGE))
    assert home.children.get().slug == slug


def test_offline_quotes_deeply_nested_text_quickly(home):
    ContentElement.objects.create(page=home, text="<div>" * 80_000 + "Ferns like shade.")
    started = time.process_time()
    assert paragraphs(home.elements.get().text) == ["Ferns like shade."]
    assert time.process_time() - started < 3
