"""Using the editor's pages through the test client, as a browser would."""

import re
from html import unescape

from django.contrib.auth.models import Permission
from django.urls import reverse
from django.utils.html import strip_tags

from tests.apps.shop.models import Product

CATALOGUE = "admin:editor_actions_action_changelist"


def url_of(model, page, *args):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}", args=args)


def words(response):
    content = response.text.partition('id="content-start"')[2] or response.text
    spaced = re.sub("</(dt|dd|li|th|td)>", " ", content)
    return " ".join(unescape(strip_tags(spaced)).split())


def grant(user, *codenames):
    user.user_permissions.add(*Permission.objects.filter(codename__in=codenames))


def select(client, records, action="write_teaser", *, everything=False, query=""):
    data = {
        "action": f"editor_action_{action}",
        "_selected_action": [record.pk for record in records],
        "index": 0,
        "select_across": int(everything),
    }
    return client.post(url_of(type(records[0]), "changelist") + query, data, follow=True)


def paste(client, ids, action="write_teaser", model=Product):
    data = {"action": action, "model": model._meta.label_lower, "ids": ids}
    return client.post(reverse(CATALOGUE), data, follow=True)


def submit(client, page, button="start", headers=None, **changes):
    """Send the confirmation form with what `page` holds. A change to None removes a field."""
    data = dict(re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', page.text))
    inputs = page.context["page"].inputs
    data |= {field.name: field.value() for field in inputs if field.value()}
    data |= {button: "", **changes}
    data = {name: value for name, value in data.items() if value is not None}
    return client.post(page.wsgi_request.get_full_path(), data, follow=True, headers=headers)


def start(client, records, action="write_teaser", **changes):
    page = select(client, records, action)
    if changes:
        page = submit(client, page, "update", **changes)
    return submit(client, page, **changes)
