import pytest
from django.apps import apps
from django.db import connection

from agent_runtime.checks import check_database, check_runtime
from agent_runtime.models import LanguageModel

OFFLINE = {"BACKEND": "agent_runtime.providers.Offline"}


class ShopElsewhere:
    def db_for_write(self, model, **hints):
        return "elsewhere" if model._meta.app_label == "shop" else None


def found(messages):
    assert all(message.hint for message in messages)
    return {message.id.removeprefix("agent_runtime.") for message in messages}


def test_a_sound_project_passes(db):
    LanguageModel.objects.create(name="m")
    assert check_runtime() + check_database(["default"]) == []


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("AGENT_PROVIDERS", {"other": OFFLINE}, "E001"),
        ("AGENT_PROVIDERS", {"default": {}}, "E002"),
        ("AGENT_PROVIDERS", {"default": {"BACKEND": "no.such.Backend"}}, "E002"),
        ("AGENT_PROVIDERS", {"default": {**OFFLINE, "OPTION": {}}}, "E002"),
        ("AGENT_PROVIDERS", {"default": {**OFFLINE, "TRUST_ZONE": "home"}}, "E002"),
        ("AGENT_PROVIDERS", {"default": {**OFFLINE, "CONCURRENCY": 0}}, "E002"),
        ("AGENT_GUARDRAILS", ["no.such.Guardrail"], "E003"),
        ("AGENT_PREPARE_REQUEST", "no.such.function", "E003"),
        ("DATABASE_ROUTERS", [ShopElsewhere()], "E007"),
    ],
)
def test_a_mistake_in_the_settings(settings, name, value, expected):
    setattr(settings, name, value)
    assert found(check_runtime()) == {expected}


def test_a_key_in_the_wrong_place_is_not_printed(settings):
    settings.AGENT_PROVIDERS = {"default": "sk-secret"}
    (message,) = check_runtime()
    assert "must be a dictionary" in message.msg
    assert "secret" not in message.msg


def test_missing_admin(monkeypatch):
    others = {label: app for label, app in apps.app_configs.items() if label != "admin"}
    monkeypatch.setattr(apps, "app_configs", others)
    assert found(check_runtime()) == {"E004"}


def test_duplicate_tool(add_action):
    add_action(name="write_teaser", reads=["title"], writes=["teaser"])
    assert found(check_runtime()) == {"E005"}


def test_unknown_model(add_action):
    add_action(model="shop.Missing", reads=["title"], writes=["teaser"])
    assert found(check_runtime()) == {"E006"}


def test_unsupported_database(monkeypatch):
    monkeypatch.setattr(connection, "vendor", "oracle")
    assert found(check_database(["default"])) == {"E008"}


def test_model_of_an_unknown_provider(db):
    LanguageModel.objects.create(name="m", provider="gone")
    assert found(check_database(["default"])) == {"W001"}
    assert check_database(None) == []
