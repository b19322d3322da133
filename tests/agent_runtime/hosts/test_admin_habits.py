"""Things that hosts' models and admins really do."""

import json

import pytest
from django import forms
from django.contrib import admin
from django.core.management import call_command
from django.db.models import Count, TextField
from django.test import RequestFactory
from django.urls import reverse
from django.utils import timezone

from agent_runtime import api
from agent_runtime.api import Access, start_task
from agent_runtime.models import Configuration, LanguageModel
from approvals.api import Refused, approve, pending, undo
from editor_actions.api import NotOffered, plan_batch
from tests.apps.shop.models import Category, Notice, Product, Remark
from tests.conftest import fresh, make_products
from tests.fake_provider import call, text

KEY = "9f8e7d6c" * 4


@pytest.fixture
def notice(db):
    return Notice.objects.create(title="Closed on Monday")


@pytest.fixture
def job(add_action):
    def add(reads=("title",), writes=("summary",)):
        return add_action(model="shop.Notice", reads=reads, writes=writes)

    return add


@pytest.fixture
def notice_admin(monkeypatch):
    def patch(**attributes):
        for name, value in attributes.items():
            monkeypatch.setattr(admin.site.get_model_admin(Notice), name, value)

    return patch


def sent(fake):
    return json.loads(fake.requests[0]["messages"][1]["content"])["record"]


class StrictForm(forms.ModelForm):
    summary = forms.CharField(max_length=10)

    def clean_summary(self):
        if "!" in self.cleaned_data["summary"]:
            raise forms.ValidationError("No shouting.")
        return self.cleaned_data["summary"]


@pytest.mark.parametrize("summary", ["Longer than ten.", "Closed!"])
def test_the_admin_forms_field_rules_hold(fake, job, notice, notice_admin, propose, summary):
    job()
    notice_admin(form=StrictForm)
    fake.script(call(summary=summary), call(summary="Closed."))
    run = propose(notice, "job")
    assert (run.changes[0].after, run.requests) == ("Closed.", 2)


def test_the_approvers_own_choices_hold(fake, job, notice, notice_admin, propose, approver):
    def choices(field, request, **options):
        only_drafts = {"choices": [("draft", "D")]} if request.user == approver else {}
        return field.formfield(**only_drafts)

    job(writes=["status"])
    notice_admin(formfield_for_choice_field=choices)
    fake.script(call(status="live"))
    run = propose(notice, "job")
    with pytest.raises(Refused, match="valid choice"):
        approve(approver, run.pk, run.digest)


def test_what_clean_fills_in_is_stored(fake, job, notice, propose, approver):
    job(writes=["status"])
    fake.script(call(status="live"))
    run = propose(notice, "job")
    approve(approver, run.pk, run.digest)
    assert fresh(notice).live_at is not None


def test_unique_for_date(fake, job, notice, propose):
    job(writes=["title"])
    Notice.objects.create(title="Taken")
    fake.script(call(title="Taken"), call(title="Free"))
    assert propose(notice, "job").changes[0].after == "Free"


@pytest.mark.parametrize(("use_tz", "answer"), [(False, "T10:00:00Z"), (True, "T10:00:00")])
def test_a_datetime_follows_use_tz(fake, job, notice, propose, approver, settings, use_tz, answer):
    settings.USE_TZ = use_tz
    job(writes=["live_at"])
    fake.script(call(live_at=f"2027-03-01{answer}"))
    run = propose(notice, "job")
    assert run.changes[0].after == "2027-03-01 10:00:00" + "+00:00" * use_tz
    approve(approver, run.pk, run.digest)
    assert fresh(notice).live_at.hour == 10


def test_resaving_the_change_form_blocks_neither_approval_nor_undo(
    fake, job, notice, propose, approver
):
    job()
    fake.script(call(summary="One.\nTwo."))
    run = propose(notice, "job")
    Notice.objects.update(summary="")
    approve(approver, run.pk, run.digest)
    Notice.objects.update(summary="One.\r\nTwo.")
    undo(approver, run.pk)
    assert fresh(notice).summary == ""


def test_an_annotated_queryset(fake, job, notice, notice_admin, propose, approver):
    job()
    notice_admin(
        get_queryset=lambda request: Notice.objects.annotate(used=Count("remarks")),
        get_readonly_fields=lambda request, obj=None: ["summary"] if obj and obj.used else [],
    )
    run = propose(notice, "job")
    assert approve(approver, run.pk, run.digest).kind == "approved"


def add_tenant(request):
    request.tenant = "Closed on Monday"


def test_an_admin_that_needs_the_real_request_is_refused_before_any_spend(
    fake, job, notice, notice_admin, editor, settings
):
    job()
    notice_admin(get_queryset=lambda request: Notice.objects.filter(title=request.tenant))
    request = RequestFactory().get("/")
    request.user = editor
    add_tenant(request)
    with pytest.raises(NotOffered, match="AGENT_PREPARE_REQUEST"):
        plan_batch(Access.of(request, admin.site), "job", Notice, [notice.pk])
    settings.AGENT_PREPARE_REQUEST = f"{__name__}.add_tenant"
    assert plan_batch(Access.of(request, admin.site), "job", Notice, [notice.pk]).records


def test_an_admin_may_ask_which_page_it_is_on(fake, job, notice, notice_admin, propose):
    job()
    notice_admin(get_queryset=lambda r: Notice.objects.exclude(title=r.resolver_match.url_name))
    assert propose(notice, "job").outcome == "waiting"


class RemarkInline(admin.TabularInline):
    model = Remark


@pytest.mark.parametrize("is_shown", [True, False])
def test_inlines_that_the_admin_picks(fake, job, notice, notice_admin, propose, is_shown):
    job(reads=["title", "remarks__text"])
    notice.remarks.create(text="Internal.")
    notice_admin(get_inlines=lambda request, obj: [RemarkInline] * is_shown)
    run = propose(notice, "job")
    assert ("remarks" in sent(fake), "is_partial" in run.state["opening"]) == (
        is_shown,
        not is_shown,
    )


def test_a_hidden_many_to_many_field(fake, job, notice, notice_admin, propose, client, approver):
    job(reads=["title", "tags__name"])
    notice.tags.create(name="Internal")
    notice_admin(exclude=["tags"])
    propose(notice, "job")
    assert "tags" not in sent(fake)
    client.force_login(approver)
    assert "only the part of the source" in client.get("/admin/approvals/proposal/").text


def test_a_hidden_original_is_not_translated(
    fake, add_action, editor, product, product_admin, monkeypatch
):
    add_action(reads=["title", "body"], writes=["title_de"])
    monkeypatch.setattr(product_admin, "exclude", ["title"])
    assert "title" in plan_batch(editor, "job", Product, [product.pk]).skipped[0].reason


def test_the_prompt_has_labels_and_no_false_language(fake, job, notice, propose):
    job(reads=["title", "level"], writes=["title_no"])
    propose(notice, "job")
    assert sent(fake)["level"] == "Expert"
    assert "Norwegian" not in json.dumps(fake.requests[0])


def test_an_emptied_rich_text_field_is_empty(fake, editor):
    (product,) = make_products(1, teaser="<p>&nbsp;</p>\r\n")
    assert plan_batch(editor, "write_teaser", Product, [product.pk]).records == [product]


def test_a_line_break_in_an_attribute(fake, add_action, propose):
    add_action(reads=["body"], writes=["body"], html=["body"])
    (product,) = make_products(1, body='<p class="a\r\nb">Oak.</p>')
    fake.script(call(body='<p class="a\nb">Solid oak.</p>'))
    assert propose(product, "job").requests == 1


def test_a_secret_column_stays_out_of_a_task_and_blocks_an_action(
    fake, job, notice, editor, propose
):
    Notice.objects.update(api_key=KEY)
    api.run(editor, "Sum it up.", subject=fresh(notice))
    assert "api_key" not in sent(fake)
    job(reads=["title", "api_key"])
    assert propose(notice, "job").outcome == "blocked"


def test_an_untrusted_planner_is_not_shown_the_record(fake, settings, configure, editor, product):
    trusted = settings.AGENT_PROVIDERS["default"]
    settings.AGENT_PROVIDERS = {"default": trusted, "other": {**trusted, "TRUST_ZONE": "untrusted"}}
    model = LanguageModel.objects.create(name="outside", provider="other")
    plans = Configuration.objects.create(name="plans", model=model)
    configure(planner_configuration=plans, review_plan=False)
    assert "not trusted" in start_task(editor, product, "Go.", ["write_teaser"]).explanation
    assert [request["model"] for request in fake.requests] == ["fake"]


def test_a_plan_is_shown_only_to_those_who_may_read_its_source(
    fake, editor, approver, superuser, product, product_admin, monkeypatch
):
    fake.script(text("1. Quote the body."))
    start_task(editor, product, "Go.", ["write_teaser"])
    monkeypatch.setattr(
        product_admin,
        "get_exclude",
        lambda request, obj=None: ["body"] * (request.user == approver),
    )
    assert (len(pending(approver)), len(pending(superuser))) == (0, 1)


def test_a_tasks_reply_is_for_its_requester(fake, editor, approver, product, client):
    fake.script(text("What another record says."))
    run = start_task(editor, product, "Go.", ["read_record"], plan=False)
    for user in (editor, approver):
        client.force_login(user)
        for name, key in (
            ("agent_runtime_run", run.pk),
            ("editor_actions_task", run.conversation_id),
        ):
            page = client.get(reverse(f"admin:{name}_change", args=[key]))
            assert ("What another record says." in page.text) == (user == editor)


class WholeForm(forms.ModelForm):
    reason = forms.CharField()

    def clean_summary(self):
        return self.cleaned_data["summary"].replace("secret", "…")

    def clean(self):
        values = super().clean()
        if values["status"] == "live" and not (values["summary"] or values["tags"]):
            self.add_error("summary", "A live notice needs one.")
        return values


def test_the_admin_forms_clean_holds(fake, job, notice, notice_admin, propose):
    job(writes=["status"])
    notice_admin(form=WholeForm)
    fake.script(call(status="live"), call(status="live"))
    assert "A live notice needs one." in propose(notice, "job").error


def test_the_card_shows_what_the_form_makes_of_a_text(
    fake, job, notice, notice_admin, propose, approver
):
    job()
    notice_admin(form=WholeForm)
    fake.script(call(summary="A secret."))
    run = propose(notice, "job")
    approve(approver, run.pk, run.digest)
    assert run.changes[0].after == fresh(notice).summary == "A …."


def test_a_split_date_and_time_passes_the_form(fake, job, notice, notice_admin, propose):
    job(writes=["live_at"])
    notice_admin(form=WholeForm)
    fake.script(call(live_at="2027-03-01T10:00:00Z"))
    assert propose(notice, "job").requests == 1


def test_formfield_overrides_hold(fake, job, notice, editor, monkeypatch):
    job()
    notice_admin = admin.site.get_model_admin(Notice)
    for owner in (type(notice_admin), notice_admin):
        monkeypatch.setattr(owner, "formfield_overrides", {TextField: {"disabled": True}})
    assert "summary" in plan_batch(editor, "job", Notice, [notice.pk]).skipped[0].reason


def test_a_field_that_only_others_see_read_only(fake, job, notice, notice_admin, editor):
    job()
    notice_admin(
        exclude=["summary"],
        readonly_fields=["summary"],
        get_readonly_fields=lambda request, obj=None: [],
    )
    assert not plan_batch(editor, "job", Notice, [notice.pk]).records


def test_a_related_admins_annotations(fake, add_action, propose, monkeypatch):
    category = Category.objects.create(code="t", name="Tables")
    category_admin = admin.site.get_model_admin(Category)
    counted = Category.objects.annotate(used=Count("product"))
    monkeypatch.setattr(category_admin, "get_queryset", lambda request: counted.all())
    monkeypatch.setattr(category_admin, "get_exclude", lambda r, obj=None: ["blurb"] * obj.used)
    add_action(reads=["category__name"], writes=["teaser"])
    propose(make_products(1, category=category)[0], "job")
    assert sent(fake) == {"category": [{"name": "Tables"}]}


@pytest.mark.parametrize("is_changed_since", [False, True])
def test_undo_takes_back_what_clean_filled_in(
    fake, job, notice, notice_admin, propose, approver, is_changed_since
):
    job(writes=["status"])
    notice_admin(exclude=["live_at"])
    fake.script(call(status="live"))
    run = propose(notice, "job")
    approve(approver, run.pk, run.digest)
    since = timezone.now() if is_changed_since else None
    if since:
        Notice.objects.update(live_at=since)
    undo(approver, run.pk)
    assert (fresh(notice).status, fresh(notice).live_at) == ("draft", since)


def test_a_plan_that_may_quote_a_hidden_record(
    fake, editor, approver, superuser, product_admin, monkeypatch
):
    subject, other = make_products(2)
    fake.script(call("read_record", model="shop.product", id=str(other.pk)), text("1. Quote it."))
    run = start_task(editor, subject, "Go.", ["read_record"])
    monkeypatch.setattr(
        product_admin,
        "get_queryset",
        lambda request: Product.objects.exclude(pk__in=[other.pk] * (request.user == approver)),
    )
    assert (len(pending(approver)), len(pending(superuser))) == (0, 1)
    with pytest.raises(Refused, match="may not read"):
        approve(approver, run.pk, run.digest)


@pytest.mark.parametrize("by", ["sweep", "batch page"])
def test_a_deleted_records_run_ends(fake, propose, editor, client, by):
    deleted, kept = map(propose, make_products(2))
    Product.objects.filter(pk=deleted.subject_id).delete()
    if by == "sweep":
        call_command("sweep_runs")
    else:
        client.force_login(editor)
        client.get(reverse("admin:editor_actions_batch_change", args=[deleted.batch_id]))
    assert (fresh(deleted).outcome, fresh(kept).outcome) == ("not-available", "waiting")


def test_one_read_only_record_does_not_refuse_a_queued_batch(
    fake, job, notice_admin, editor, settings
):
    settings.AGENT_USE_CELERY = True
    job(writes=["live_at"])
    notices = [Notice.objects.create(title=f"Notice {number}") for number in range(21)]
    notice_admin(
        form=StrictForm,
        get_readonly_fields=lambda request, obj=None: ["live_at"] * (obj == notices[0]),
    )
    request = RequestFactory().get("/")
    request.user = editor
    assert plan_batch(Access.of(request, admin.site), "job", Notice, notices).is_queued
