import os
from decimal import Decimal

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import Permission, User
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.test import Client
from django.utils import translation

from agent_runtime.models import Configuration, LanguageModel, ToolSetting
from agent_runtime.tools.registry import registry
from approvals.api import pending
from editor_actions.api import FieldAction, start_batch
from editor_site.content.models import ContentElement, Page
from tests.apps.shop.models import Product
from tests.fake_provider import FakeProvider, call

pytest_plugins = [
    f"tests.support.{topic}"
    for topic in (
        "audit",
        "batches",
        "browser",
        "content",
        "inbox",
        "queue",
        "scheduling",
        "site",
        "tasks",
    )
]


def require(found, reason):
    """Skip where something is not installed. CI installs everything, so there it is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return found


def make_user(name, *verbs, approves=False, **fields):
    user = User.objects.create_user(name, password=name, is_staff=True, **fields)
    records = Permission.objects.filter(content_type__app_label__in=["content", "shop"])
    granted = [each for each in records if each.codename.split("_")[0] in verbs]
    if approves:
        granted.append(Permission.objects.get(codename="approve_proposal"))
    user.user_permissions.set(granted)
    return user


def enable(*names):
    ToolSetting.objects.bulk_create(
        [ToolSetting(kind="tool", name=name, enabled=True) for name in names],
        update_conflicts=True,
        update_fields=["enabled"],
        unique_fields=None if connection.vendor == "mysql" else ["kind", "name"],
    )


def make_products(count, **fields):
    fields = {"body": "<p>A sturdy oak table. It seats six.</p>", **fields}
    return [Product.objects.create(title=f"Table {n}", **fields) for n in range(count)]


def make_pages(count, text="<p>The glasshouse opens every day. Tours start at the gate.</p>"):
    pages = [Page.objects.create(title=f"Page {n}", slug=f"page-{n}") for n in range(count)]
    for page in pages:
        ContentElement.objects.create(page=page, header="Welcome", text=text)
    return pages


def fresh(record):
    """The record as stored now. For a user, this also forgets cached permissions."""
    return type(record)._default_manager.get(pk=record.pk)


@pytest.fixture(autouse=True)
def default_language():
    """LocaleMiddleware leaves a request's language active for whichever test comes next."""
    translation.deactivate()


@pytest.fixture(autouse=True)
def media_folder(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path / "media"
    return settings.MEDIA_ROOT


@pytest.fixture
def cached_content_types(db):
    """For counting queries, which would otherwise depend on the test that ran before."""
    ContentType.objects.get_for_models(*apps.get_models(), for_concrete_models=False)


@pytest.fixture
def editor(db):
    return make_user("editor", "view", "add", "change")


@pytest.fixture
def approver(db):
    return make_user("approver", "view", "add", "change", "delete", approves=True)


@pytest.fixture
def superuser(db):
    return User.objects.create_superuser("admin", password="admin")


@pytest.fixture
def configuration(db):
    """The default configuration, with every registered tool enabled."""
    enable(*registry.tools)
    return Configuration.objects.create(name="default", max_output_tokens=500)


@pytest.fixture
def configure(configuration):
    def update(**fields):
        Configuration.objects.filter(pk=configuration.pk).update(**fields)
        configuration.refresh_from_db()

    return update


@pytest.fixture
def fake(settings, configuration):
    """A provider on loopback, reached through the real adapter, with a priced model."""
    with FakeProvider() as provider:
        settings.AGENT_PROVIDERS = {
            "default": {
                "BACKEND": "agent_runtime.providers.OpenAIChat",
                "OPTIONS": {"base_url": provider.url},
            }
        }
        configuration.model = LanguageModel.objects.create(
            name="fake", input_price=Decimal(1), output_price=Decimal(4)
        )
        configuration.save()
        yield provider


@pytest.fixture
def add_tool(monkeypatch, db):
    """Register and enable a tool for one test."""
    monkeypatch.setattr(registry, "tools", dict(registry.tools))
    monkeypatch.setattr(registry, "duplicates", [])

    def add(tool):
        enable(registry.register(tool).name)
        return tool

    return add


@pytest.fixture
def add_action(add_tool):
    def add(**fields):
        defaults = {"name": "job", "label": "Job", "description": "", "instruction": "Do it."}
        return add_tool(FieldAction(**{**defaults, "model": "shop.Product", **fields}))

    return add


@pytest.fixture
def product_admin():
    return admin.site.get_model_admin(Product)


@pytest.fixture
def product(db):
    return make_products(1)[0]


@pytest.fixture
def propose(editor):
    """Run an action on one record as the editor, and return the run."""

    def start(record, action="write_teaser", **options):
        return start_batch(fresh(editor), action, type(record), [record.pk], **options).runs.get()

    return start


@pytest.fixture
def card(fake, approver, product, propose):
    """A waiting proposal to set the product's teaser to "Solid oak."."""
    fake.script(call(teaser="Solid oak."))
    propose(product)
    (proposal,) = pending(approver)
    return proposal


def signed_in_page(browser, live_server, user, **options):
    """A blank page with the user's session. `options` set colour scheme, viewport or locale."""
    client = Client()
    client.force_login(user)
    context = browser.new_context(base_url=live_server.url, **options)
    context.add_cookies(
        [
            {"name": name, "value": each.value, "url": live_server.url}
            for name, each in client.cookies.items()
        ]
    )
    return context.new_page()
