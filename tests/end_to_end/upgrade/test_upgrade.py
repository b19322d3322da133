"""What version 0.1 has stored opens after `migrate`, and its work can be finished."""

import csv
import html
import json
import re
from decimal import Decimal

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client, TestCase

from agent_runtime.api import continue_task, run
from agent_runtime.models import Run
from approvals.api import Refused, Why, approve, ask_for_changes, deny, pending, undo, withdraw
from editor_actions.api import NotOffered, plan_batch, start_batch
from editor_actions.models import CustomAction
from editor_site.content.models import ContentElement, Page
from tests.apps.shop.models import Category, Product
from tests.end_to_end.upgrade.old_database import (
    DATA,
    FOLDER,
    connected_to,
    empty_database,
    restore,
)
from tests.fake_provider import FakeProvider, call, offered_tools, text
from tests.support.audit import exported
from tests.support.queue import celery_runner

OLD = DATA["runs"]
ACTIONS = DATA["actions"]
PLAN = "1. Read the record.\n2. Write the teaser."
TEASER = call("write_teaser", teaser="New oak.")

pytestmark = [pytest.mark.in_process, pytest.mark.django_db, pytest.mark.usefixtures("site")]


def let_a_worker_work(broker):
    """The broker holds what version 0.1 has sent: one message for each queued run."""
    for run_id in Run.objects.filter(status="queued").values_list("pk", flat=True):
        broker.app.send_task("agent_runtime.execute", [run_id])
    while broker.messages:
        with TestCase.captureOnCommitCallbacks(execute=True):
            broker.deliver_next()
    assert not Run.objects.filter(status="queued").exists()


@pytest.fixture(scope="session")
def upgraded_database(django_db_setup, django_db_blocker, tmp_path_factory):
    database = empty_database(tmp_path_factory.mktemp("upgrade"))
    with django_db_blocker.unblock():
        name = database.__enter__()
    try:
        with django_db_blocker.unblock(), connected_to(name):
            restore()
            call_command("migrate", run_syncdb=True, verbosity=0)
        yield name
    finally:
        with django_db_blocker.unblock():
            database.__exit__(None, None, None)


@pytest.fixture(scope="module", autouse=True)
def on_the_upgraded_database(upgraded_database):
    """Each test works in a transaction on it, which is rolled back."""
    with connected_to(upgraded_database):
        yield


@pytest.fixture
def fake():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture
def site(settings, fake):
    settings.MEDIA_ROOT = FOLDER / "media"
    # The runs that were queued stay so, unless a test brings a worker.
    settings.AGENT_RUNNER = "agent_runtime.runners.Command"
    settings.AGENT_PROVIDERS = {
        "default": {
            "BACKEND": "agent_runtime.providers.OpenAIChat",
            "OPTIONS": {"base_url": fake.url},
        },
        "offline": {"BACKEND": "agent_runtime.providers.Offline"},
    }


def user(name):
    return User.objects.get(username=name)


def old(name):
    return Run.objects.get(pk=OLD[name]["id"])


def record_of(name):
    label, key = OLD[name]["record"]
    return apps.get_model(label).objects.get(pk=key)


def stored(record, *fields):
    """As a change names them: JSON values, with anything else as text."""
    values = type(record).objects.values_list(*fields).get(pk=record.pk)
    return json.loads(json.dumps(values, default=str))


def card_of(run):
    (card,) = [each for each in pending(user("approver")) if each.run_id == run.pk]
    return card


def decide(verdict, run, *arguments, **options):
    verdict(user("approver"), run.pk, card_of(run).digest, *arguments, **options)


def changes_of(card):
    return [[each.model, each.pk, each.field, each.before, each.after] for each in card.changes]


def client_of(name):
    client = Client()
    client.force_login(user(name))
    return client


def words(response):
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def sent(fake, index=-1):
    """All the text of one request."""
    return " ".join(str(message["content"]) for message in fake.requests[index]["messages"])


def covered(name, action="write_teaser"):
    """For how many more records the user's budgets have room."""
    records = Product.objects.bulk_create(Product(title="New", body="Oak.") for _ in range(5))
    return plan_batch(user(name), action, Product, records).estimate.cover.without_retries


def test_every_run_reports_what_it_did():
    for name, was in OLD.items():
        expected = dict(was["reported"])
        expected["cost"] = expected["cost"] and Decimal(expected["cost"])
        now = old(name)
        assert {each: getattr(now, each) for each in expected} == expected, name
    assert Run.objects.count() == len(DATA["tables"]["agent_runtime.run"])
    assert "No such model" in old("failed").error


def test_every_card_still_waits_with_its_changes():
    call_command("sweep_runs")
    waiting = {was["id"]: was for was in OLD.values() if was["reported"]["status"] == "waiting"}
    cards = pending(user("admin"))
    assert [card.run_id for card in cards] == sorted(waiting)
    for card in cards:
        changes = waiting[card.run_id]["changes"]
        if changes[0][2] == "plan":
            assert (card.plan, card.changes) == (changes[0][4], [])
        else:
            assert (card.plan, changes_of(card)) == ("", changes)


class TestWaitingActions:
    @pytest.mark.parametrize(
        "name",
        [
            *("plain", "corrected", "offline", "shortened", "renewed", "second card", "group"),
            *("only empty", "rewrite", "columns", "typed values", "image", "attach"),
        ],
    )
    def test_approve_and_undo(self, name, fake):
        record = record_of(name)
        _, _, fields, before, after = map(list, zip(*OLD[name]["changes"], strict=True))
        decide(approve, old(name))
        assert (old(name).outcome, stored(record, *fields)) == ("applied", after)
        undo(user("approver"), old(name).pk)
        assert (old(name).outcome, stored(record, *fields)) == ("undone", before)
        assert fake.count == 0

    def test_a_kept_field_stays_kept_on_the_next_card(self, fake):
        fake.script(call(description="From nine."))
        decide(ask_for_changes, old("only empty"), "Fewer words.")
        decide(approve, old("only empty"))
        page = record_of("only empty")
        assert (page.seo_title, page.description) == ("Typed by hand", "From nine.")

    def test_a_translation_is_created_in_the_chosen_language(self):
        original = record_of("translation")
        decide(approve, old("translation"), edits={"header": "Willkommen"})
        assert list(original.translations.values_list("header", "text", "language", "hidden")) == [
            ("Willkommen", "<p>Wir öffnen um neun.</p>", "de", True)
        ]
        undo(user("approver"), old("translation").pk)
        assert not original.translations.exists()

    @pytest.mark.parametrize("name", ["move", "named move"])
    def test_a_move(self, name):
        decide(approve, old(name))
        assert (record_of(name).page.title, record_of(name).position) == ("Destination", 2)
        undo(user("approver"), old(name).pk)
        assert (record_of(name).page.title, record_of(name).position) == (name, 1)

    def test_an_edit_meets_the_checks_of_its_field(self):
        with pytest.raises(Refused) as refusal:
            decide(approve, old("rewrite"), edits={"body": "<p>Oak.</p><script>x()</script>"})
        assert refusal.value.why == Why.INVALID
        decide(approve, old("rewrite"), edits={"body": "<p>Oak.</p>"})
        assert (old("rewrite").outcome, record_of("rewrite").body) == ("edited", "<p>Oak.</p>")

    def test_an_edit_by_hand_is_not_overwritten(self):
        Product.objects.filter(title="plain").update(teaser="Mine.")
        with pytest.raises(Refused) as refusal:
            decide(approve, old("plain"))
        assert (refusal.value.why, record_of("plain").teaser) == (Why.OUTDATED, "Mine.")
        assert card_of(old("plain")).changes[0].before == "Mine."

    def test_deny_and_withdraw(self):
        decide(deny, old("plain"), "Too dull.")
        withdraw(user("editor"), old("corrected").pk)
        assert (old("plain").outcome, old("corrected").outcome) == ("denied", "withdrawn")

    def test_asking_for_changes_goes_on_with_the_old_exchange(self, fake):
        fake.script(TEASER)
        decide(ask_for_changes, old("plain"), "Say new.")
        assert all(each in sent(fake) for each in ("Be brief.", "sturdy oak", "Say new."))
        assert "Solid oak." in json.dumps(fake.requests[0])
        decide(approve, old("plain"))
        assert (record_of("plain").teaser, old("plain").requests) == ("New oak.", 2)

    def test_an_image_is_sent_again(self, fake):
        fake.script(call(alt_text="A rose."))
        decide(ask_for_changes, old("image"), "No colour.")
        assert "data:image/" in sent(fake)
        assert card_of(old("image")).changes[0].after == "A rose."

    def test_the_closing_reply(self, fake):
        fake.script(text("Saved it."))
        decide(approve, old("closing reply"))
        assert record_of("closing reply").teaser == "Solid oak."
        assert old("closing reply").explanation == "Saved it."

    def test_a_record_with_a_card_gets_no_second_one(self):
        plan = plan_batch(user("editor"), "write_teaser", Product, [record_of("plain")])
        assert (list(plan.records), len(plan.skipped)) == ([], 1)


class TestTasks:
    def finish(self, fake, executor, name):
        """Approve the executor's card for a teaser, let it end, and undo it."""
        teaser = card_of(executor).changes[0].after
        fake.script(text("That is all."))
        decide(approve, executor)
        ended = Run.objects.get(pk=executor.pk)
        assert (ended.status, ended.outcome) == ("completed", "applied")
        assert (ended.explanation, record_of(name).teaser) == ("That is all.", teaser)
        undo(user("approver"), executor.pk)
        assert record_of(name).teaser == ""

    @pytest.mark.parametrize("name", ["plan", "raw plan"])
    def test_an_approved_plan_starts_its_executor(self, name, fake):
        fake.script(TEASER)
        decide(approve, old(name))
        assert all(each in sent(fake) for each in ("Write the teaser.", "Get it ready."))
        assert set(offered_tools(fake.requests[0])) == {"read_record", "write_teaser"}
        self.finish(fake, old(name).executor, name)

    def test_an_edited_plan_is_the_one_followed(self, fake):
        fake.script(TEASER)
        decide(approve, old("plan"), edits={"plan": "1. Be quick."})
        assert "Be quick." in sent(fake)
        assert "2. Write the teaser." not in sent(fake)

    @pytest.mark.parametrize(("name", "tools"), [("plan", ["read_record"]), ("raw plan", [])])
    def test_a_plan_is_written_again(self, name, tools, fake):
        fake.script(text("1. Shorter."), TEASER)
        decide(ask_for_changes, old(name), "Fewer steps.")
        assert list(offered_tools(fake.requests[0])) == tools
        decide(approve, old(name))
        assert "1. Shorter." in sent(fake)

    def test_a_plan_is_hidden_from_who_may_not_see_what_the_planner_read(
        self, product_admin, monkeypatch
    ):
        listed = Product.objects.exclude(title="Read by the planner")
        monkeypatch.setattr(product_admin, "get_queryset", lambda request: listed.all())
        waiting = {card.run_id for card in pending(user("approver"))}
        assert (old("plan").pk in waiting, old("raw plan").pk in waiting) == (False, True)

    @pytest.mark.parametrize("name", ["executor", "plain run"])
    def test_a_waiting_write(self, name, fake):
        self.finish(fake, old(name), name)

    def test_a_card_with_several_calls(self, fake):
        fake.script(text("That is all."))
        decide(approve, old("several calls"))
        assert stored(record_of("several calls"), "teaser", "sku") == ["Solid oak.", "A1"]
        assert "Read by the planner" in sent(fake)

    @pytest.mark.parametrize(
        ("name", "earlier"),
        [("plan only", "Write the teaser."), ("denied plan", "Leave the title")],
    )
    def test_an_unreviewed_plan_is_written_anew(self, name, earlier, fake):
        fake.script(text("1. Again."), TEASER)
        planner = continue_task(user("editor"), old(name).conversation)
        assert (planner.status, earlier in sent(fake)) == ("waiting", True)
        decide(approve, planner)
        self.finish(fake, Run.objects.get(pk=planner.pk).executor, name)

    def test_a_planner_whose_executor_never_started(self, fake):
        fake.script(TEASER)
        executor = continue_task(user("editor"), old("no executor yet").conversation)
        assert "Write the teaser." in sent(fake)
        self.finish(fake, executor, "no executor yet")

    def test_an_ended_task_goes_on_with_its_tools(self, fake):
        fake.script(text("Nothing is left."))
        continue_task(user("editor"), old("two writes").conversation, "Anything else?")
        tools = {"read_record", "write_teaser", ACTIONS["Number"]}
        assert set(offered_tools(fake.requests[0])) == tools
        assert "All done." in sent(fake)

    def test_a_child_is_held_to_what_is_left_of_the_old_root(self, fake):
        # The root allows 5,000 tokens, and its two runs have spent 240.
        fake.script(text("One.", usage=(4700, 20)))
        assert run(user("editor"), "Go on.", parent=old("child")).outcome == "finished"
        late = run(user("editor"), "Go on.", parent=old("child"))
        assert (late.outcome, fake.count) == ("budget-exhausted", 1)


class TestWorkUnderWay:
    @pytest.fixture(autouse=True)
    def broker(self, site, settings, fake):
        fake.answer = lambda body: TEASER if "write_teaser" in offered_tools(body) else text(PLAN)
        with celery_runner(settings) as broker:
            yield broker

    def test_a_worker_takes_every_queued_run_to_its_card(self, fake, broker):
        let_a_worker_work(broker)
        queued = [was["id"] for was in OLD.values() if was["reported"]["status"] == "queued"]
        assert {Run.objects.get(pk=run_id).status for run_id in queued} == {"waiting"}
        requests = [sent(fake, index) for index in range(fake.count)]
        assert sum("Mention the wood." in each for each in requests) == 21
        assert sum("Fewer words." in each for each in requests) == 1
        # One more is for the run that a worker had in flight.
        assert (fake.count, old("changes asked").requests) == (25 + 1, 2)

        for card in pending(user("approver")):
            if card.run_id >= min(queued):
                approve(user("approver"), card.run_id, card.digest)
        assert Product.objects.filter(teaser="New oak.").count() == 25
        undo(user("approver"), old("queued batch").pk)
        assert record_of("queued batch").teaser == ""

        let_a_worker_work(broker)
        assert old("queued planner").executor.status == "waiting"

    def test_the_sweep_charges_a_request_that_was_in_flight(self, broker):
        call_command("sweep_runs")
        for name in ("in flight", "in flight on a worker"):
            tokens, cost = OLD[name]["reserved"]
            charged = old(name)
            assert (charged.requests, charged.tokens, charged.cost) == (1, tokens, Decimal(cost))
        assert (old("in flight").outcome, covered("unlucky")) == ("interrupted", 2)
        let_a_worker_work(broker)
        assert card_of(old("in flight on a worker")).changes[0].after == "New oak."
        assert old("in flight on a worker").requests == 2

    def test_the_reservation_counts_until_then(self):
        assert covered("unlucky") == 2


class TestVerdicts:
    @pytest.mark.parametrize("name", ["approved plan", "edited plan", "denied plan"])
    def test_the_plan_that_was_judged_is_kept(self, name):
        verdict = old(name).verdicts.get()
        assert (verdict.plan, verdict.proposed) == (PLAN, [])

    def test_the_changed_records_are_noted_and_get_their_present_names(self):
        verdict, translation = (
            old("created").verdicts.get(),
            record_of("created").translations.get(),
        )
        key = str(translation.pk)
        assert (verdict.names, verdict.changed) == ([], [["content.contentelement", key, True]])
        client = client_of("admin")
        rows = [row for row in exported(client) if row["Run"] == str(verdict.run_id)]
        assert {(row["Record"], row["Key"], row["Changed record"]) for row in rows} == {
            (str(record_of("created")), key, str(translation))
        }
        assert str(translation) in words(client.get("/admin/approvals/verdict/"))

    @pytest.mark.parametrize("name", ["approved", "edited", "pruned"])
    def test_undo(self, name):
        undo(user("approver"), old(name).pk)
        assert (old(name).outcome, record_of(name).teaser) == ("undone", f"Before {name}.")

    def test_undo_takes_back_what_the_model_filled_in(self):
        assert record_of("incidental").live_at is not None
        undo(user("approver"), old("incidental").pk)
        assert stored(record_of("incidental"), "status", "live_at") == ["draft", None]

    def test_undo_deletes_a_created_record(self):
        translation = record_of("created").translations.get()
        undo(user("approver"), old("created").pk)
        assert not ContentElement.objects.filter(pk=translation.pk).exists()

    def test_undo_moves_back(self):
        undo(user("approver"), old("moved").pk)
        assert record_of("moved").page == Page.objects.get(title="moved")

    def test_undo_takes_back_every_turn(self):
        assert stored(record_of("two writes"), "teaser", "sku") == ["Solid oak.", "B2"]
        undo(user("approver"), old("two writes").pk)
        assert stored(record_of("two writes"), "teaser", "sku") == ["", None]

    def test_undo_notices_an_edit_by_hand(self):
        Product.objects.filter(title="approved").update(teaser="Mine.")
        with pytest.raises(Refused) as refusal:
            undo(user("approver"), old("approved").pk)
        assert (refusal.value.why, record_of("approved").teaser) == (Why.OUTDATED, "Mine.")

    @pytest.mark.parametrize("name", ["denied", "undone", "approved plan"])
    def test_nothing_to_undo(self, name):
        with pytest.raises(Refused) as refusal:
            undo(user("approver"), old(name).pk)
        assert refusal.value.why == Why.GONE


class TestSettingsInTheDatabase:
    def test_a_users_budget_knows_what_was_spent(self):
        assert covered("thrifty") == 1

    def test_a_configuration_keeps_its_groups_and_its_budget(self):
        assert covered("lawyer", ACTIONS["Vet"]) == 1
        with pytest.raises(NotOffered):
            covered("editor", ACTIONS["Vet"])

    def test_a_second_approver_is_still_needed(self):
        (card,) = [each for each in pending(user("admin")) if each.run_id == old("own card").pk]
        with pytest.raises(Refused) as refusal:
            approve(user("approver"), card.run_id, card.digest)
        assert refusal.value.why == Why.NOT_PERMITTED

    def test_a_custom_action_runs_with_its_instructions_and_prices(self, fake):
        fake.script(call(blurb="Oak shelves."))
        (started,) = start_batch(user("editor"), ACTIONS["Describe"], Category, ["c01"]).runs
        prompts = ("Describe, please.", "Name the wood.", "Write plainly.")
        assert all(each in sent(fake) for each in prompts)
        assert started.cost == Decimal("0.00018")
        decide(approve, started)
        assert Category.objects.get(pk="c01").blurb == "Oak shelves."


class TestPages:
    """By address, since people have these in mail and bookmarks."""

    VALUES = (
        *("Before approved.", "Proposed approved.", "Before pruned.", "Proposed denied."),
        *("Proposed edited.", "The approver’s words.", "Too dull.", "Grüß Gott"),
    )

    @pytest.mark.parametrize(
        ("name", "expected"),
        [
            ("plain", ["Solid oak.", "Be brief.", "editor"]),
            ("offline", ["Offline"]),
            ("shortened", ["only its beginning"]),
            ("renewed", ["Typed meanwhile"]),
            ("second card", ["Fewer words."]),
            ("columns", ["Tisch", "A sturdy oak table."]),
            ("translation", ["Grüß Gott", "Welcome"]),
            ("move", ["Destination"]),
            ("image", ["A red rose."]),
            ("plan", ["2. Write the teaser.", "Get it ready."]),
            ("several calls", ["Solid oak.", "A1"]),
        ],
    )
    def test_a_card(self, name, expected):
        page = words(client_of("approver").get(f"/admin/approvals/proposal/?run={old(name).pk}"))
        assert [each for each in expected if each not in page] == []
        assert "source has changed" not in page

    def test_a_changed_source_is_noticed(self):
        Product.objects.filter(title="plain").update(body="Pine.")
        page = client_of("approver").get(f"/admin/approvals/proposal/?run={old('plain').pk}")
        assert "source has changed" in words(page)

    def test_the_audit_and_its_export(self):
        client = client_of("admin")
        page = words(client.get("/admin/approvals/verdict/"))
        assert [each for each in ("approver", "Denied", "Undone") if each not in page] == []
        export = client.get("/admin/approvals/verdict/export/").getvalue().decode()
        cells = {cell for row in csv.reader(export.splitlines(keepends=True)) for cell in row}
        assert [each for each in self.VALUES if each not in cells] == []

    def test_every_run(self):
        client = client_of("admin")
        pages = " ".join(
            words(client.get(f"/admin/agent_runtime/run/{was['id']}/change/"))
            for was in OLD.values()
        )
        assert [
            each
            for each in (*self.VALUES, "1. Only the teaser.", "No such model.")
            if each not in pages
        ] == []

    def test_every_task(self):
        client = client_of("editor")
        pages = {
            task: words(client.get(f"/admin/editor_actions/task/{task}/"))
            for task in {was["task"] for was in OLD.values()} - {None}
        }
        assert all("Get it ready." in page for page in pages.values())
        for name, expected in [
            ("plan only", "2. Write the teaser."),
            ("edited plan", "1. Only the teaser."),
            ("denied plan", "Leave the title."),
            ("two writes", "All done."),
        ]:
            assert expected in pages[OLD[name]["task"]]

    def test_the_lists(self):
        client = client_of("admin")
        for path, expected in [
            ("approvals/proposal", "Solid oak."),
            ("agent_runtime/run", "Write teaser"),
            ("agent_runtime/meter", "Write teaser"),
            ("agent_runtime/budget", "thrifty"),
            ("agent_runtime/configuration", "legal"),
            ("editor_actions/batch", "Describe"),
            ("editor_actions/customaction", "Proofread"),
            ("editor_actions/tool", "Write teaser"),
        ]:
            assert expected in words(client.get(f"/admin/{path}/")), path
        assert "plan only" in words(client_of("editor").get("/admin/editor_actions/task/"))

    def batch_page(self, client, name):
        return client.get(f"/admin/editor_actions/batch/{OLD[name]['batch']}/")

    def test_a_queued_batch(self):
        page = words(self.batch_page(client_of("editor"), "queued batch"))
        assert all(each in page for each in ("Mention the wood.", "0 of 21", "Queued 20"))

    def test_a_batch_continues_with_its_rest(self):
        client = client_of("editor")
        page = self.batch_page(client, "batch with a rest")
        expected = ("One line.", "Nothing proposed: 20", "Already filled: 1", "Shelf c00")
        assert [each for each in expected if each not in words(page)] == []
        link = re.search(r'href="([^"]+)"[^>]*>\s*Continue with', page.text)[1]
        rest = words(client.get(html.unescape(link), follow=True))
        assert ("Shelf c21" in rest, "Shelf c20" in rest, "One line." in rest) == (
            True,
            False,
            True,
        )

    def test_a_batch_that_was_continued_and_retried_offers_neither_again(self):
        CustomAction.objects.filter(label="Remark").delete()
        client = client_of("editor")
        first = words(self.batch_page(client, "retried batch"))
        assert all(each in first for each in ("Remark", "Next batch"))
        assert not any(button in first for button in ("Retry", "Continue"))
        assert "Continue with the rest" in words(self.batch_page(client, "continued batch"))
