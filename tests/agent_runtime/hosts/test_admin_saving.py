"""An approval, and its undo, do what a save by hand in the host's admin does."""

import datetime
import json
from contextlib import suppress
from itertools import cycle
from types import ModuleType, SimpleNamespace

import pytest
import reversion
from django import forms
from django.apps import apps
from django.contrib import admin
from django.contrib.admin.models import ADDITION, CHANGE, DELETION, LogEntry
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.files.base import ContentFile
from django.db import connection, connections
from django.db.models import Count
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import path, reverse
from django.utils import translation
from modeltranslation.admin import TranslationAdmin
from pydantic import BaseModel
from reversion.admin import VersionAdmin
from reversion.models import Version
from simple_history.admin import SimpleHistoryAdmin

from agent_runtime.api import Access, Declined, Write, WriteTool, run, start_task
from agent_runtime.models import Budget, Run
from approvals.api import Refused, Why, approve, deny, pending, undo
from editor_actions.admin import EditorActionsMixin
from editor_actions.api import EditorAction, NotOffered, plan_batch, start_batch
from tests.apps.newsroom.models import Book, Correction, Leaflet, Memo, Report, Story, Topic
from tests.conftest import fresh, make_user
from tests.fake_provider import call, text

SUMMARY = "The bridge reopens."
two_databases = pytest.mark.django_db(databases=["default", "other"])


def make_staff(name, **options):
    user = make_user(name, **options)
    user.user_permissions.add(*Permission.objects.filter(content_type__app_label="newsroom"))
    return user


@pytest.fixture
def editor(db):
    return make_staff("editor")


@pytest.fixture
def approver(db):
    return make_staff("approver", approves=True)


@pytest.fixture
def chief(db):
    """A second approver, who undoes."""
    return make_staff("chief", approves=True)


@pytest.fixture
def story(db):
    return Story.objects.create(title="Bridge")


@pytest.fixture
def host(settings, fake, add_action):
    """Gives a model an admin, and the action "job", which by default writes its summary."""
    models = []

    def register(model, base=admin.ModelAdmin, **action):
        admin.site.register(model, type("HostAdmin", (EditorActionsMixin, base), {}))
        urls = ModuleType("urls")
        urls.urlpatterns = [path("admin/", admin.site.urls)]
        settings.ROOT_URLCONF = urls
        if not models:
            add_action(model=model, **{"reads": ["title"], "writes": ["summary"], **action})
        models.append(model)

    fake.answer = call(summary=SUMMARY)
    yield register
    for model in models:
        admin.site.unregister(model)
        if reversion.is_registered(model):
            reversion.unregister(model)


@pytest.fixture
def card_for(editor, approver):
    def card_for(record, action="job", **options):
        (started,) = start_batch(editor, action, type(record), [record.pk], **options).runs
        assert started.status == "waiting", started.explanation
        (card,) = [each for each in pending(approver) if each.run_id == started.pk]
        return card

    return card_for


class ThroughPython:
    def approve(self, user, card):
        approve(user, card.run_id, card.digest)

    def undo(self, user, card):
        undo(user, card.run_id)


class ThroughTheInbox:
    def approve(self, user, card):
        return self.post(user, "card", card, digest=card.digest, verdict="approve")

    def undo(self, user, card):
        return self.post(user, "undo", card)

    def post(self, user, page, card, **data):
        client = client_of(user, headers={"Accept-Language": translation.get_language()})
        url = reverse(f"admin:approvals_proposal_{page}", args=[card.run_id])
        response = client.post(url, data, follow=True)
        assert response.status_code == 200
        return response


python, inbox = ThroughPython(), ThroughTheInbox()
both_ways = pytest.mark.parametrize("way", [python, inbox], ids=["python", "inbox"])


def client_of(user, **options):
    client = Client(**options)
    client.force_login(user)
    return client


def outcome(card):
    return Run.objects.using("default").get(pk=card.run_id).outcome


def columns(record, alias="default"):
    """As stored, past any descriptor, manager or router."""
    with connections[alias].cursor() as cursor:
        cursor.execute(f"SELECT * FROM {record._meta.db_table} WHERE id = %s", [record.pk])
        return dict(zip((each[0] for each in cursor.description), cursor.fetchone(), strict=True))


def log():
    return list(LogEntry.objects.order_by("pk").values_list("action_flag", "user__username"))


def sent(fake):
    return json.dumps(fake.requests)


class AddCorrection(WriteTool):
    name = "add_correction"
    description = "Add a correction."
    instruction = "Correct the story."
    binds = ["newsroom.Story"]
    reads = ["title"]

    class arguments(BaseModel):
        summary: str

    def editor_action(self):
        return EditorAction(label="Add a correction", description="", subjects=self.binds)

    def creates(self, model):
        return [Correction]

    def propose(self, context, arguments):
        values = {"title": "Correction", "summary": arguments.summary, "story": context.subject}
        return [Write(Correction(), values)]


class TestTheAdminsOwnSaving:
    @pytest.fixture
    def calls(self):
        return []

    @pytest.fixture
    def recording(self, calls):
        def note(hook, request, form, change):
            calls.append(
                SimpleNamespace(
                    hook=hook,
                    user=request.user.username,
                    change=change,
                    form=form,
                    is_valid=form.is_bound and form.is_valid(),
                    changed=list(form.changed_data),
                )
            )

        class Recording(admin.ModelAdmin):
            def save_model(self, request, obj, form, change):
                assert form.instance is obj
                assert (obj.pk is not None) == change
                note("save_model", request, form, change)
                super().save_model(request, obj, form, change)

            def save_related(self, request, form, formsets, change):
                assert form.instance.pk is not None
                note("save_related", request, form, change)
                super().save_related(request, form, formsets, change)

            def delete_model(self, request, obj):
                calls.append(SimpleNamespace(hook="delete_model", user=request.user.username))
                super().delete_model(request, obj)

        return Recording

    @both_ways
    def test_both_hooks_get_a_bound_form(
        self, way, host, recording, calls, story, card_for, approver, chief
    ):
        host(Story, recording)
        card = card_for(story)
        assert calls == []
        way.approve(approver, card)
        way.undo(chief, card)
        assert [(each.hook, each.user) for each in calls] == [
            ("save_model", "editor"),
            ("save_related", "editor"),
            ("save_model", "chief"),
            ("save_related", "chief"),
        ]
        assert [(c.is_valid, c.change, c.changed) for c in calls] == [(True, True, ["summary"])] * 4
        saved = [calls[0].form, calls[2].form]
        assert [form.cleaned_data["summary"] for form in saved] == [SUMMARY, ""]
        assert [form.initial["summary"] for form in saved] == ["", SUMMARY]
        assert calls[0].form.cleaned_data["title"] == "Bridge"
        assert log() == [(CHANGE, "editor"), (CHANGE, "chief")]

    def test_the_form_is_the_admins_own_and_holds_an_edit(
        self, host, recording, calls, story, card_for, approver
    ):
        class StoryForm(forms.ModelForm):
            pass

        host(Story, type("WithForm", (recording,), {"form": StoryForm}))
        card = card_for(story)
        approve(approver, card.run_id, card.digest, edits={"summary": "Mine."})
        assert [each.form.cleaned_data["summary"] for each in calls] == ["Mine."] * 2
        assert isinstance(calls[0].form, StoryForm)

    def test_a_created_record(
        self, host, add_tool, recording, calls, story, card_for, approver, chief
    ):
        host(Story)
        host(Correction, recording)
        card = card_for(story, add_tool(AddCorrection()).name)
        python.approve(approver, card)
        assert [(each.hook, each.user, each.change, each.is_valid) for each in calls] == [
            ("save_model", "editor", False, True),
            ("save_related", "editor", False, True),
        ]
        assert set(calls[0].changed) == {"title", "summary", "story"}
        assert story.corrections.get().summary == SUMMARY
        python.undo(chief, card)
        assert [(each.hook, each.user) for each in calls[2:]] == [("delete_model", "chief")]
        assert not story.corrections.exists()
        assert log() == [(ADDITION, "editor"), (DELETION, "chief")]

    @both_ways
    def test_updated_by(self, way, host, story, card_for, editor, approver, chief):
        class Signing(admin.ModelAdmin):
            def save_model(self, request, obj, form, change):
                obj.updated_by = request.user
                super().save_model(request, obj, form, change)

        host(Story, Signing)
        card = card_for(story)
        way.approve(approver, card)
        assert (fresh(story).summary, fresh(story).updated_by) == (SUMMARY, editor)
        way.undo(chief, card)
        assert (fresh(story).summary, fresh(story).updated_by) == ("", chief)

    @both_ways
    def test_a_hook_may_use_messages_and_what_its_queryset_adds(
        self, way, host, story, card_for, approver
    ):
        purged = []

        class Purging(admin.ModelAdmin):
            def get_queryset(self, request):
                return super().get_queryset(request).annotate(corrected=Count("corrections"))

            def save_model(self, request, obj, form, change):
                super().save_model(request, obj, form, change)
                purged.append((obj.pk, obj.corrected))
                self.message_user(request, "The cache was purged.")

        host(Story, Purging)
        way.approve(approver, card_for(story))
        assert (fresh(story).summary, purged) == (SUMMARY, [(story.pk, 0)])

    def test_what_save_related_adds_stays(self, host, story, card_for, approver):
        reviewed = Topic.objects.create(title="Reviewed")

        class Tagging(admin.ModelAdmin):
            def save_related(self, request, form, formsets, change):
                super().save_related(request, form, formsets, change)
                form.instance.topics.add(reviewed)

        host(Story, Tagging)
        python.approve(approver, card_for(story))
        assert list(story.topics.all()) == [reviewed]


class CorrectionInline(admin.TabularInline):
    model = Correction


class WithInlines(admin.ModelAdmin):
    inlines = [CorrectionInline]

    def save_related(self, request, form, formsets, change):
        form.save_m2m()
        for formset in formsets:
            self.save_formset(request, form, formset, change)


class WithFewerTopics(admin.ModelAdmin):
    def formfield_for_manytomany(self, db_field, request, **options):
        options["queryset"] = Topic.objects.exclude(title="Archived")
        return super().formfield_for_manytomany(db_field, request, **options)


class UnusualForm(forms.ModelForm):
    published_at = forms.SplitDateTimeField()
    body = forms.CharField(disabled=True)
    notify = forms.BooleanField(required=False, initial=True)
    remark = forms.CharField(required=False)


class WithUnusualForm(admin.ModelAdmin):
    form = UnusualForm


class WithFewFields(admin.ModelAdmin):
    fields = ["title", "summary", "stars"]
    readonly_fields = ["stars"]


@pytest.mark.parametrize("kicker", [None, "", " Local "])
@pytest.mark.parametrize(
    "base", [admin.ModelAdmin, WithInlines, WithFewerTopics, WithUnusualForm, WithFewFields]
)
def test_nothing_else_is_lost_or_altered(
    base, kicker, host, card_for, approver, settings, tmp_path
):
    settings.MEDIA_ROOT, settings.TIME_ZONE = tmp_path, "Europe/Berlin"
    changed = []

    class Watching(base):
        def save_model(self, request, obj, form, change):
            changed.append(form.changed_data)
            super().save_model(request, obj, form, change)

    host(Story, Watching)
    story = Story.objects.create(
        title=" Bridge ",
        body="  One.\r\nTwo.\nThree.\r\n",
        kicker=kicker,
        stars=3,
        is_featured=True,
        # In Berlin, this time of day comes twice.
        published_at=datetime.datetime(2026, 10, 25, 0, 30, 15, 123456, datetime.UTC),
        attachment=ContentFile(b"Plans", "plans.txt"),
        facts={"lanes": 2, "toll": None},
    )
    story.topics.set([Topic.objects.create(title=title) for title in ("Roads", "Archived")])
    correction = story.corrections.create(title=" Length ", summary="One.\r\nTwo.")

    def everything():
        links = list(Story.topics.through.objects.order_by("pk").values())
        return columns(story), columns(correction), links, sorted(tmp_path.iterdir())

    own, *others = before = everything()
    card = card_for(story)
    python.approve(approver, card)
    assert everything() == ({**own, "summary": SUMMARY}, *others)
    python.undo(approver, card)
    assert everything() == before
    assert changed == [["summary"]] * 2


@pytest.mark.parametrize("earlier", [None, "", " Old\r\n"])
def test_undo_restores_the_very_value(earlier, host, fake, card_for, approver):
    host(Story, writes=["kicker"])
    fake.answer = call(kicker="New")
    story = Story.objects.create(title="Bridge", kicker=earlier)
    card = card_for(story, only_empty=False)
    python.approve(approver, card)
    python.undo(approver, card)
    assert columns(story)["kicker"] == earlier


@pytest.mark.parametrize("error", [PermissionDenied, ValidationError])
@pytest.mark.parametrize("hook", ["save_model", "save_related"])
class TestARefusalWhileSaving:
    @pytest.fixture
    def embargo(self, host, hook, error):
        embargo = SimpleNamespace(holds=False)

        def refuse(self, *arguments, **options):
            getattr(admin.ModelAdmin, hook)(self, *arguments, **options)
            if embargo.holds:
                Topic.objects.create(title="Made before the refusal")
                raise error("Under embargo until noon.")

        host(Story, type("Refusing", (admin.ModelAdmin,), {hook: refuse}))
        return embargo

    def test_leaves_the_card_waiting(self, embargo, story, card_for, approver):
        card = card_for(story)
        embargo.holds = True
        with pytest.raises(Refused, match="Under embargo until noon"):
            python.approve(approver, card)
        assert "Under embargo until noon." in inbox.approve(approver, card).text
        assert (fresh(story).summary, Topic.objects.count(), log()) == ("", 0, [])
        assert [each.digest for each in pending(approver)] == [card.digest]
        embargo.holds = False
        python.approve(approver, card)
        assert fresh(story).summary == SUMMARY

    def test_leaves_the_write_standing(self, embargo, story, card_for, approver):
        card = card_for(story)
        python.approve(approver, card)
        embargo.holds = True
        with pytest.raises(Refused, match="Under embargo until noon"):
            python.undo(approver, card)
        assert (fresh(story).summary, outcome(card)) == (SUMMARY, "applied")
        assert not Topic.objects.exists()


class TestHistoryPackages:
    def versions(self, report):
        found = Version.objects.get_for_object(report).order_by("pk")
        return [(each.field_dict["summary"], each.revision.user) for each in found]

    def history(self, memo):
        found = memo.history.filter(history_type="~").order_by("history_id")
        return [(each.summary, each.history_user) for each in found]

    @both_ways
    def test_reversion(self, way, host, card_for, editor, approver, chief):
        host(Report, VersionAdmin)
        report = Report.objects.create(title="Bridge")
        card = card_for(report)
        way.approve(approver, card)
        way.undo(chief, card)
        assert self.versions(report) == [(SUMMARY, editor), ("", chief)]
        assert log() == [(CHANGE, "editor"), (CHANGE, "chief")]
        comments = Version.objects.order_by("pk").values_list("revision__comment", flat=True)
        assert list(comments) == [e.get_change_message() for e in LogEntry.objects.order_by("pk")]

    @pytest.mark.parametrize("base", [VersionAdmin, admin.ModelAdmin])
    def test_reversions_middleware(self, base, host, card_for, editor, approver, chief, settings):
        settings.MIDDLEWARE = [*settings.MIDDLEWARE, "reversion.middleware.RevisionMiddleware"]
        host(Report, base)
        if not reversion.is_registered(Report):
            reversion.register(Report)
        report = Report.objects.create(title="Bridge")
        card = card_for(report)
        inbox.approve(approver, card)
        inbox.undo(chief, card)
        assert self.versions(report) == [(SUMMARY, editor), ("", chief)]

    @pytest.mark.parametrize(
        ("way", "base"),
        [(python, SimpleHistoryAdmin), (inbox, SimpleHistoryAdmin), (inbox, admin.ModelAdmin)],
        ids=["python", "inbox", "inbox, with only the middleware"],
    )
    def test_simple_history(self, way, base, host, card_for, editor, approver, chief, settings):
        middleware = "simple_history.middleware.HistoryRequestMiddleware"
        settings.MIDDLEWARE = [*settings.MIDDLEWARE, middleware]
        host(Memo, base)
        memo = Memo.objects.create(title="Bridge")
        card = card_for(memo)
        way.approve(approver, card)
        way.undo(chief, card)
        assert self.history(memo) == [(SUMMARY, editor), ("", chief)]
        assert log() == [(CHANGE, "editor"), (CHANGE, "chief")]


@pytest.mark.parametrize("error", [None, PermissionDenied], ids=["None", "PermissionDenied"])
class TestARecordThatTheAdminWillNotOpen:
    @pytest.fixture
    def closed_to(self, host, error):
        """The users to whom the story "Bridge" is closed."""
        users = []

        class Guarded(admin.ModelAdmin):
            def get_object(self, request, object_id, from_field=None):
                found = super().get_object(request, object_id, from_field)
                if not (found and found.title == "Bridge" and request.user in users):
                    return found
                if error:
                    raise error
                return None

        host(Story, Guarded)
        return users

    def test_is_skipped_like_a_missing_one(self, closed_to, fake, story, editor):
        closed_to.append(editor)
        other = Story.objects.create(title="Tunnel")
        keys = [story.pk, other.pk, other.pk + 1]
        plan = plan_batch(editor, "job", Story, keys)
        assert list(plan.records) == [other]
        closed, missing = plan.skipped
        assert closed.reason == missing.reason
        assert [each.outcome for each in start_batch(editor, "job", Story, keys).runs] == [
            "waiting"
        ]
        assert "Bridge" not in sent(fake)

    def test_gets_no_task(self, closed_to, fake, story, editor):
        closed_to.append(editor)
        with pytest.raises(Declined):
            start_task(editor, story, "Sum it up.", ["job"])
        assert fake.count == 0

    def test_is_not_read_by_a_tool(self, closed_to, fake, story, editor):
        closed_to.append(editor)
        fake.script(call("read_record", model="newsroom.story", id=str(story.pk)), text("Done."))
        assert run(editor, "Read it.", tools=["read_record"]).outcome == "finished"
        assert "Bridge" not in sent(fake)

    def test_is_not_shown_in_the_inbox(self, closed_to, story, card_for, approver):
        card_for(story)
        closed_to.append(approver)
        page = client_of(approver).get(reverse("admin:approvals_proposal_changelist"))
        assert (page.status_code, SUMMARY in page.text) == (200, False)
        assert not pending(approver)

    @pytest.mark.parametrize("who", ["editor", "approver"])
    def test_is_not_written(self, who, closed_to, story, card_for, approver, request):
        card = card_for(story)
        closed_to.append(request.getfixturevalue(who))
        with pytest.raises(Refused) as refusal:
            python.approve(approver, card)
        assert (refusal.value.why != Why.FAILED, fresh(story).summary) == (True, "")

    def test_is_not_undone(self, closed_to, story, card_for, approver):
        card = card_for(story)
        python.approve(approver, card)
        closed_to.append(approver)
        with pytest.raises(Refused) as refusal:
            python.undo(approver, card)
        assert (refusal.value.why != Why.FAILED, fresh(story).summary) == (True, SUMMARY)


@two_databases
class TestAnAdminOnAnotherDatabase:
    @pytest.fixture
    def shown(self, host):
        """Which database the admin lists. Both have a story with the same key."""
        shown = SimpleNamespace(alias="other")

        class Elsewhere(admin.ModelAdmin):
            def get_queryset(self, request):
                return super().get_queryset(request).using(shown.alias)

        host(Story, Elsewhere)
        shown.table = Story.objects.create(title="Table")
        shown.chair = Story.objects.using("other").create(pk=shown.table.pk, title="Chair")
        return shown

    def test_an_action_is_refused_before_any_request(self, shown, fake, editor):
        with suppress(NotOffered):
            start_batch(editor, "job", Story, [shown.chair.pk])
        assert fake.count == 0
        try:
            (reason,) = [s.reason for s in plan_batch(editor, "job", Story, [shown.chair]).skipped]
        except NotOffered as refusal:
            reason = str(refusal)
        assert "database" in reason

    def test_so_is_a_task(self, shown, fake, editor):
        with pytest.raises(Declined):
            start_task(editor, shown.chair, "Sum it up.", ["job"])
        assert fake.count == 0

    def test_a_card_from_before_is_not_written(self, shown, card_for, approver):
        shown.alias = "default"
        card = card_for(shown.table)
        shown.alias = "other"
        with pytest.raises(Refused):
            python.approve(approver, card)
        assert [columns(shown.table, alias)["summary"] for alias in connections] == ["", ""]


def test_an_admin_may_decline_with_a_message(host, story, card_for, approver):
    class Declining(admin.ModelAdmin):
        is_closed = True

        def save_model(self, request, obj, form, change):
            if self.is_closed:
                self.message_user(request, "Closed until noon.", "error")
            else:
                obj.save()

    host(Story, Declining)
    card = card_for(story)
    with pytest.raises(Refused, match="Closed until noon"):
        python.approve(approver, card)
    assert (outcome(card), log()) == ("waiting", [])
    Declining.is_closed = False
    python.approve(approver, card)
    Declining.is_closed = True
    with pytest.raises(Refused, match="Closed until noon"):
        python.undo(approver, card)
    assert (fresh(story).summary, outcome(card)) == (SUMMARY, "applied")


class PrimaryReplicaRouter:
    """The one in Django's "Multiple databases"."""

    def db_for_read(self, model, **hints):
        return "other"

    def db_for_write(self, model, **hints):
        return "default"

    def allow_relation(self, obj1, obj2, **hints):
        return {obj1._state.db, obj2._state.db} <= {"default", "other"} or None

    def allow_migrate(self, db, app_label, model_name=None, **hints):
        return True


@two_databases
class TestAReplicaThatLags:
    @pytest.fixture
    def replicate(self, host, settings, story, editor, approver):
        """The replica sees the primary as it was at the last call."""

        def replicate():
            for model in apps.get_models(include_auto_created=True):
                if not model._meta.proxy:
                    with connections["other"].cursor() as cursor:
                        cursor.execute(f"DELETE FROM {model._meta.db_table}")
                    rows = list(model._base_manager.using("default"))
                    model._base_manager.using("other").bulk_create(rows)
            ContentType.objects.clear_cache()
            settings.DATABASE_ROUTERS = [PrimaryReplicaRouter()]

        host(Story, writes=["summary", "slug"])
        yield replicate
        ContentType.objects.clear_cache()

    @pytest.fixture(autouse=True)
    def answer(self, replicate, fake):
        fake.answer = call("job", summary=SUMMARY, slug="bridge")

    def test_from_start_to_undo(self, replicate, story, card_for, approver):
        replicate()
        card = card_for(story)
        python.approve(approver, card)
        assert (columns(story)["summary"], outcome(card)) == (SUMMARY, "applied")
        python.undo(approver, card)
        assert (columns(story)["summary"], outcome(card)) == ("", "undone")

    @pytest.mark.parametrize("replica_has_the_write", [False, True])
    def test_undo_restores(self, replica_has_the_write, replicate, story, card_for, approver):
        card = card_for(story)
        replicate()
        python.approve(approver, card)
        if replica_has_the_write:
            Story.objects.using("other").update(summary=SUMMARY, slug="bridge")
        python.undo(approver, card)
        assert (columns(story)["summary"], outcome(card)) == ("", "undone")

    def test_a_task(self, replicate, fake, story, editor, approver):
        replicate()
        fake.script(text("1. Sum it up."), fake.answer, text("Done."))
        planner = start_task(editor, story, "Get it ready.", ["job"])
        for _ in ("plan", "write"):
            (card,) = pending(approver)
            python.approve(approver, card)
        assert (columns(story)["summary"], outcome(card)) == (SUMMARY, "applied")
        assert planner.executor.explanation == "Done."

    def test_a_verdict_reads_nothing_from_it(self, replicate, story, card_for, approver):
        card = card_for(story)
        replicate()
        with CaptureQueriesContext(connections["other"]) as queries:
            python.approve(approver, card)
            assert [each["sql"] for each in queries] == []
            python.undo(approver, card)
        assert [each["sql"] for each in queries] == []

    def test_an_admin_s_get_object_with_two_replicas(self, replicate, story, editor, monkeypatch):
        replicate()
        replicas = cycle(["other", "default"])
        monkeypatch.setattr(PrimaryReplicaRouter, "db_for_read", lambda *_, **__: next(replicas))
        story_admin = admin.site.get_model_admin(Story)
        inherited = story_admin.get_object
        monkeypatch.setattr(story_admin, "get_object", lambda *arguments: inherited(*arguments))
        assert Access.for_user(editor).record(Story, story.pk) == story

    def test_a_verdict_knows_what_is_taken(self, replicate, story, card_for, approver):
        card = card_for(story)
        replicate()
        Story.objects.create(title="Another", slug="bridge")
        with pytest.raises(Refused) as refusal:
            python.approve(approver, card)
        assert refusal.value.why == Why.INVALID

    def test_a_verdict_knows_of_a_right_that_was_taken_away(
        self, replicate, story, card_for, editor, approver
    ):
        card = card_for(story)
        replicate()
        editor.user_permissions.clear()
        with pytest.raises(Refused):
            python.approve(approver, card)
        assert columns(story)["summary"] == ""

    def test_the_inbox_is_up_to_date(self, replicate, story, card_for, approver):
        client, url = client_of(approver), reverse("admin:approvals_proposal_changelist")
        replicate()
        card = card_for(story)
        assert SUMMARY in client.get(url).text
        replicate()
        deny(approver, card.run_id, card.digest)
        assert SUMMARY not in client.get(url).text

    def test_a_budget_holds(self, replicate, fake, story, editor):
        Budget.objects.create(daily_requests=1)
        other = Story.objects.create(title="Tunnel")
        replicate()
        for record in (story, other):
            start_batch(editor, "job", Story, [record.pk])
        assert fake.count == 1


@both_ways
@pytest.mark.parametrize("language", ["de", "en"])
@pytest.mark.parametrize("earlier", [None, "Steg"])
def test_modeltranslation(way, language, earlier, host, fake, card_for, approver):
    host(Leaflet, TranslationAdmin, reads=["title_en"], writes=["title_de"])
    leaflet = Leaflet.objects.create(title_en="Bridge", title_de=earlier)
    fake.answer = call(title_de="Brücke")

    def titles():
        return columns(leaflet)["title_en"], columns(leaflet)["title_de"]

    with translation.override(language):
        card = card_for(leaflet, only_empty=False)
        way.approve(approver, card)
        assert titles() == ("Bridge", "Brücke")
        way.undo(approver, card)
    assert (titles(), outcome(card)) == (("Bridge", earlier), "undone")


class TestErrorsThatTheRecordHasAlready:
    def test_a_unique_field_that_reads_null_as_empty(self, host, fake, editor, approver):
        host(Book)
        books = [Book.objects.create(title=title) for title in ("Bridges", "Tunnels")]
        batch = start_batch(editor, "job", Book, books)
        assert [(each.outcome, each.requests) for each in batch.runs] == [("waiting", 1)] * 2
        for card in pending(approver):
            python.approve(approver, card)
        assert [(columns(b)["summary"], columns(b)["isbn"]) for b in books] == [(SUMMARY, None)] * 2

    def test_one_that_a_save_by_hand_passes_blocks_nothing(self, host, fake, card_for, approver):
        host(Story, WithFewFields)
        story = Story.objects.create(title="Bridge", stars=9)
        python.approve(approver, card_for(story))
        assert (fresh(story).summary, fresh(story).stars, fake.count) == (SUMMARY, 9, 1)

    def test_one_that_blocks_a_save_by_hand_skips_the_record(self, host, fake, editor):
        host(Story)
        story = Story.objects.create(title="Bridge", stars=9)
        reasons = [each.reason for each in plan_batch(editor, "job", Story, [story]).skipped]
        assert ["stars" in reason.lower() for reason in reasons] == [True]
        start_batch(editor, "job", Story, [story])
        assert fake.count == 0

    def test_so_does_one_from_the_models_clean(self, host, fake, story, editor, monkeypatch):
        def clean(self):
            raise ValidationError("The story has no author.")

        host(Story)
        monkeypatch.setattr(Story, "clean", clean)
        reasons = [each.reason for each in plan_batch(editor, "job", Story, [story]).skipped]
        assert ["The story has no author." in reason for reason in reasons] == [True]
        start_batch(editor, "job", Story, [story])
        assert fake.count == 0

    def test_one_that_the_action_mends_skips_nothing(self, host, story, card_for, approver):
        class NeedsSummary(forms.ModelForm):
            summary = forms.CharField()

        host(Story, type("Strict", (admin.ModelAdmin,), {"form": NeedsSummary}))
        card = card_for(story)
        python.approve(approver, card)
        assert fresh(story).summary == SUMMARY
        python.undo(approver, card)
        assert fresh(story).summary == ""


class NoteFacts(WriteTool):
    name = "note_facts"
    description = "Note the facts."
    instruction = "Sum the story up."
    binds = ["newsroom.Story"]
    reads = ["title"]
    arguments = AddCorrection.arguments

    def __init__(self, facts_of):
        self.facts_of = facts_of

    def editor_action(self):
        return EditorAction(label="Note the facts", description="", subjects=self.binds)

    def propose(self, context, arguments):
        return [Write(context.subject, {"facts": self.facts_of(context.subject)})]


class TestOddValuesInABatch:
    DATED = {"checked_on": datetime.date(2027, 3, 1)}

    @pytest.fixture
    def stories(self, db):
        return [Story.objects.create(title=title) for title in ("Tunnel", "Bridge", "Ferry")]

    def test_a_date_in_json_is_written_and_undone(self, host, add_tool, stories, editor, approver):
        host(Story)
        add_tool(NoteFacts(lambda story: self.DATED))
        batch = start_batch(editor, "note_facts", Story, stories)
        assert [each.outcome for each in batch.runs] == ["waiting"] * 3
        card = pending(approver)[0]
        python.approve(approver, card)
        assert fresh(stories[0]).facts == self.DATED
        python.undo(approver, card)
        assert fresh(stories[0]).facts == {}

    def test_a_date_in_json_is_read(self, host, fake, stories, editor):
        host(Story, reads=["title", "facts"])
        Story.objects.filter(title="Bridge").update(facts=self.DATED)
        batch = start_batch(editor, "job", Story, stories)
        assert [each.outcome for each in batch.runs] == ["waiting"] * 3
        assert "2027-03-01" in sent(fake)

    # Without a transaction around the test, which a failed query would break on PostgreSQL.
    @pytest.mark.django_db(transaction=True)
    @pytest.mark.parametrize("fault", ["not JSON", "tool", "database"])
    def test_an_exception_ends_one_run(self, fault, host, add_tool, stories, editor):
        def facts_of(story):
            if story.title != "Bridge":
                return {"lanes": 2}
            if fault == "tool":
                raise RuntimeError("A bug in the host's tool.")
            if fault == "database":
                with connection.cursor() as cursor:
                    cursor.execute("SELECT * FROM no_such_table")
            return {"lanes": object()}

        host(Story)
        add_tool(NoteFacts(facts_of))
        runs = list(start_batch(editor, "note_facts", Story, stories).runs)
        assert [each.status for each in runs] == ["waiting", "failed", "waiting"]
        assert runs[1].error
        assert runs[1].tokens > 0
