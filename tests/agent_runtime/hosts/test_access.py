"""What `Access` answers where the admin leaves something out."""

import pytest
from django.contrib import admin

from agent_runtime.hosts import Access, never_shows
from agent_runtime.hosts.admin import layouts
from tests.apps.shop.models import Product, Tag
from tests.conftest import make_products


@pytest.fixture
def access(superuser):
    return Access(superuser, "admin")


def test_a_model_without_an_admin_is_closed_even_to_a_superuser(access):
    tag = Tag.objects.create(name="oak")
    assert (access.may("view", tag), access.record(Tag, tag.pk)) == (False, None)
    assert access.url(tag) == ""


def test_a_host_that_is_gone_admits_nobody(access, product):
    assert access.record(Product, product.pk) == product
    assert access.at("removed").record(Product, product.pk) is None


def test_a_listed_record_that_the_admin_will_not_open_is_closed(access, patch_admin):
    closed, other = make_products(2)
    patch_admin(Product, get_object=lambda request, key: other if key == str(other.pk) else None)
    assert [access.may("view", each) for each in (closed, other)] == [False, True]


def test_keys_outside_the_admins_queryset_are_not_visible(access, hide):
    hidden, other = make_products(2)
    hide(hidden)
    assert access.visible_keys(Product, {hidden.pk, other.pk}) == {other.pk}


def test_forms_are_remembered_for_only_so_many_records(access, patch_admin, monkeypatch):
    asked = []
    monkeypatch.setattr(layouts, "RECORDS_REMEMBERED", 2)
    patch_admin(Product, get_fields=lambda request, obj=None: asked.append(obj) or ["title"])
    first, second, third = make_products(3)
    for record in (first, second, first, third, first):
        assert access.readable_fields(Product, record) == ["title"]
    assert asked == [first, second, third, first]


def test_only_a_declaration_rules_a_field_out_for_everyone():
    class Declared(admin.ModelAdmin):
        fields = ["title"]

    class ByUser(Declared):
        def get_fields(self, request, obj=None):
            return ["title", "body"] if request.user.is_superuser else ["title"]

    assert never_shows(Declared(Product, admin.site), "body")
    assert not never_shows(ByUser(Product, admin.site), "body")
