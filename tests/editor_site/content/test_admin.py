import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from editor_site.content.models import ContentElement, Image, Page

every_model = pytest.mark.parametrize("model", [Page, ContentElement, Image])


@pytest.fixture
def add_records(new_page):
    def add(count):
        for _ in range(count):
            image = Image.objects.create(file="images/fern.png")
            new_page(parent=new_page()).elements.create(image=image)

    return add


@every_model
def test_the_form_shows_every_field(admin_client, add_records, model):
    add_records(1)
    url = reverse(f"admin:content_{model._meta.model_name}_change", args=[model.objects.last().pk])
    form = admin_client.get(url).context["adminform"].form
    assert set(form.fields) == {field.name for field in model._meta.fields} - {"id"}


@every_model
def test_a_longer_list_needs_no_more_queries(admin_client, add_records, model):
    def queries_after_adding(count):
        add_records(count)
        url = reverse(f"admin:content_{model._meta.model_name}_changelist")
        with CaptureQueriesContext(connection) as queries:
            response = admin_client.get(url, {"q": "fern"})
        assert response.context["cl"].result_count >= count
        return len(queries)

    queries_after_adding(1)  # Fills the content type cache.
    assert queries_after_adding(1) == queries_after_adding(10)
