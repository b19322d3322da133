import json

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agent_runtime.api import run
from agent_runtime.hosts.admin.host import AdminHost
from editor_site.content.models import ContentElement, Page
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_products
from tests.fake_provider import call, offered_tools
from tests.support.content import correction, make_page


@pytest.fixture
def read(fake, editor):
    """What the model is told when it calls a read tool."""

    def read(tool, user=editor, **arguments):
        fake.script(call(tool, **arguments))
        run(fresh(user), "Look it up.", tools=[tool])
        result = correction(fake)
        return json.loads(result) if result[0] in "[{" else result

    return read


def names(listing):
    return [each["name"] for each in listing]


def test_a_record_comes_with_its_shown_fields_and_its_referrers(read, patch_admin, element, home):
    patch_admin(ContentElement, fieldsets=[(None, {"fields": ["header", "page", "image"]})])
    assert read("read_record", model="content.contentelement", id=element.pk)["fields"] == {
        "header": "Welcome",
        "page": {"id": str(home.pk), "name": "Home"},
        "image": None,
    }
    assert read("read_record", model="content.page", id=str(home.pk))["referred_to_by"] == {
        "content.contentelement.page": [{"id": str(element.pk), "name": "Welcome"}]
    }


@pytest.mark.parametrize("way", ["queryset", "permission"])
def test_a_forbidden_record_is_like_a_missing_one(read, hide, forbid, home, about, element, way):
    make_page("Child", parent=home)
    hide(home) if way == "queryset" else forbid("view", home)
    answers = {read("read_record", model="content.page", id=key) for key in (home.pk, 10**6)}
    assert answers == {"The record does not exist or is not available."}
    assert "Home" not in str(read("read_record", model="content.contentelement", id=element.pk))
    assert read("search_records", model="content.page", query="Home") == []
    assert [page["title"] for page in read("page_tree", root=None)["pages"]] == ["Über uns"]
    assert read("page_tree", root=home.pk)["pages"] == []


@pytest.mark.parametrize("junk", ["x", "\x00", 10**30, ""])
@pytest.mark.parametrize("model", ["content.page", "shop.product", "shop.category"])
def test_junk_finds_nothing(read, model, junk):
    assert "not available" in read("read_record", model=model, id=junk)
    assert read("search_records", model=model, query=str(junk)) == []


def test_only_models_with_the_mixin_are_offered(read, fake, superuser):
    assert read("read_record", superuser, model="auth.user", id=superuser.pk).startswith("model:")
    offered = offered_tools(fake.requests[0])["read_record"]["properties"]["model"]["enum"]
    assert "shop.product" in offered


def test_a_user_without_rights_reads_nothing(read, home):
    nobody = User.objects.create(username="nobody", is_staff=True)
    assert "No such model" in read("search_records", nobody, model="content.page", query="")
    assert read("page_tree", nobody, root=None)["pages"] == []


def test_passwords_are_neither_read_nor_searched(read, monkeypatch, patch_admin, superuser):
    monkeypatch.setattr(
        AdminHost, "subject_admins", lambda host: [admin.site.get_model_admin(User)]
    )
    patch_admin(User, search_fields=[], get_fieldsets=lambda *args: admin_fields)
    admin_fields = [(None, {"fields": ["username", "password", "groups"]})]
    superuser.groups.add(Group.objects.create(name="Owners"))
    fields = read("read_record", superuser, model="auth.user", id=superuser.pk)["fields"]
    assert (list(fields), names(fields["groups"])) == (["username", "groups"], ["Owners"])
    assert read("search_records", superuser, model="auth.user", query="md5") == []


def test_search_is_the_admins_or_else_over_shown_text(read, patch_admin, element, product):
    assert names(read("search_records", model="content.contentelement", query="home")) == [
        "Welcome"
    ]
    assert names(read("search_records", model="shop.product", query="OAK table")) == ["Table 0"]
    patch_admin(Product, fields=["title"])
    assert read("search_records", model="shop.product", query="oak") == []


def test_results_are_bounded(read):
    product, *_ = make_products(30, body="long " * 50_000)
    found = read("search_records", model="shop.product", query="table")
    assert (len(found), found[-1]) == (21, "… and more")
    body = read("read_record", model="shop.product", id=str(product.pk))["fields"]["body"]
    assert len(body) < 6100


def test_the_tree_is_bounded_in_depth_and_survives_a_cycle(read, home):
    chain = [home]
    for number in range(5):
        chain.append(make_page(f"Level {number}", parent=chain[-1]))
    tree = read("page_tree", root=None)
    assert [page.get("parent") for page in tree["pages"]] == [None, *(p.pk for p in chain[:3])]
    assert tree["may_have_more"]
    assert not read("page_tree", root=chain[3].pk)["may_have_more"]
    Page.objects.filter(pk=home.pk).update(parent=chain[1])
    assert len(read("page_tree", root=home.pk)["pages"]) == 4
    assert read("page_tree", root=10**30)["pages"] == []


def test_queries_do_not_grow_with_the_site(read, home):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert len(read("page_tree", root=None)["pages"]) <= 60
            read("read_record", model="content.page", id=home.pk)
            read("search_records", model="content.page", query="child")
        return sum("content_" in query["sql"] for query in captured)

    make_page("Child", parent=home)
    few = queries()
    Page.objects.bulk_create(Page(title="Child", parent=home) for _ in range(300))
    assert queries() <= few
