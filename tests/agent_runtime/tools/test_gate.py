import pytest
from django.contrib.auth.models import Group as UserGroup
from django.core.exceptions import ImproperlyConfigured
from django.test.utils import isolate_apps

from agent_runtime.api import Access, DataClass, Group, ReadTool
from agent_runtime.models import ToolSetting
from agent_runtime.tools.gate import Gate
from agent_runtime.tools.groups import GROUP_DATA_CLASSES, group_label
from agent_runtime.tools.registry import registry
from tests.conftest import fresh


class Orders(ReadTool):
    name, description, group = "orders", "List orders.", "acme"

    def read(self, context, arguments):
        return []


@pytest.fixture
def refusal(editor, configuration):
    def ask(name="write_teaser"):
        gate = Gate(Access(fresh(editor), "admin"))
        return gate.refusal(name, gate.policy.default_configuration)

    return ask


def test_an_enabled_tool_passes(refusal):
    assert refusal() == ""
    assert "does not exist" in refusal("unknown")


def test_only_writers_start_switched_off(refusal):
    ToolSetting.objects.all().delete()
    assert refusal() == "The tool “Write teaser” is switched off."
    assert refusal("read_record") == ""


def test_a_group_switches_its_tools_off(refusal):
    ToolSetting.objects.create(kind="group", name="editing", enabled=False)
    assert "switched off" in refusal()


def test_a_tools_own_permission(refusal, add_action):
    add_action(reads=["title"], writes=["teaser"], permission="shop.delete_product")
    assert "No permission" in refusal("job")


def test_a_configuration_allows_only_its_groups(refusal, configure):
    configure(allowed_groups=["content"])
    assert "does not allow" in refusal()


def test_a_configuration_for_some_groups(refusal, configuration, editor):
    groups = [UserGroup.objects.create(name=name) for name in "ab"]
    configuration.user_groups.set(groups)
    assert "configuration" in refusal()
    editor.groups.add(groups[1])
    assert refusal() == ""


@pytest.mark.parametrize("through_proxy", [False, True])
@pytest.mark.parametrize("one_by_one", [False, True])
@isolate_apps("tests.apps.shop")
def test_deleting_the_permitted_groups_opens_nothing(
    refusal, configuration, one_by_one, through_proxy
):
    class Team(UserGroup):
        class Meta:
            app_label, proxy = "shop", True

    configuration.user_groups.set(UserGroup.objects.create(name=name) for name in "ab")
    groups = (Team if through_proxy else UserGroup).objects.all()
    for each in groups if one_by_one else [groups]:
        each.delete()
    assert "No permission to use the configuration" in refusal()


def test_a_user_who_cannot_enter_the_admin(refusal, editor):
    type(editor).objects.update(is_staff=False)
    assert "no access" in refusal()


def test_a_provider_that_left_the_settings(fake, refusal, configuration):
    type(configuration.model).objects.update(provider="gone")
    assert "gone" in refusal()


@pytest.mark.parametrize(
    ("zone", "admitted"),
    [
        ("untrusted", ["open"]),
        ("external", ["open", "write_teaser"]),
        ("local", ["open", "write_teaser", "orders"]),
    ],
)
def test_data_stays_within_the_trust_zone(refusal, settings, add_tool, zone, admitted):
    class Open(Orders):
        name, data_class = "open", DataClass.PUBLIC

    add_tool(Orders())
    add_tool(Open())
    settings.AGENT_PROVIDERS = {
        "default": {**settings.AGENT_PROVIDERS["default"], "TRUST_ZONE": zone}
    }
    assert [name for name in ("open", "write_teaser", "orders") if not refusal(name)] == admitted


def test_built_in_groups_are_complete_and_others_keep_their_name():
    assert set(GROUP_DATA_CLASSES) == set(Group)
    assert {tool.group for tool in registry.tools.values()} == set(Group)
    assert (group_label("editing"), group_label("acme")) == ("Editing", "acme")


@pytest.mark.parametrize("name", ["", "two words", "1st", "x" * 65, "custom_1"])
def test_a_name_that_providers_reject_is_refused(add_action, name):
    with pytest.raises(ImproperlyConfigured, match="cannot name a tool"):
        add_action(name=name, reads=["title"], writes=["teaser"])


def test_a_class_is_not_a_tool():
    with pytest.raises(ImproperlyConfigured, match="instance"):
        registry.register(Orders)
