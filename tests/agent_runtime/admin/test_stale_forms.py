import datetime
from copy import deepcopy

import pytest
from django import forms
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.api import approve, undo
from editor_site.content.models import ContentElement, Page
from tests.apps.shop.models import Category, Notice, Product, Tag
from tests.conftest import fresh, make_pages, make_products
from tests.support.forms import Form
from tests.support.pages import url_of, words

QUESTION = "While this page was open, the saved value became “%s”."


@pytest.fixture
def client(client, editor):
    client.force_login(editor)
    return client


@pytest.fixture
def accept(card, approver):
    return lambda: approve(approver, card.run_id, card.digest)


@pytest.fixture
def open_form(client):
    return lambda record: Form(client.get(url_of(type(record), "change", record.pk)))


def test_an_untouched_field_keeps_the_approved_value(open_form, product, accept):
    form = open_form(product)
    accept()
    assert form.send(title="Desk").status_code == 302
    assert (fresh(product).title, fresh(product).teaser) == ("Desk", "Solid oak.")


def test_it_keeps_it_when_the_page_comes_back_for_another_mistake(open_form, product, accept):
    form = open_form(product)
    accept()
    Form(form.send(title="")).send(title="Desk")
    assert (fresh(product).title, fresh(product).teaser) == ("Desk", "Solid oak.")


def test_a_touched_field_asks_again_for_each_new_value(open_form, product, accept, card, approver):
    form = open_form(product)
    accept()
    asked = form.send(teaser="Mine.", body="Typed.")
    assert QUESTION % "Solid oak." in words(asked)
    assert fresh(product).teaser == "Solid oak."
    undo(approver, card.run_id)
    asked = Form(asked).send()
    assert QUESTION % "(empty)" in words(asked)
    Form(asked).send()
    assert (fresh(product).teaser, fresh(product).body) == ("Mine.", "Typed.")


def test_typing_what_was_approved_asks_nothing(open_form, product, accept):
    form = open_form(product)
    accept()
    assert form.send(teaser="Solid oak.").status_code == 302


def test_an_undone_value_does_not_come_back(open_form, product, accept, card, approver):
    accept()
    form = open_form(product)
    undo(approver, card.run_id)
    assert form.send().status_code == 302
    assert fresh(product).teaser == ""


@pytest.mark.parametrize("marker", [[], ["garbled"]])
def test_a_post_without_a_valid_marker_is_saved_as_sent(open_form, product, accept, marker):
    form = open_form(product)
    accept()
    form.send(_opened_with=marker)
    assert fresh(product).teaser == ""


def test_every_kind_of_field_is_kept(open_form, settings):
    settings.TIME_ZONE = "Europe/Berlin"
    then = datetime.datetime(2027, 1, 1, 8, 0, 0, 123, datetime.UTC)
    notice = Notice.objects.create(title="Old", summary="One\nTwo ", live_at=then)
    old, older, new = (Tag.objects.create(name=name) for name in "abc")
    notice.tags.set([older, old])
    form = open_form(notice)
    values = {
        "title": "New",
        "summary": "Three",
        "status": "live",
        "level": 1,
        "day": datetime.date(2028, 2, 2),
        "live_at": then.replace(hour=9, microsecond=0),
    }
    Notice.objects.update(**values)
    notice.tags.set([new])
    assert form.send().status_code == 302
    assert Notice.objects.values(*values).get() == values
    assert list(notice.tags.all()) == [new]


def test_the_question_names_choices_and_related_records(open_form, product):
    form = open_form(product)
    chairs, _ = (Category.objects.create(code=name[0], name=name) for name in ("Chairs", "Desks"))
    Product.objects.update(size="l", category=chairs)
    asked = words(form.send(size="s", category="D"))
    assert QUESTION % "Large" in asked
    assert QUESTION % "Chairs" in asked


def test_list_editable(client, product, accept, product_admin, monkeypatch):
    monkeypatch.setattr(product_admin, "list_display", ["title", "teaser", "rating"])
    monkeypatch.setattr(product_admin, "list_editable", ["teaser", "rating"])
    monkeypatch.setattr(product_admin, "ordering", ["title"])
    other = Product.objects.create(title="Wardrobe")
    form = Form(client.get(url_of(Product, "changelist")))
    accept()
    Product.objects.filter(pk=other.pk).update(rating=1)
    asked = form.send(**{"form-1-rating": 4})
    assert QUESTION % 1 in words(asked)
    assert "1 product was changed" in words(client.get(Form(asked).send().url))
    assert (fresh(product).teaser, fresh(other).rating) == ("Solid oak.", 4)


def test_inlines(open_form, monkeypatch):
    class Elements(admin.TabularInline):
        model, fields = ContentElement, ["header", "text"]

    monkeypatch.setattr(admin.site.get_model_admin(Page), "inlines", [Elements])
    (page,) = make_pages(1)
    form = open_form(page)
    page.elements.update(text="Approved")
    form.send(**{"elements-0-header": "Typed"})
    assert page.elements.values_list("header", "text").get() == ("Typed", "Approved")


def test_a_host_with_its_own_form_and_template(
    open_form, product, accept, product_admin, monkeypatch, settings, tmp_path
):
    class OwnForm(forms.ModelForm):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.initial["sku"] = next(serials)

    def get_form(request, obj=None, **kwargs):
        form = forms.modelform_factory(Product, OwnForm, ["title", "teaser", "sku"])
        form.base_fields["title"].required = False
        return form

    serials = iter(range(1000))
    (tmp_path / "own.html").write_text("<form>{% csrf_token %}{{ adminform.form }}</form>")
    templates = deepcopy(settings.TEMPLATES)
    settings.TEMPLATES = [templates[0] | {"DIRS": [tmp_path]}]
    monkeypatch.setattr(product_admin, "change_form_template", "own.html")
    with monkeypatch.context() as patch:
        patch.setattr(product_admin, "get_form", get_form)
        form = open_form(product)
    # Through the stock form, since this one would save a new serial number too.
    accept()
    monkeypatch.setattr(product_admin, "get_form", get_form)
    form.send(title="", sku="A")
    assert Product.objects.values_list("title", "teaser", "sku").get() == ("", "Solid oak.", "A")


def test_the_record_is_locked_before_it_is_compared(open_form):
    form = open_form(make_products(1)[0])
    with CaptureQueriesContext(connection) as queries:
        form.send()
    first = next(query["sql"] for query in queries if "shop_product" in query["sql"])
    assert "title" not in first
    assert ("FOR UPDATE" in first) is connection.features.has_select_for_update
