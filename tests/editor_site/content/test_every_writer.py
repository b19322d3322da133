"""What holds for each of the site's writers."""

import pytest

from agent_runtime.api import Access, open_conversation, start_task
from approvals.api import Refused, undo
from editor_site.content.models import ContentElement, Image, Page
from tests.conftest import make_user
from tests.fake_provider import call, offered_tools

WRITERS = [
    "update_page_metadata",
    "set_file_alternative_text",
    "create_translation_draft",
    "create_content_element_draft",
    "move_content_element",
    "create_page_draft",
    "attach_file_to_content_element",
]


def content():
    return [list(model.objects.order_by("pk").values()) for model in (Page, ContentElement, Image)]


@pytest.fixture
def start(propose, home, about, element, image):
    jobs = {
        "set_file_alternative_text": (image, {}),
        "create_translation_draft": (home, {"language": "de"}),
        "move_content_element": (element, {"page": about.pk}),
        "attach_file_to_content_element": (element, {"image": image.pk}),
    }

    def start(name):
        subject, choices = jobs.get(name, (home, {}))
        return propose(subject, name, choices=choices)

    return start


@pytest.mark.parametrize("name", WRITERS)
def test_it_writes_on_approval_and_is_undone_once(fake, start, accept, approver, name):
    before = content()
    run = start(name)
    assert content() == before
    accept(run)
    assert content() != before
    undo(approver, run.pk)
    assert content() == before
    with pytest.raises(Refused, match="no write left"):
        undo(approver, run.pk)


@pytest.mark.parametrize("name", WRITERS)
def test_undo_is_refused_after_an_edit(fake, start, accept, approver, name):
    run = start(name)
    change = accept(run).stored_changes[0]
    edit = change.before if change.kind.target else "By a person"
    change.model_class.objects.filter(pk=change.pk).update(**{change.field: edit})
    edited = content()
    with pytest.raises(Refused, match="Someone has changed"):
        undo(approver, run.pk)
    assert content() == edited


@pytest.mark.parametrize("name", WRITERS)
def test_undo_needs_the_rights(fake, start, accept, editor, name):
    run = start(name)
    accept(run)
    written = content()
    for user in (editor, make_user("reader", "view", approves=True)):
        with pytest.raises(Refused) as refusal:
            undo(user, run.pk)
        assert refusal.value.why == "not-permitted"
    assert content() == written


@pytest.mark.parametrize("name", WRITERS[3:])
def test_offline_can_do_it(configuration, start, accept, name):
    assert accept(start(name)).stored


def test_offline_does_not_pretend_to_translate_or_to_read_a_note(
    configuration, start, propose, element
):
    named = propose(element, "move_content_element", note="To Über uns")
    for run in (start("create_translation_draft"), named):
        assert "needs a language model" in run.explanation


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("move_content_element", {"page": "Über uns", "by": "name"}, ["page", "position"]),
        ("attach_file_to_content_element", {"image": "rose.png", "by": "name"}, ["image"]),
        (
            "create_translation_draft",
            {"header": "Hallo", "text": '<p><a href="/visit">Komm</a></p>', "language": "de"},
            ["header", "text", "language", "translation_of", "hidden", "page", "position", "image"],
        ),
    ],
)
def test_in_a_task_the_model_names_what_a_form_would_bind(
    fake, editor, accept, element, about, image, name, arguments, expected
):
    fake.script(call(name, **arguments))
    access = Access(editor, "admin")
    task = "Add rose.png, translate it into German and move it to Über uns."
    run = start_task(access, open_conversation(access, element), task, [name], plan=False)
    assert set(offered_tools(fake.requests[0])[name]["properties"]) == set(arguments)
    assert {change.field for change in accept(run).stored_changes} == set(expected)
