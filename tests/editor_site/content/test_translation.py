import pytest

from approvals.api import Refused, undo
from editor_site.content.models import ContentElement
from tests.conftest import fresh
from tests.fake_provider import call, offered_tools
from tests.support.content import correction, make_page, opening

NAME = "create_translation_draft"
GERMAN = {"language": "de"}
REPLACE = {"language": "de", "replace": True}
TEXT = '<p>Komm und <a href="/visit">besuche uns</a> im Garten.</p>'


def test_only_filled_text_fields_are_asked_for(fake, propose, accept, home):
    fake.script(call(title="Start Seite", description="Alles über den Garten."))
    accept(propose(home, NAME, choices=GERMAN))
    assert list(offered_tools(fake.requests[0])[NAME]["properties"]) == ["title", "description"]
    assert opening(fake)["language"] == "German"
    copy = home.translations.get()
    assert (copy.slug, copy.language, copy.hidden, copy.parent) == ("start-seite", "de", True, None)


@pytest.mark.parametrize("is_translated", [True, False])
def test_copies_go_to_the_translated_page_if_there_is_one(
    fake, propose, accept, home, element, image, is_translated
):
    make_page("Accueil", language="fr", translation_of=home)
    place = make_page("Start", language="de", translation_of=home) if is_translated else home
    child = make_page("Bees", parent=home)
    ContentElement.objects.update(image=image, position=7)
    fake.script(call(header="Willkommen", text=TEXT))
    accept(propose(element, NAME, choices=GERMAN))
    accept(propose(child, NAME, choices=GERMAN))
    copy = element.translations.get()
    assert (copy.page, copy.position, copy.image, copy.hidden) == (place, 7, image, True)
    assert child.translations.get().parent == place


def test_a_page_translated_meanwhile_renews_the_card(fake, propose, accept, home, element):
    fake.script(call(header="Willkommen", text=TEXT))
    run = propose(element, NAME, choices=GERMAN)
    start = make_page("Start", language="de", translation_of=home)
    with pytest.raises(Refused, match="new card"):
        accept(run)
    accept(fresh(run))
    assert element.translations.get().page == start


def test_a_lost_link_gets_the_corrective_retry(fake, propose, accept, element):
    fake.script(call(header="Hallo", text="<p>Komm.</p>"), call(header="Hallo", text=TEXT))
    accept(propose(element, NAME, choices=GERMAN))
    assert "/visit" in correction(fake)
    assert element.translations.get().text == TEXT


def test_pointless_translations_are_skipped(skip_reason, home, element):
    start = make_page("Start", language="de", translation_of=home)
    empty = ContentElement.objects.create(page=home)
    assert "in that language" in skip_reason(element, NAME, choices={"language": "en"})
    assert "has a translation" in skip_reason(home, NAME, choices=GERMAN)
    assert "Translate the original" in skip_reason(start, NAME, choices={"language": "fr"})
    assert "no text" in skip_reason(empty, NAME, choices=GERMAN)


@pytest.mark.parametrize("hidden", [True, False])
def test_replacing_shows_what_goes_and_leaves_visibility(
    fake, propose, accept, approver, home, hidden
):
    old = make_page("Alt", language="de", translation_of=home, seo_title="Weg", hidden=hidden)
    fake.script(call(title="Neu", description="Garten."))
    run = propose(home, NAME, choices=REPLACE)
    assert [(c.field, c.before, c.after) for c in run.changes] == [
        ("title", "Alt", "Neu"),
        ("seo_title", "Weg", ""),
        ("description", "", "Garten."),
    ]
    accept(run)
    assert (fresh(old).title, fresh(old).hidden) == ("Neu", hidden)
    undo(approver, run.pk)
    assert (fresh(old).title, fresh(old).seo_title) == ("Alt", "Weg")


def test_replacing_needs_the_right_to_change_the_translation(skip_reason, forbid, home):
    forbid("change", make_page("Alt", language="de", translation_of=home))
    assert "No permission" in skip_reason(home, NAME, choices=REPLACE)


@pytest.mark.parametrize("choices", [GERMAN, REPLACE])
def test_a_translation_made_meanwhile_is_not_overwritten(fake, propose, accept, home, choices):
    run = propose(home, NAME, choices=choices)
    make_page("By a person", language="de", translation_of=home)
    with pytest.raises(Refused):
        accept(run)
    assert home.translations.get().title == "By a person"


def test_an_edit_does_not_cover_a_changed_destination(fake, propose, accept, home, element):
    fake.script(call(header="Willkommen", text=TEXT))
    run = propose(element, NAME, choices=GERMAN)
    make_page("Start", language="de", translation_of=home)
    with pytest.raises(Refused, match="new card"):
        accept(run, edits={"header": "Hallo"})
    assert not element.translations.exists()


def test_the_result_links_to_the_new_record(fake, propose, home, client, approver):
    fake.script(call(title="Start Seite", description="Alles über den Garten."))
    run = propose(home, NAME, choices=GERMAN)
    client.force_login(approver)
    verdict = {"digest": run.digest, "verdict": "approve"}
    page = client.post(f"/admin/approvals/proposal/{run.pk}/", verdict, follow=True)
    assert (
        f'/content/page/{home.translations.get().pk}/change/" dir="auto">Start Seite' in page.text
    )
