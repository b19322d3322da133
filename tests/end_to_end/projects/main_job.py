"""Runs inside a host project: select, confirm, approve and undo, through the admin's pages."""

import gettext
from html.parser import HTMLParser
from pathlib import Path

from django.apps import apps
from django.contrib.auth import get_user_model
from django.contrib.staticfiles import finders
from django.test import Client
from django.urls import reverse

from agent_runtime.engine.runner import get_runner

LOGIN = "owner@example.org"


class Page(HTMLParser):
    """A response's forms as a browser would send them, and the static files that it loads."""

    def __init__(self, response):
        super().__init__()
        assert response.status_code == 200, response
        self.url = response.wsgi_request.get_full_path()
        self.forms, self.files = [], []
        self.feed(response.text)
        for path in (each for each in self.files if each.startswith("/static/")):
            assert finders.find(path.removeprefix("/static/")), path

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        name, value = attributes.get("name"), attributes.get("value") or ""
        if tag == "form":
            self.forms.append((attributes.get("action") or self.url, {}, []))
        elif tag == "input" and (attributes.get("type") == "hidden" or "checked" in attributes):
            self.forms[-1][1][name] = value or "on" * ("checked" in attributes)
        elif tag in ("button", "option") and self.forms:
            self.forms[-1][2].append((name, value))
        elif tag in ("script", "link"):
            self.files += filter(None, [attributes.get("src") or attributes.get("href")])

    def submit(self, client, button, **more):
        """Press the button in every form that has it, and return the answers."""
        forms = [(url, data) for url, data, buttons in self.forms if button in buttons]
        assert forms, f"{self.url} has no button {button}"
        pressed = dict([button]) if button[0] else {}
        return [Page(client.post(url, data | pressed | more, follow=True)) for url, data in forms]


def fill():
    user_model = get_user_model()
    user = user_model(**{user_model.USERNAME_FIELD: LOGIN}, is_staff=True, is_superuser=True)
    user.set_password(LOGIN)
    user.save()
    products = apps.get_model("shop.Product").objects
    for title in ("Oak table", "Ash chair", "Elm shelf"):
        products.create(title=title, body="Made by joiners from solid wood.")
    apps.get_model("flatpages.FlatPage").objects.create(
        url="/about/", title="About", content="Propsed"
    ).sites.add(1)
    return user


def do(client, model, action, field):
    def values():
        return list(model.objects.order_by("pk").values_list(field, flat=True))

    before, keys = values(), list(model.objects.values_list("pk", flat=True))
    name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
    Page(client.get(reverse(f"{name}_change", args=[keys[0]])))
    chosen = f"editor_action_{action}"
    (confirmation,) = Page(client.get(reverse(f"{name}_changelist"))).submit(
        client, (None, chosen), action=chosen, index=0, _selected_action=keys
    )
    confirmation.submit(client, ("start", ""))
    get_runner().join()
    assert values() == before
    inbox = Page(client.get(reverse("admin:approvals_proposal_changelist")))
    inbox.submit(client, ("verdict", "approve"))
    assert values() == ["Proposed"] * len(keys), values()
    token = {"csrfmiddlewaretoken": client.cookies["csrftoken"].value}
    for run in apps.get_model("agent_runtime.Run").objects.filter(action=action):
        Page(client.get(reverse("admin:agent_runtime_run_change", args=[run.pk])))
        undo = reverse("admin:approvals_proposal_undo", args=[run.pk])
        Page(client.post(undo, token, follow=True))
    assert values() == before


def main():
    client = Client(enforce_csrf_checks=True, SERVER_NAME="localhost")
    client.force_login(fill())
    do(client, apps.get_model("shop.Product"), "write_teaser", "teaser")
    do(client, apps.get_model("flatpages.FlatPage"), "proofread", "content")
    index = client.get(reverse("admin:index"))
    for app in index.context_data["app_list"]:
        for url in filter(None, (model["admin_url"] for model in app["models"])):
            Page(client.get(url, follow=True))
    assert gettext.find("django", Path(apps.get_app_config("editor_assets").path, "locale"), ["de"])
