import re
from html import unescape
from types import ModuleType

import pytest
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import path, reverse

from agent_runtime.hosts.registry import hosts
from agent_runtime.models import ToolSetting
from editor_actions.admin import EditorActionsMixin
from editor_actions.models import Batch, CustomAction
from tests.apps.shop.models import Category, Product
from tests.conftest import enable, make_products, make_user
from tests.support.pages import CATALOGUE, select, submit, url_of, words

pytestmark = pytest.mark.usefixtures("configuration")


@pytest.fixture
def office(settings, monkeypatch):
    """Serve products from a site of its own, with the given admin class."""
    monkeypatch.setitem(hosts, "office", None)
    monkeypatch.delitem(hosts, "admin")

    def serve(admin_class, site_class=admin.AdminSite):
        site = site_class(name="office")
        site.register(Product, admin_class)
        urls = ModuleType("office_urls")
        urls.urlpatterns = [path("office/", site.urls)]
        settings.ROOT_URLCONF = urls

    return serve


def action_links(response):
    return [unescape(each) for each in re.findall(r'href="([^"]*/confirm/[^"]*)"', response.text)]


def test_a_label_is_text_in_the_changelist(client, add_action, product):
    add_action(label="100% {new} %(verbose_name)s <b>", reads=["title"], writes=["teaser"])
    page = client.get(url_of(Product, "changelist"))
    assert "100% {new} %(verbose_name)s &lt;b&gt;</option>" in page.text


def test_select_all_keeps_the_filters(client, product_admin, monkeypatch):
    monkeypatch.setattr(product_admin, "search_fields", ["title"])
    products = make_products(12)
    page = select(client, products[1:2], everything=True, query="?q=1")
    titles = {record.title for record in page.context["page"].plan.records}
    assert titles == {"Table 1", "Table 10", "Table 11"}


def test_the_changelist_takes_at_most_three_more_queries(client, office, product):
    row = CustomAction.objects.create(
        label="Own", subject_type="shop.product", reads=["title"], writes=["teaser"]
    )
    enable(row.wire_name)

    class Mixed(EditorActionsMixin, admin.ModelAdmin):
        pass

    counts = []
    for admin_class in (admin.ModelAdmin, Mixed):
        office(admin_class)
        with CaptureQueriesContext(connection) as queries:
            page = client.get(url_of(Product, "changelist"))
        counts.append(len(queries))
    assert row.wire_name in page.text
    assert counts[1] - counts[0] <= 3


def test_a_custom_site_needs_only_the_mixin(client, office, product):
    class Mixed(EditorActionsMixin, admin.ModelAdmin):
        actions = ["own"]

        def own(self, request, queryset):
            pass

    office(Mixed)
    assert 'value="own"' in client.get(url_of(Product, "changelist")).text
    page = submit(client, select(client, [product]))
    assert Batch.objects.get().host == "office"
    assert 'href="/office/approvals/proposal/?batch=' in page.text
    assert '"/admin/' not in page.text


def test_actions_none_keeps_the_changelist_free_of_actions(client, office, product):
    class Mixed(EditorActionsMixin, admin.ModelAdmin):
        actions = None

    office(Mixed)
    assert "editor_action_" not in client.get(url_of(Product, "changelist")).text
    assert action_links(client.get(url_of(Product, "change", product.pk)))


def test_a_hosts_change_form_template_is_kept(client, office, product, settings, tmp_path):
    (tmp_path / "own.html").write_text(
        '{% extends "admin/change_form.html" %}{% block form_top %}From the host{% endblock %}'
    )
    settings.TEMPLATES = [{**settings.TEMPLATES[0], "DIRS": [tmp_path]}]

    class Mixed(EditorActionsMixin, admin.ModelAdmin):
        change_form_template = "own.html"

    office(Mixed)
    page = client.get(url_of(Product, "change", product.pk))
    assert "From the host" in page.text
    assert action_links(page)


def test_the_pages_work_under_unfold(client, office, product, settings, monkeypatch):
    # Unfold replaces these while it serves a page, and later tests need Django's back.
    for name in ("AdminForm", "Fieldline"):
        monkeypatch.setattr(admin.helpers, name, getattr(admin.helpers, name))
    monkeypatch.setattr(admin.options, "all_valid", admin.options.all_valid)
    pytest.importorskip("unfold")
    from unfold.admin import ModelAdmin
    from unfold.sites import UnfoldAdminSite

    class Mixed(EditorActionsMixin, ModelAdmin):
        pass

    apps = ["unfold.apps.BasicAppConfig", *settings.INSTALLED_APPS, "django.forms"]
    settings.INSTALLED_APPS = apps
    settings.FORM_RENDERER = "django.forms.renderers.TemplatesSetting"
    office(Mixed, UnfoldAdminSite)
    change_page = client.get(url_of(Product, "change", product.pk))
    assert "/unfold/css/" in change_page.text
    assert action_links(change_page)
    assert "Waiting for approval: 1" in words(submit(client, select(client, [product])))


def test_the_change_page_leads_to_the_confirmation(client, add_action):
    add_action(model="shop.Category", reads=["name"], writes=["blurb"])
    category = Category.objects.create(code="a/b_2F c&d", name="Oak tables for every room")
    page = client.get(url_of(Category, "change", admin.utils.quote(category.pk)))
    assert "?model=shop.category&amp;id=a%2Fb_2F%20c%26d" in page.text
    (link,) = action_links(page)
    batch_page = submit(client, client.get(link))
    (row,) = batch_page.context["progress"].rows
    assert client.get(row.link.url).context["original"] == category


def test_no_buttons_where_nothing_could_start(client, product, product_admin, monkeypatch):
    change = url_of(Product, "change", product.pk)
    assert "Start a task" in client.get(change).text
    for url in (f"{change}?_popup=1", url_of(Product, "add")):
        assert "ea-record-actions" not in client.get(url).text
    assert "editor_action_" not in client.get(url_of(Product, "changelist") + "?_popup=1").text
    monkeypatch.setattr(product_admin, "readonly_fields", ["teaser"])
    assert "ea-record-actions" not in client.get(change).text


def test_the_catalogue_shows_what_this_user_may_do(client, superuser):
    assert "Write teaser One sentence for list pages." in words(client.get(reverse(CATALOGUE)))
    client.force_login(make_user("reader", "view"))
    page = words(client.get(reverse(CATALOGUE)))
    assert "No action is available to you" in page
    assert "Tools page" not in page
    ToolSetting.objects.update(enabled=False)
    client.force_login(superuser)
    assert "Tools page" in words(client.get(reverse(CATALOGUE)))
