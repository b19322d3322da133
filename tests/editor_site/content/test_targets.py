import pytest

from approvals.api import Refused, undo
from editor_actions.api import start_batch
from editor_site.content.models import ContentElement, Page
from tests.conftest import fresh
from tests.fake_provider import call, offered_tools
from tests.support.content import correction, make_page

MOVE, ATTACH = "move_content_element", "attach_file_to_content_element"


def test_a_chosen_page_is_no_argument(fake, propose, element, about, home):
    fake.answer = call(page="Home", by="name")
    run = propose(element, MOVE, choices={"page": about.pk}, note="Home")
    assert offered_tools(fake.requests[0])[MOVE]["properties"] == {}
    assert run.outcome == "failed"


def test_twenty_moves_to_one_page_do_not_conflict(fake, editor, approver, accept, home, about):
    keys = [ContentElement.objects.create(page=home).pk for _ in range(20)]
    runs = list(start_batch(editor, MOVE, ContentElement, keys, choices={"page": about.pk}).runs)
    for run in reversed(runs):
        accept(run)
    assert list(about.elements.values_list("pk", flat=True)) == keys[::-1]
    for run in runs:
        undo(approver, run.pk)
    assert list(home.elements.values_list("pk", "position")) == list(
        zip(keys, range(1, 21), strict=True)
    )


def test_an_element_without_a_position_goes_last_both_ways(
    fake, propose, accept, approver, element, home, about
):
    ContentElement.objects.create(page=about, position=40)
    (loose,) = ContentElement.objects.bulk_create([ContentElement(page=home)])
    run = propose(loose, MOVE, choices={"page": about.pk})
    accept(run)
    assert fresh(loose).position == 41
    undo(approver, run.pk)
    assert (fresh(loose).page, fresh(loose).position) == (home, 2)


@pytest.mark.parametrize(
    ("note", "name", "by"),
    [
        ("Move it to Über uns.", "Über uns", "name"),
        ("nach „über\u00a0 UNS“ bitte", "„Über uns“", "name"),
        ("To U\u0308ber uns", "über uns", "name"),
        ("To page #{pk}.", "#{pk}", "id"),
    ],
)
def test_the_note_may_name_the_page(fake, propose, accept, element, about, note, name, by):
    fake.script(call(page=name.format(pk=about.pk), by=by))
    accept(propose(element, MOVE, note=note.format(pk=about.pk)))
    assert fresh(element).page == about


@pytest.mark.parametrize("name", ["Shop", "Work", "", ".*"])
def test_a_page_that_the_note_does_not_name_is_refused(fake, propose, element, name):
    make_page("Shop"), make_page("Work")
    fake.answer = call(page=name, by="name")
    assert propose(element, MOVE, note="Move it to Workshop").outcome == "failed"
    assert "did not write that" in correction(fake)


def test_a_name_must_fit_exactly_one_visible_page(fake, propose, element, hide):
    def explanation(name, by="name"):
        fake.script(call(page=name, by=by))
        return propose(element, MOVE, note=f"To {name}").explanation

    make_page("Twin (1)"), make_page("Twin (1)")
    assert "Several pages" in explanation("Twin (1)")
    for key in ("9" * 30, "Twin"):
        assert "None of" in explanation(key, "id")
    missing = explanation("Board")
    hide(make_page("Board"))
    assert explanation("Board") == missing == "None of the available pages is named “Board”."


def test_pointless_jobs_are_skipped(skip_reason, element, home, image):
    for name in (MOVE, ATTACH):
        assert "name it in the note" in skip_reason(element, name)
    assert "already" in skip_reason(element, MOVE, choices={"page": home.pk})
    ContentElement.objects.update(image=image)
    assert "has that image" in skip_reason(
        element, ATTACH, choices={"image": image.pk}, only_empty=False
    )


@pytest.mark.parametrize("title", ["Home", "Über uns"])
class TestRightsOnBothPages:
    @pytest.fixture
    def page(self, home, about, title):
        return Page.objects.get(title=title)

    def test_of_the_requester(self, skip_reason, forbid, element, about, page):
        forbid("change", page)
        assert "No permission" in skip_reason(element, MOVE, choices={"page": about.pk})

    def test_of_the_approver(self, fake, propose, accept, forbid, approver, element, about, page):
        run = propose(element, MOVE, choices={"page": about.pk})
        forbid("change", page, approver)
        with pytest.raises(Refused, match="No permission"):
            accept(run)

    def test_at_undo(self, fake, propose, accept, forbid, approver, element, about, page):
        run = propose(element, MOVE, choices={"page": about.pk})
        accept(run)
        forbid("change", page)
        with pytest.raises(Refused, match="No permission"):
            undo(approver, run.pk)


def test_a_move_by_a_person_renews_the_card(fake, propose, accept, element, about):
    run = propose(element, MOVE, choices={"page": about.pk})
    third = make_page("Third")
    ContentElement.objects.update(page=third)
    with pytest.raises(Refused, match="new card"):
        accept(run)
    assert fresh(run).changes[0].before == third.pk


def test_a_deleted_destination_closes_the_proposal(fake, propose, accept, element, about):
    run = propose(element, MOVE, choices={"page": about.pk})
    about.delete()
    with pytest.raises(Refused, match="closed"):
        accept(run)


@pytest.mark.parametrize("name", ["rose.png", "Rose", "images/rose.png"])
def test_the_note_may_name_the_image(fake, propose, accept, element, image, name):
    fake.script(call(image=name, by="name"))
    accept(propose(element, ATTACH, note=f"Use {name}."))
    assert fresh(element).image == image
