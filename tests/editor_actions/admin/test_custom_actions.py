import re

import pytest
from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.models import User

from agent_runtime.hosts.admin.host import AdminHost
from agent_runtime.models import ToolSetting
from editor_actions.models import CustomAction
from tests.support.forms import Form
from tests.support.pages import grant, start, url_of, words

ANSWERS = {
    "subject_type": "shop.product",
    "label": "Own teaser",
    "instruction": "Write a teaser.",
    "reads": ["title", "body"],
    "writes": ["teaser"],
    "html": ["body"],
    "enabled": "on",
}


@pytest.fixture(autouse=True)
def manager(editor):
    grant(editor, "change_tool", *(f"{verb}_customaction" for verb in ("add", "change", "delete")))


def add(client, **changes):
    return client.post(url_of(CustomAction, "add"), ANSWERS | changes, follow=True)


def offered(client, model, name):
    page = client.get(url_of(CustomAction, "add"), {"subject_type": model})
    return [value for value, _ in page.context["adminform"].form.fields[name].choices]


def test_an_action_defined_in_the_browser_runs(client, fake, product):
    assert "Product (Shop)" in words(add(client))
    page = start(client, [product], CustomAction.objects.get().wire_name)
    assert "Waiting for approval: 1" in words(page)


def test_only_models_with_the_mixin_can_be_chosen(client, superuser):
    client.force_login(superuser)
    models = client.get(url_of(CustomAction, "add")).context["models"]
    assert "shop.product" in models
    assert "auth.user" not in models
    add(client, subject_type="auth.user", reads=["username"], writes=["first_name"], html=[])
    assert not CustomAction.objects.exists()


def test_only_shown_fields_can_be_chosen(client, product_admin, monkeypatch):
    monkeypatch.setattr(product_admin, "fields", ["title", "teaser", "rating", "category"])
    monkeypatch.setattr(product_admin, "readonly_fields", ["title"])
    assert offered(client, "shop.product", "reads") == ["title", "teaser", "rating", "category"]
    assert offered(client, "shop.product", "writes") == ["teaser", "rating"]
    assert "body is not one of the available choices" in words(add(client))


def test_a_password_is_never_offered(client, superuser, monkeypatch):
    user_admin = admin.site.get_model_admin(User)
    assert isinstance(user_admin, UserAdmin)
    monkeypatch.setattr(AdminHost, "subject_admins", lambda host: [user_admin])
    client.force_login(superuser)
    for name in ("reads", "writes", "html"):
        fields = offered(client, "auth.user", name)
        assert "first_name" in fields
        assert "password" not in fields


def test_the_switch_is_the_tools_and_goes_with_the_action(client):
    add(client)
    row = CustomAction.objects.get()
    change = url_of(CustomAction, "change", row.pk)
    assert client.get(change).context["adminform"].form["enabled"].value() is True
    client.post(change, ANSWERS | {"enabled": ""})
    assert not ToolSetting.objects.get(name=row.wire_name).enabled
    client.post(url_of(CustomAction, "delete", row.pk), {"post": "yes"})
    assert not ToolSetting.objects.exists()


def test_enabling_needs_the_tools_permission(client, editor):
    editor.user_permissions.remove(*editor.user_permissions.filter(codename="change_tool"))
    add(client)
    assert CustomAction.objects.exists()
    assert not ToolSetting.objects.exists()


def test_a_viewer_can_read_but_not_add(client, editor):
    add(client)
    editor.user_permissions.clear()
    grant(editor, "view_customaction")
    page = client.get(url_of(CustomAction, "change", CustomAction.objects.get().pk))
    assert "Write a teaser." in page.text
    assert client.get(url_of(CustomAction, "add")).status_code == 403


def test_an_action_whose_model_is_gone_says_so(client):
    row = CustomAction.objects.create(label="Old", subject_type="shop.gone")
    assert "shop.gone has no admin" in words(client.get(url_of(CustomAction, "changelist")))
    assert client.get(url_of(CustomAction, "change", row.pk)).status_code == 200


@pytest.mark.parametrize("enabled", [True, False])
def test_an_open_form_does_not_flip_the_switch_back(client, enabled):
    add(client, enabled="" if enabled else "on")
    row = CustomAction.objects.get()
    form = Form(client.get(url_of(CustomAction, "change", row.pk)))
    ToolSetting.objects.update_or_create(name=row.wire_name, defaults={"enabled": enabled})
    form.send(label="Renamed")
    assert (CustomAction.objects.get().label, ToolSetting.objects.get().enabled) == (
        "Renamed",
        enabled,
    )


def test_breadcrumbs_lead_only_where_the_user_may_go(client, editor):
    editor.user_permissions.clear()
    grant(editor, "add_customaction")
    crumbs = re.search(
        r"ea-breadcrumbs.*?</div>", client.get(url_of(CustomAction, "add")).text, re.S
    )
    links = re.findall('href="(.*?)"', crumbs[0])
    assert [client.get(link).status_code for link in links] == [200, 200]
