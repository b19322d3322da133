from decimal import Decimal

import pytest
from django.contrib.admin import AdminSite
from django.contrib.auth.models import Group
from django.db import connection
from django.urls import path, reverse

from agent_runtime import admin as runtime_admin
from agent_runtime.engine import steps
from agent_runtime.models import Budget, Configuration, LanguageModel, Meter, Reservation, Run
from agent_runtime.tools.gate import Policy
from approvals import admin as approvals_admin
from tests.conftest import fresh, make_user
from tests.fake_provider import cut_off, error, text
from tests.support.forms import Form

# It has no admin for users.
bare_site = AdminSite(name="bare")
runtime_admin.install(bare_site)
approvals_admin.install(bare_site)
urlpatterns = [path("bare/", bare_site.urls)]

OFFLINE = "is not a language model"
LIMITS = {
    "max_output_tokens": 100,
    "round_limit": 3,
    "root_token_limit": 0,
    "root_time_limit": 0,
    "run_token_limit": 0,
    "planner": "none",
}


def url(name, *args):
    return reverse(f"admin:agent_runtime_{name}", args=args)


def press_test(client, model):
    response = client.post(url("languagemodel_connection", model.pk), follow=True)
    (message,) = response.context["messages"]
    return str(message)


def test_provider_is_chosen_from_the_aliases(boss):
    assert '<option value="default" selected>' in boss.get(url("languagemodel_add")).text
    values = {"name": "m", "provider": "nope", "context_size": 1000}
    assert "no such provider" in boss.post(url("languagemodel_add"), values).text
    boss.post(url("languagemodel_add"), {**values, "provider": "default", "input_price": "0.15"})
    assert LanguageModel.objects.get().input_price == Decimal("0.15")


def test_offline_is_explained(boss, configuration):
    model = LanguageModel.objects.create(name="m")
    for page in (url("languagemodel_changelist"), url("configuration_change", configuration.pk)):
        assert OFFLINE in boss.get(page).text
    assert "not a language model" in press_test(boss, model)


def test_a_real_provider_gets_no_such_notice(boss, fake, configuration):
    page = boss.get(url("languagemodel_change", configuration.model_id)).text
    assert OFFLINE not in page
    assert "Test connection" in page


@pytest.mark.parametrize("answer", [text("OK"), cut_off()])
def test_connection_test_tries_that_model_and_is_charged(boss, superuser, fake, configure, answer):
    configure(style_guide="Secret style")
    other = LanguageModel.objects.create(name="other", input_price=1, output_price=1)
    fake.script(answer)
    assert "“other” answered" in press_test(boss, other)
    (request,) = fake.requests
    assert request["model"] == "other"
    assert "Secret style" not in str(request)
    meter = Meter.objects.get()
    assert (meter.user, meter.requests, meter.cost > 0) == (superuser, 1, True)
    assert Configuration.objects.get().model.name == "fake"


@pytest.mark.parametrize("status", [401, 404, 500])
def test_connection_failure_is_explained_without_the_key(boss, fake, settings, status):
    entry, key = settings.AGENT_PROVIDERS["default"], "sk-very-secret-0123456789"
    settings.AGENT_PROVIDERS = {
        "default": {**entry, "OPTIONS": {**entry["OPTIONS"], "api_key": key}}
    }
    fake.script(error(status, f"Trouble with {key}"))
    message = press_test(boss, LanguageModel.objects.get())
    assert message == f"The connection test failed. {Run.objects.get().explanation}"
    assert Run.objects.get().explanation
    assert key not in message
    assert fake.count == 1


def test_connection_test_obeys_the_budget(boss, fake):
    Budget.objects.create(daily_requests=0)
    assert "too little left" in press_test(boss, LanguageModel.objects.get())
    assert fake.count == 0


def test_connection_test_names_an_unknown_alias(boss):
    assert "“gone”" in press_test(boss, LanguageModel.objects.create(name="m", provider="gone"))


def test_connection_test_needs_post_and_change_permission(boss, browse, editor, fake):
    address = url("languagemodel_connection", LanguageModel.objects.get().pk)
    assert boss.get(address).status_code == 405
    assert browse(editor, "view_languagemodel").post(address).status_code == 403
    assert boss.post(url("languagemodel_connection", 10**30)).status_code == 404
    assert fake.count == 0


def test_connection_test_holds_no_transaction(transactional_db, boss, fake, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    committed, send = [], steps.send

    def look_from_the_sending_thread(step):
        committed.append(Reservation.objects.count())
        connection.close()
        return send(step)

    monkeypatch.setattr(steps, "send", look_from_the_sending_thread)
    assert "answered" in press_test(boss, LanguageModel.objects.get())
    assert committed == [1]


def test_default_configuration_appears_and_stays(boss):
    boss.get(url("configuration_changelist"))
    default = Configuration.objects.get(name="default")
    boss.post(url("configuration_change", default.pk), {**LIMITS, "name": "other"})
    assert boss.post(url("configuration_delete", default.pk), {"post": "yes"}).status_code == 403
    selected = {"action": "delete_selected", "_selected_action": default.pk, "post": "yes"}
    assert boss.post(url("configuration_changelist"), selected).status_code == 403
    assert (fresh(default).name, fresh(default).round_limit) == ("default", 3)


def test_groups_include_third_parties_and_removed_ones(boss, add_action, monkeypatch):
    monkeypatch.setitem(vars(add_action(reads=["title"], writes=["teaser"])), "group", "acme")
    own = Configuration.objects.create(name="own", allowed_groups=["removed"])
    address = url("configuration_change", own.pk)
    choices = dict(boss.get(address).context["adminform"].form.fields["allowed_groups"].choices)
    assert {"content", "acme", "removed"} <= choices.keys()
    boss.post(address, {**LIMITS, "name": "own", "allowed_groups": ["acme", "content"]})
    assert fresh(own).allowed_groups == ["acme", "content"]


def test_viewers_can_read_every_form(browse, editor, fake, configuration):
    client = browse(editor, "view_budget", "view_configuration", "view_languagemodel")
    rows = (Budget.objects.create(user=editor), configuration, configuration.model)
    for row in rows:
        page = client.get(url(f"{row._meta.model_name}_change", row.pk))
        assert str(row) in page.text
        assert "Test connection" not in page.text


@pytest.mark.urls(__name__)
def test_everything_works_on_a_site_without_users(boss, editor):
    boss.post("/bare/agent_runtime/budget/add/", {"user": " editor ", "daily_requests": 5})
    budget = Budget.objects.get(user=editor, daily_requests=5)
    assert 'value="editor"' in boss.get(f"/bare/agent_runtime/budget/{budget.pk}/change/").text
    for page in ("agent_runtime/run", "agent_runtime/meter", "approvals/verdict"):
        assert boss.get(f"/bare/{page}/").status_code == 200


def test_budget_mistakes_are_named(boss, editor, configuration):
    Budget.objects.bulk_create([Budget(), Budget(user=make_user("ann"))])
    for values, problem in [
        ({"user": "nobody"}, "Nobody signs in"),
        ({"user": "ann"}, "already exists"),
        ({"user": "editor", "configuration": configuration.pk}, "not both"),
        ({}, "already a default"),
    ]:
        assert problem in boss.post(url("budget_add"), values).text
    assert Budget.objects.count() == 2


def test_connection_test_saves_and_uses_typed_prices(boss, fake, configuration):
    address = url("languagemodel_change", configuration.model_id)
    values = Form(boss.get(address)).values | {"_test": "", "output_price": 900}
    assert 'value="900"' in boss.post(address, values | {"input_price": -1}).text
    assert fake.count == 0
    assert "answered" in boss.post(address, values, follow=True).text
    assert LanguageModel.objects.get().output_price == 900


def test_money_fields_name_the_currency(browse, boss, editor, fake, configuration, settings):
    settings.AGENT_CURRENCY = "EUR"
    viewer = browse(editor, "view_budget", "view_languagemodel")
    labels = {configuration.model: "Input price", Budget.objects.create(): "Cost per day"}
    for row, label in labels.items():
        name = row._meta.model_name
        for page in (url(f"{name}_changelist"), url(f"{name}_change", row.pk)):
            assert f"{label} (EUR)" in boss.get(page).text
            assert f"{label} (EUR)" in viewer.get(page).text


def test_a_configuration_that_lost_its_group_opens_only_on_request(boss, configuration):
    group = Group.objects.create(name="Legal")
    configuration.user_groups.add(group)
    address = url("configuration_change", configuration.pk)
    opened_before = Form(boss.get(address))
    assert "Open to all users" not in boss.get(address).text
    boss.post(reverse("admin:auth_group_delete", args=[group.pk]), {"post": "yes"})
    assert "Open to all users" in boss.get(address).text
    for form in (opened_before, Form(boss.get(address))):
        assert form.send().status_code == 302
        assert Policy().permitted_groups(configuration) == set()
    Form(boss.get(address)).send(reopen="on")
    assert Policy().permitted_groups(configuration) is None


def test_open_forms_keep_what_was_tightened_meanwhile(boss, configuration, configure, editor):
    budget = Budget.objects.create(user=editor)
    pages = [url("configuration_change", configuration.pk), url("budget_change", budget.pk)]
    forms = [Form(boss.get(page)) for page in pages]
    configure(second_approver=True, allowed_groups=["content"])
    Budget.objects.update(daily_cost=1)
    assert [form.send().status_code for form in forms] == [302, 302]
    assert fresh(configuration).second_approver
    assert (fresh(configuration).allowed_groups, fresh(budget).daily_cost) == (["content"], 1)


def test_breadcrumbs_skip_an_app_that_the_user_may_not_open(browse, editor, card):
    page = browse(editor).get(url("run_change", card.run_id))
    assert (page.status_code, 'href="/admin/agent_runtime/"' in page.text) == (200, False)
