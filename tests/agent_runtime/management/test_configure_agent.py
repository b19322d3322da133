import shlex
from decimal import Decimal

import pytest
from django.core.management import CommandError, call_command

from agent_runtime.models import Budget, Configuration, LanguageModel, ToolSetting

pytestmark = pytest.mark.django_db

EVERYTHING = """--model ' big ' --provider local --input-price 0.15 --output-price ' 0.6'
    --context-size 9000 --sees-images --no-calls-tools --max-output-tokens 0 --daily-requests 11
    --daily-tokens 5000 --daily-cost 2.5 --enable write_teaser, --disable update_page_metadata"""


def configure(arguments):
    call_command("configure_agent", *shlex.split(arguments))


def stored():
    models = (LanguageModel, Configuration, Budget, ToolSetting)
    return [list(model.objects.order_by("pk").values()) for model in models]


@pytest.fixture(autouse=True)
def second_alias(settings):
    settings.AGENT_PROVIDERS = dict.fromkeys(
        ["default", "local"], settings.AGENT_PROVIDERS["default"]
    )


def test_every_option(capsys):
    configure(EVERYTHING)
    configuration, budget = Configuration.objects.get(name="default"), Budget.objects.get()
    model = configuration.model
    assert (model.name, model.provider, model.context_size) == ("big", "local", 9000)
    assert (model.input_price, model.output_price) == (Decimal("0.15"), Decimal("0.6"))
    assert (model.sees_images, model.calls_tools) == (True, False)
    assert configuration.max_output_tokens == 0
    assert (budget.daily_requests, budget.daily_tokens, budget.daily_cost) == (11, 5000, 2.5)
    toggles = dict(ToolSetting.objects.values_list("name", "enabled"))
    assert toggles == {"write_teaser": True, "update_page_metadata": False}
    assert "write_teaser" in capsys.readouterr().out


@pytest.mark.parametrize("again", [EVERYTHING, "", "--model big --provider local"])
def test_repeating_or_leaving_out_changes_nothing(again):
    configure(EVERYTHING)
    before = stored()
    configure(again)
    assert stored() == before


def test_an_empty_value_clears():
    configure(EVERYTHING)
    configure("--daily-requests '' --input-price ''")
    assert Budget.objects.get().daily_requests is None
    assert LanguageModel.objects.get().input_price is None


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("--model m --input-price 0,15", "input_price: “0,15” value must be a decimal number"),
        ("--model m --output-price=-1", "output_price"),
        ("--model m --input-price NaN", "input_price"),
        ("--model m --input-price 1e99", "input_price"),
        ("--model m --context-size 5", "context_size"),
        ("--model m --provider nope", "Choose one of: default, local"),
        ("--model ' '", "name"),
        ("--model m --max-output-tokens ''", "max_output_tokens"),
        ("--model m --daily-requests 1.5", "daily_requests"),
        (f"--model m --daily-tokens {10**30}", "daily_tokens"),
        ("--model m --daily-cost 1 --enable write_teaser nope", "no tool 'nope'"),
        ("--input-price 1", "--model"),
        ("--provider local", "--model"),
    ],
)
def test_a_bad_value_is_named_and_nothing_is_stored(arguments, problem):
    with pytest.raises(CommandError, match=problem):
        configure(arguments)
    assert stored() == [[], [], [], []]


def chosen():
    return Configuration.objects.get().model.name


def test_a_preset_applies_only_when_it_has_changed():
    configure("--preset-model first")
    assert chosen() == "first"
    Configuration.objects.update(model=LanguageModel.objects.create(name="admins"))
    configure("--preset-model first")
    assert chosen() == "admins"
    for name in ("second", "first"):
        configure(f"--preset-model {name}")
        assert chosen() == name


@pytest.mark.parametrize(("preset", "expected"), [("first", "admins"), ("second", "second")])
def test_a_preset_after_an_upgrade_that_did_not_record_the_last(preset, expected):
    configure("--model first")
    configure("--model admins")
    Configuration.objects.update(preset_model=None)
    configure(f"--preset-model {preset}")
    assert chosen() == expected
