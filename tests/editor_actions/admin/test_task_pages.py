import re
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone
from django.utils.html import escape

from agent_runtime.api import Status, Termination, cancel_tasks, continue_task, open_conversation
from agent_runtime.models import Conversation, Root, Run, ToolSetting
from approvals.api import approve, ask_for_changes, deny, undo
from tests.conftest import fresh, make_user
from tests.fake_provider import call, error, text
from tests.support.tasks import PLAN, TOOLS, approve_latest, latest, other_configuration

JUNK = ["", "0", "9" * 40, "x%00y", "-1", "%F0%9F%92%A5", "a.b.c"]


def url(name, *args):
    return reverse(f"admin:editor_actions_task_{name}", args=args)


@pytest.fixture(autouse=True)
def signed_in(client, editor):
    client.force_login(editor)


@pytest.fixture
def start_url(product, look):
    return f"{url('add')}?model=shop.product&id={product.pk}"


@pytest.fixture
def shown(client, conversation):
    return lambda **headers: client.get(url("change", conversation.pk), headers=headers).text


def filled(**fields):
    return {"key": uuid4(), "text": "Get this ready.", "tools": TOOLS, **fields}


class TestStartPage:
    def test_it_offers_what_passes_and_shows_the_limits(self, client, fake, start_url):
        ToolSetting.objects.filter(name="page_tree").update(enabled=False)
        page = client.get(start_url).text
        assert all(each in page for each in ("Write teaser", "Look", "300,000", "900"))
        assert not any(each in page for each in ("page_tree", "update_page_metadata", "Offline"))

    def test_a_field_that_is_read_only_takes_its_writer_away(
        self, client, fake, start_url, product_admin, monkeypatch
    ):
        monkeypatch.setattr(product_admin, "readonly_fields", ["teaser"])
        assert "write_teaser" not in client.get(start_url).text
        assert "no longer available" in client.post(start_url, filled()).text
        assert fake.count == 0

    def test_it_says_that_offline_is_no_language_model(self, client, configuration, start_url):
        assert "No language model is connected" in client.get(start_url).text

    def test_submitting_twice_starts_one_task(self, client, fake, start_url):
        fake.answer, form = text(PLAN), filled(plan_only="false")
        first, second = client.post(start_url, form), client.post(start_url, form)
        assert first.url == second.url == url("change", Conversation.objects.get().pk)
        assert (fake.count, latest().status) == (1, Status.WAITING)

    def test_plan_only(self, client, fake, start_url):
        fake.answer = text(PLAN)
        client.post(start_url, filled(plan_only="true"))
        assert Run.objects.get().outcome == Termination.FINISHED

    def test_a_refusal_keeps_the_text(self, client, fake, start_url):
        ToolSetting.objects.filter(name="look").update(configuration=other_configuration())
        page = client.post(start_url, filled(text="My own words.")).text
        assert "task of its own" in page
        assert "My own words." in page
        assert not Conversation.objects.exists()

    @pytest.mark.parametrize(
        "fault", [{"text": "a\x00"}, {"text": "x" * 4001}, {"tools": []}, {"key": "x"}]
    )
    def test_a_bad_form_starts_nothing(self, fault, client, fake, start_url):
        assert "errorlist" in client.post(start_url, filled(**fault)).text
        assert not Run.objects.exists()

    def test_a_new_task_stays_in_the_conversation(self, client, fake, start, conversation):
        fake.answer = text(PLAN)
        first = start(plan_only=True)
        client.post(f"{url('add')}?conversation={conversation.pk}", filled())
        assert latest().conversation == conversation
        assert latest().root != first.root

    def test_only_models_that_opted_in_are_subjects(self, client, superuser):
        client.force_login(superuser)
        assert client.get(f"{url('add')}?model=auth.user&id={superuser.pk}").status_code == 404


class TestTaskPage:
    def test_it_tells_the_whole_conversation_in_order(self, fake, start, approver, shown):
        fake.script(
            *(call("look"), text(PLAN)),
            *(call("write_teaser", teaser="Solid oak."), text("<b>All</b> done.")),
        )
        start()
        assert f"?run={latest().pk}" in shown()
        approve_latest(approver, edits={"plan": "1. Only write."})
        approve_latest(approver)
        undo(approver, latest().pk)
        page = shown()
        told = ["Get this ready.", "Planner used “Look”", PLAN, "1. Only write.", "Change applied"]
        told += ["Solid oak.", "&lt;b&gt;All&lt;/b&gt; done.", "Change undone"]
        places = [page.index(each) for each in told]
        assert places == sorted(places)
        assert "480 of 300,000 tokens" in page

    def test_an_approved_plan_is_shown_once(self, fake, start, approver, shown):
        fake.script(text(PLAN), text("Done."))
        start()
        approve_latest(approver)
        assert shown().count(PLAN) == 1

    def test_values_read_as_on_the_card(self, fake, start, add_action, shown):
        add_action(reads=["title"], writes=["size", "rating"])
        fake.script(call("job", size="l", rating=0))
        start(tools=["job"], plan=False)
        assert re.findall(r"<dd[^>]*>(.*?)</dd>", shown()) == ["Large", "0"]

    @pytest.mark.parametrize("verbs", [(), ("view",), ("change",)])
    def test_each_breadcrumb_opens(self, verbs, client, fake, start, conversation):
        start(tools=[], plan=False)
        user = make_user("other", *verbs)
        Conversation.objects.update(requester=user)
        client.force_login(user)
        for path in [url("changelist"), *([url("change", conversation.pk)] if verbs else [])]:
            crumbs = re.search(r'class="breadcrumbs.*?</div>', client.get(path).text, re.DOTALL)
            links = re.findall(r'href="(.*?)"', crumbs[0])
            assert {client.get(link).status_code for link in links} == {200}

    def test_it_says_why_a_card_is_back_unchanged(self, fake, start, approver, shown):
        fake.script(text(PLAN), error(401))
        plan = start()
        ask_for_changes(approver, plan.pk, plan.digest, "Shorter.")
        assert f"approve it. {escape(fresh(plan).setback)}</span>" in shown()

    def test_it_shows_a_denial_and_a_notice(self, fake, start, approver, configure, shown):
        fake.script(text(PLAN))
        plan = start()
        deny(approver, plan.pk, plan.digest, "Too much.")
        configure(root_token_limit=10)
        start(plan=False)
        assert "Too much." in shown()
        assert "The token limit is reached." in shown()

    def test_missing_usage_is_unknown(self, fake, start, shown):
        fake.script(text(PLAN, usage=None))
        plan = start()
        assert f'unknown <span class="ea-quiet">{plan.tokens} estimated' in shown()

    def test_after_a_reset_earlier_runs_keep_their_figures(
        self, client, fake, start, conversation, shown
    ):
        fake.script(text(PLAN, usage=(1000, 234)))
        start(plan_only=True)
        client.post(url("reset", conversation.pk))
        page = shown()
        assert all(each in page for each in (">0 of 300,000", "1,234", "Earlier budget"))

    @pytest.mark.parametrize(
        ("review", "advice", "role"),
        [(True, "Continue to plan again", "planner"), (False, "Continue to start", "executor")],
    )
    def test_it_polls_until_the_sweep_ends_a_dead_run(
        self, review, advice, role, fake, configure, start, shown, settings, client, conversation
    ):
        configure(review_plan=review)
        settings.AGENT_RUNNER = "agent_runtime.runners.Command"
        start(background=True)
        fragment = shown(hx_request="true")
        assert "hx-trigger" in fragment
        assert "<html" not in fragment
        past = timezone.now() - timedelta(seconds=1)
        Run.objects.update(status="running", background=False, lease_ends_at=past)
        page = shown()
        assert "hx-trigger" not in page
        assert advice in page
        client.post(url("continue", conversation.pk), {"key": uuid4()})
        assert latest().job == role

    def test_continuing_twice_continues_once(self, client, fake, start, conversation, shown):
        fake.answer, form = text("Done."), {"key": uuid4(), "text": "And the title."}
        start(plan=False)
        answers = [client.post(url("continue", conversation.pk), form) for _ in range(2)]
        assert [each.status_code for each in answers] == [302, 302]
        assert (fake.count, latest().note) == (2, "Get this ready.\n\nAnd the title.")
        page = shown()
        assert (page.count("Get this ready."), page.count("And the title.")) == (1, 1)

    def test_continuing_too_early_keeps_the_text(self, client, fake, start, conversation):
        start(tools=[])
        page = client.post(url("continue", conversation.pk), filled(text="My own words.")).text
        assert "still under way" in page
        assert "My own words." in page

    def test_cancel(self, client, fake, start, conversation):
        start(tools=[])
        client.post(url("cancel", conversation.pk))
        assert Run.objects.get().outcome == Termination.CANCELLED

    @pytest.mark.usefixtures("cached_content_types")
    def test_queries_do_not_grow_with_the_conversation(
        self, fake, start, approver, editor, conversation, shown
    ):
        def queries_after_a_write(teaser):
            fake.script(call("look"), call("write_teaser", teaser=teaser), text("Done."))
            continue_task(editor, conversation)
            approve_latest(approver)
            with CaptureQueriesContext(connection) as queries:
                shown()
            return len(queries)

        start(plan=False, tools=TOOLS)
        assert len({queries_after_a_write(teaser) for teaser in ("Oak.", "Elm.", "Ash.")}) == 1


class TestTwoTasks:
    @pytest.fixture
    def tasks(self, fake, start, approver):
        """The older task has the conversation's last run."""
        fake.answer = text(PLAN)
        older, newer = start("Write the teaser.", scope="12"), start("Check the title.")
        approve(approver, older.pk, older.digest)
        return older, newer

    def test_the_page_keeps_them_apart(self, tasks, shown):
        own, others = shown().split("Other tasks in this conversation")
        assert ("Check the title." in own, "Check the title." in others) == (True, False)
        assert ("Reply" in own, "Reply" in others) == (False, True)
        assert "120 of 300,000" in own

    def test_each_continues_on_its_own_counter(self, tasks, client, approver, conversation):
        older, newer = tasks
        deny(approver, newer.pk, newer.digest)
        client.post(url("continue", conversation.pk), {"key": uuid4()})
        assert (latest().note, latest().root) == (newer.note, newer.root)
        client.post(f"{url('continue', conversation.pk)}?run={older.pk}", {"key": uuid4()})
        assert (latest().note, latest().root) == (older.note, older.root)
        assert Root.objects.count() == 2

    def test_cancel_stops_the_one_shown(self, tasks, client, conversation):
        older, newer = tasks
        client.post(f"{url('cancel', conversation.pk)}?run={older.pk}")
        assert fresh(newer).status == Status.WAITING
        client.post(f"{url('cancel', conversation.pk)}?run={newer.pk}")
        assert fresh(newer).status == Status.CANCELLED

    def test_the_list_has_a_row_for_each(self, tasks, client):
        page = client.get(url("changelist")).text
        assert re.findall(r"\?run=(\d+)", page) == [str(run.pk) for run in reversed(tasks)]

    def test_only_a_run_of_the_conversation_names_a_task(self, tasks, client, editor, product):
        other = url("change", open_conversation(editor, product).pk)
        assert client.get(other).status_code == 200
        for run in (tasks[0].pk, *JUNK):
            assert client.get(f"{other}?run={run}").status_code == 404


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (text("Done."), "Applied"),
        (error(400), "Failed"),
        (call("write_teaser", teaser="Elm."), "Cancelled"),
        (call("look", usage=(300_000, 1)), "Stopped by the budget"),
    ],
)
def test_the_list_says_how_a_task_ended_after_a_write(
    answer, outcome, client, fake, start, editor, approver, conversation
):
    fake.script(call("write_teaser", teaser="Oak."), answer)
    start(plan=False)
    approve_latest(approver)
    cancel_tasks(editor, conversation)
    page = client.get(url("changelist")).text
    assert f"<td>{outcome}<" in page
    assert ("Its approved changes stay." in page) == (outcome != "Applied")


class TestRights:
    @pytest.fixture(autouse=True)
    def task(self, fake, start):
        fake.script(call("write_teaser", teaser="Solid oak."))
        return start(plan=False)

    @pytest.mark.parametrize("button", ["continue", "reset", "cancel"])
    def test_only_the_requester_acts_and_only_by_post(
        self, button, client, superuser, conversation, shown
    ):
        assert client.get(url(button, conversation.pk)).status_code == 405
        client.force_login(superuser)
        assert "Get this ready." in shown()
        assert url(button, conversation.pk) not in shown()
        assert client.post(url(button, conversation.pk), filled()).status_code == 403
        assert client.get(f"{url('add')}?conversation={conversation.pk}").status_code == 403

    def test_without_the_record_there_is_no_page(self, client, editor, conversation, start_url):
        editor.user_permissions.clear()
        assert client.get(url("change", conversation.pk)).status_code == 404
        assert client.get(start_url).status_code == 404
        assert "Get this ready." not in client.get(url("changelist")).text

    def test_starting_needs_the_right_to_change(self, client, start_url):
        client.force_login(make_user("reader", "view"))
        assert client.get(start_url).status_code == 403

    def test_a_hidden_field_stays_hidden(self, product_admin, monkeypatch, shown):
        assert "Solid oak." in shown()
        monkeypatch.setattr(product_admin, "exclude", ["teaser"])
        assert "Solid oak." not in shown()

    def test_the_list_holds_ones_own_tasks(self, client, approver):
        assert "Get this ready." in client.get(url("changelist")).text
        client.force_login(approver)
        assert "Get this ready." not in client.get(url("changelist")).text

    @pytest.mark.parametrize("junk", JUNK)
    def test_junk_finds_nothing(self, junk, client):
        queries = [f"model={junk}&id=1", f"model=content.page&id={junk}", f"conversation={junk}"]
        for query in queries:
            assert client.get(f"{url('add')}?{query}").status_code == 404
        assert client.get(f"{url('changelist')}{junk}x/").status_code == 404
        assert client.get(f"{url('changelist')}?page={junk}").status_code == 200
