import pytest
from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.db.models import ProtectedError

from editor_site.content.models import ContentElement, Image, Page

pytestmark = pytest.mark.django_db


def test_an_element_without_a_position_goes_to_the_end_of_its_page(new_page):
    page, other = new_page(), new_page("Palms")
    page.elements.create(position=7)
    assert page.elements.create().position == 8
    assert other.elements.create().position == 1
    assert page.elements.create(position=0).position == 0


def test_a_moved_element_stores_its_new_position_with_update_fields(new_page):
    element, destination = new_page().elements.create(), new_page("Palms")
    destination.elements.create(position=4)
    element.page, element.position = destination, None
    element.save(update_fields=["page"])
    assert list(destination.elements.values_list("position", flat=True)) == [4, 5]


@pytest.mark.parametrize("field", ["parent", "translation_of"])
@pytest.mark.parametrize("steps", [0, 1, 3])
def test_a_page_cannot_lead_back_to_itself(new_page, field, steps):
    first = last = new_page()
    for _ in range(steps):
        last = new_page(**{field: last})
    last.full_clean()
    setattr(first, field, Page.objects.get(pk=last.pk))
    with pytest.raises(ValidationError) as refusal:
        first.full_clean()
    assert refusal.value.error_dict[field][0].code == "cycle"


def test_an_element_cannot_translate_itself(new_page):
    element = new_page().elements.create()
    element.translation_of = element
    with pytest.raises(ValidationError, match="leads back"):
        element.full_clean()


def test_walking_a_stored_cycle_ends(new_page):
    first = new_page()
    second = new_page(parent=first)
    Page.objects.filter(pk=first.pk).update(parent=second)
    assert Page.objects.get(pk=first.pk).ancestors() == [first, second]


def test_a_page_has_one_translation_per_language(new_page):
    page = new_page()
    new_page(translation_of=page, language="de")
    new_page(translation_of=page, language="fr")
    with pytest.raises(IntegrityError):
        new_page(translation_of=page, language="de")


def test_an_element_has_one_translation_per_language(new_page):
    page = new_page()
    element = page.elements.create()
    page.elements.create(translation_of=element, language="de")
    with pytest.raises(IntegrityError):
        page.elements.create(translation_of=element, language="de")


def test_deleting_a_page_never_takes_other_pages_along(new_page):
    parent = new_page()
    child = new_page(parent=parent)
    translation = new_page(translation_of=child, language="de")
    with pytest.raises(ProtectedError):
        parent.delete()
    child.delete()
    assert list(Page.objects.all()) == [parent, translation]


def test_names_need_no_query(django_assert_num_queries):
    with django_assert_num_queries(0):
        assert str(Page(title="Ferns", parent_id=1)) == "Ferns"
        assert str(ContentElement(header="Spores", page_id=1)) == "Spores"
        assert str(ContentElement(text="<p>Moss &amp;\n<em>ferns</em></p>")) == "Moss & ferns"
        assert len(str(ContentElement(text="<p>Moss and ferns</p> " * 500))) <= 60
        assert str(ContentElement(pk=3, page_id=1)) == "Content element 3"
        assert str(ContentElement(page_id=1)) == "New content element"
        assert str(Image(file="images/fern.png")) == "fern.png"
