from agent_runtime.models import LanguageModel
from editor_site.content.models import ContentElement
from tests.support.content import make_page, opening

ALT = "set_file_alternative_text"


def use(image, title, **fields):
    return ContentElement.objects.create(page=make_page(title, **fields), image=image).page


def test_the_model_gets_pixels_and_public_page_text_in_its_language(fake, propose, image):
    use(image, "Unannounced", hidden=True)
    page = use(image, "Rosen", language="de")
    ContentElement.objects.create(page=page, text="<p>Alte <b>Sorten</b></p>")
    ContentElement.objects.create(page=page, text="Draft", hidden=True)
    assert propose(image, ALT).status == "waiting"
    assert "data:image/" in str(fake.requests[0])
    assert opening(fake)["language"] == "German"
    assert opening(fake)["record"] == {
        "elements": [{"page": [{"title": "Rosen", "elements": [{"text": "Alte Sorten"}]}]}]
    }


def test_an_image_on_many_pages_is_sent_with_three(fake, propose, image):
    use(image, "Unannounced", hidden=True)
    for number in range(5):
        use(image, f"Page {number}")
    propose(image, ALT)
    assert len(opening(fake)["record"]["elements"]) == 3


def test_a_page_that_the_requester_cannot_see_is_not_sent(fake, propose, image, hide):
    hide(use(image, "Board only"))
    propose(image, ALT)
    assert "Board only" not in str(fake.requests[0])


def test_a_model_without_vision_is_not_asked(skip_reason, image):
    LanguageModel.objects.update(sees_images=False)
    assert "sees images" in skip_reason(image, ALT)


def test_a_missing_file_is_skipped(skip_reason, image):
    image.file.storage.delete(image.file.name)
    assert "missing" in skip_reason(image, ALT)


def test_pages_below_a_hidden_one_are_not_sent(fake, propose, image):
    parent = top = make_page("Top", hidden=True)
    for level in range(30):
        parent = use(image, f"Secret {level}", parent=parent, language="fr")
    # Two racing edits can store a cycle.
    top.parent = parent
    top.save()
    use(image, "Rosen", parent=make_page("Garten"), language="de")
    propose(image, ALT)
    assert opening(fake)["record"] == {"elements": [{"page": [{"title": "Rosen"}]}]}
    assert opening(fake)["language"] == "German"
