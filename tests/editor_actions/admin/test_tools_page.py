import pytest
from django.contrib.admin.models import LogEntry
from pydantic import BaseModel

from agent_runtime.api import ReadTool, register, run
from agent_runtime.models import Configuration, ToolSetting
from agent_runtime.tools.gate import Policy
from editor_actions.models import Tool
from tests.support.forms import Form
from tests.support.pages import grant, start, url_of, words


class Lookup(ReadTool):
    name, description, group = "lookup", "Finds a customer.", "crm"

    class arguments(BaseModel):
        pass

    def read(self, context, arguments):
        return "Nobody."


@pytest.fixture
def manager(editor):
    grant(editor, "change_tool")


def toggle(client, name, enabled, kind="tool", **options):
    data = {"kind": kind, "name": name, "enabled": enabled}
    return client.post(url_of(Tool, "toggle"), data, **options)


def is_enabled(name):
    return Policy().is_enabled(Policy().tool(name))


def test_viewing_and_changing_each_need_their_permission(client, editor):
    assert client.get(url_of(Tool, "changelist")).status_code == 403
    grant(editor, "view_tool")
    page = words(client.get(url_of(Tool, "changelist")))
    assert "✎ Write teaser One sentence for list pages. Writes · Products" in page
    assert "Data class: Editorial · write_teaser" in page
    assert toggle(client, "write_teaser", 1).status_code == 403
    assert client.post(url_of(Tool, "settings", "write_teaser")).status_code == 403


def test_a_toggle_sets_a_value_and_is_logged_once(client, manager):
    assert toggle(client, "write_teaser", 1).status_code == 302
    fragment = toggle(client, "write_teaser", 1, headers={"HX-Request": "true"})
    assert 'id="switch-tool-write_teaser" role="switch" aria-checked="true"' in fragment.text
    assert is_enabled("write_teaser")
    entries = LogEntry.objects.values_list("object_repr", "change_message")
    assert entries.get() == ("Write teaser", "Switched on.")
    page = toggle(client, "editing", 0, "group", follow=True)
    assert "Its group is switched off" in words(page)
    assert not is_enabled("write_teaser")


def test_only_what_exists_can_be_toggled(client, manager):
    for arguments in (("nope", 1), ("\x00", 1), ("write_teaser", 2), ("write_teaser", 1, "group")):
        assert toggle(client, *arguments).status_code == 404
    assert client.get(url_of(Tool, "toggle")).status_code == 405
    assert client.get(url_of(Tool, "settings", "nope")).status_code == 404
    assert not ToolSetting.objects.exists()


def test_hints_say_what_keeps_a_tool_out(client, manager, add_tool, configure):
    add_tool(Lookup())
    page = words(client.get(url_of(Tool, "changelist")))
    assert "Confidential · lookup · Settings: lookup The trust zone of the provider" in page
    configure(allowed_groups=["crm"])
    assert "does not allow this group" in words(client.get(url_of(Tool, "changelist")))


def test_settings_leave_the_switch_alone(client, manager, add_action):
    register(Lookup())
    for name, expected in (("lookup", True), ("write_teaser", False)):
        client.post(url_of(Tool, "settings", name), {"instruction": "Be brief."})
        assert ToolSetting.objects.get(name=name).instruction == "Be brief."
        assert is_enabled(name) is expected


def test_own_settings_reach_the_request(client, manager, fake, configuration, product):
    own = Configuration.objects.create(name="own", model=configuration.model, style_guide="Plain.")
    data = {"configuration": own.pk, "instruction": "Never say sturdy."}
    client.post(url_of(Tool, "settings", "write_teaser"), data)
    toggle(client, "write_teaser", 0)
    toggle(client, "write_teaser", 1)
    start(client, [product])
    assert "Never say sturdy." in str(fake.requests)
    assert "Plain." in str(fake.requests)


def test_a_broken_declaration_is_dropped_and_its_tool_runs(
    client, manager, fake, add_action, editor, product, caplog
):
    add_action(label="", reads=["title"], writes=["teaser"])
    assert "job Save the new values." in words(client.get(url_of(Tool, "changelist")))
    assert "The declaration of the tool 'job' is dropped" in caplog.text
    assert run(editor, "Write.", tools=["job"], subject=product).status == "waiting"


def test_a_configuration_that_nobody_can_use_is_pointed_out(client, manager, fake, configure):
    assert "The configuration" not in words(client.get(url_of(Tool, "changelist")))
    configure(has_lost_group=True)
    assert "have been deleted" in words(client.get(url_of(Tool, "changelist")))
    configure(model=None)
    assert "“default” names no language model" in words(client.get(url_of(Tool, "changelist")))


def test_open_settings_keep_a_configuration_chosen_meanwhile(client, manager):
    form = Form(client.get(url_of(Tool, "settings", "write_teaser")))
    local = Configuration.objects.create(name="local")
    ToolSetting.objects.create(name="write_teaser", configuration=local)
    form.send(instruction="Be brief.")
    setting = ToolSetting.objects.get()
    assert (setting.configuration, setting.instruction) == (local, "Be brief.")
