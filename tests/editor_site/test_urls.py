"""Every URL of the ready site, by GET and by POST, as each kind of user."""

import re
from contextlib import contextmanager
from copy import deepcopy
from io import BytesIO
from uuid import uuid4

import PIL.Image
import pytest
from django.apps import apps
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.core.files.base import ContentFile
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from agent_runtime.api import start_task
from agent_runtime.models import Budget, Configuration, LanguageModel, Run
from agent_runtime.models.states import Status
from approvals.api import approve
from editor_actions.models import CustomAction
from editor_site.content.models import ContentElement, Image, Page
from tests.conftest import fresh, make_pages, make_user
from tests.fake_provider import call, error, text

MARKER = "zanzibar"
ACTION = "update_page_metadata"
ROLES = ["staff", "editor", "approver", "admin"]

# The status for each of ROLES, by GET and then by POST. A star: the database changes.
EXPECTED = """
admin:index                200 200 200 200    200  200  200  200
admin:autocomplete         403 200 200 200    405  405  405  405
admin:jsi18n               200 200 200 200    405  405  405  405
admin:view_on_site         302 302 302 302    302  302  302  302
budget_changelist          403 403 403 200    403  403  403  200
budget_add                 403 403 403 200    403  403  403  302*
budget_history             403 403 403 200    403  403  403  200
budget_delete              403 403 403 200    403  403  403  302*
budget_change              403 403 403 200    403  403  403  302*
budget_redirect            302 302 302 302    302  302  302  302
configuration_changelist   403 403 403 200    403  403  403  200
configuration_add          403 403 403 200    403  403  403  302*
configuration_history      403 403 403 200    403  403  403  200
configuration_delete       403 403 403 200    403  403  403  302*
configuration_change       403 403 403 200    403  403  403  302*
configuration_redirect     302 302 302 302    302  302  302  302
languagemodel_connection   405 405 405 405    403  403  403  302*
languagemodel_changelist   403 403 403 200    403  403  403  200
languagemodel_add          403 403 403 200    403  403  403  302*
languagemodel_history      403 403 403 200    403  403  403  200
languagemodel_delete       403 403 403 200    403  403  403  302*
languagemodel_change       403 403 403 200    403  403  403  302*
languagemodel_redirect     302 302 302 302    302  302  302  302
proposal_changelist        200 200 200 200    405  405  405  405
proposal_mail              405 405 405 405    302* 302* 302* 302*
proposal_card              404 200 200 200    200  200  302* 302*
proposal_digests           200 200 200 200    405  405  405  405
proposal_again             405 405 405 405    404  302* 302* 302*
proposal_undo              405 405 405 405    302  302  302* 302*
proposal_withdraw          405 405 405 405    302  302* 302  302
proposal_source            404 200 200 200    405  405  405  405
proposal_image             404 200 200 200    405  405  405  405
run_changelist             403 403 403 200    403  403  403  200
run_change                 404 200 200 200    404  200  200  200
verdict_changelist         403 403 200 200    403  403  200  200
verdict_export             403 403 200 200    403  403  200  200
meter_changelist           403 403 403 200    403  403  403  200
action_changelist          200 200 200 200    200  302* 302* 302*
action_confirm             302 200 200 200    302  302* 302* 302*
batch_changelist           200 200 200 200    405  405  405  405
batch_change               404 200 404 200    405  405  405  405
batch_cancel               405 405 405 405    404  302* 404  302*
batch_retry                405 405 405 405    404  302* 404  403
customaction_changelist    403 403 403 200    403  403  403  200
customaction_add           403 403 403 200    403  403  403  302*
customaction_history       403 403 403 200    403  403  403  200
customaction_delete        403 403 403 200    403  403  403  302*
customaction_change        403 403 403 200    403  403  403  302*
customaction_redirect      302 302 302 302    302  302  302  302
task_changelist            200 200 200 200    405  405  405  405
task_add                   404 200 200 200    404  302* 302* 302*
task_change                404 200 404 200    405  405  405  405
task_continue              405 405 405 405    404  302* 404  403
task_reset                 405 405 405 405    404  302* 404  403
task_cancel                405 405 405 405    404  302* 404  403
tool_changelist            403 403 403 200    405  405  405  405
tool_toggle                405 405 405 405    403  403  403  302*
tool_settings              403 403 403 200    403  403  403  302*
page_changelist            403 200 200 200    403  302* 302* 302*
page_add                   403 200 200 200    403  302* 302* 302*
page_history               403 200 200 200    403  200  200  200
page_delete                403 403 200 200    403  403  302* 302*
page_change                403 200 200 200    403  302* 302* 302*
page_redirect              302 302 302 302    302  302  302  302
contentelement_changelist  403 200 200 200    403  200  200  200
contentelement_add         403 200 200 200    403  302* 302* 302*
contentelement_history     403 200 200 200    403  200  200  200
contentelement_delete      403 403 200 200    403  403  302* 302*
contentelement_change      403 200 200 200    403  302* 302* 302*
contentelement_redirect    302 302 302 302    302  302  302  302
image_changelist           403 200 200 200    403  200  200  200
image_add                  403 200 200 200    403  302* 302* 302*
image_history              403 200 200 200    403  200  200  200
image_delete               403 403 200 200    403  403  302* 302*
image_change               403 200 200 200    403  302* 302* 302*
image_redirect             302 302 302 302    302  302  302  302
admin:app_list             404 200 200 200    404  200  200  200
admin:catch_all            301 301 301 301    301  301  301  301
health                     200 200 200 200    405  405  405  405
favicon.ico                204 204 204 204    204  204  204  204
content:index              200 200 200 200    405  405  405  405
content:page               404 200 200 200    405  405  405  405
content:image              404 200 200 200    405  405  405  405
"""
TABLE = {name: row for name, *row in map(str.split, EXPECTED.strip().splitlines())}
# Django's pages for accounts, and the host app that only the tests install.
LEFT_OUT = re.compile(r"admin/(auth/|shop/|login/|logout/|password_change/)")


def discover(patterns, route="", namespace=""):
    """Yields each URL's name, or its route if it has none, and the names of its arguments."""
    for each in patterns:
        whole = route + str(each.pattern)
        if isinstance(each, URLResolver):
            yield from discover(each.url_patterns, whole, each.namespace or namespace)
        elif not LEFT_OUT.match(whole):
            name = each.name and f"{namespace}:{each.name}".lstrip(":")
            yield name or whole, list(each.pattern.regex.groupindex)


def short(name):
    """The name in the table. The admin gives every model the same unnamed redirect."""
    name = re.sub(r"admin/(\w+)/(\w+)/<path:object_id>/$", r"admin:\1_\2_redirect", name)
    name = name.replace("admin/(?P<url>.*)$", "admin:catch_all")
    return re.sub(r"admin:(agent_runtime|approvals|editor_actions|content)_", "", name)


URLS = {short(name): (name, arguments) for name, arguments in discover(get_resolver().url_patterns)}


def png(name):
    data = BytesIO()
    PIL.Image.new("RGB", (8, 8)).save(data, "PNG")
    return ContentFile(data.getvalue(), name)


@pytest.fixture
def samples(fake, configuration, configure, editor, approver, propose, settings, tmp_path):
    """By name in the table: an address with real objects, and a form that is valid there."""
    settings.MEDIA_ROOT = tmp_path
    configure(planner="raw")
    page, written, planned = (
        Page.objects.create(title=f"{MARKER} {n}", slug="draft", hidden=True) for n in range(3)
    )
    image = Image.objects.create(file=png(f"{MARKER}.png"))
    for each in (page, written, planned):
        element = ContentElement.objects.create(page=each, header=MARKER, text=MARKER)
    texts = {"seo_title": f"About {MARKER}", "description": f"All about {MARKER}."}
    plan = text(f"1. Read {MARKER}.")
    fake.script(call(alt_text=f"A map of {MARKER}."), call(**texts), plan, plan)
    waiting = propose(image, "set_file_alternative_text", note=MARKER)
    applied = propose(written, ACTION, note=MARKER)
    approve(fresh(approver), applied.pk, applied.digest)
    task = start_task(fresh(editor), planned, MARKER, [ACTION], plan_only=True).conversation_id
    live_task = start_task(fresh(editor), written, MARKER, [ACTION]).conversation_id
    # As if no worker had taken it yet, so that its batch has something to cancel.
    queued = propose(make_pages(1)[0], ACTION)
    Run.objects.filter(pk=queued.pk).update(status=Status.QUEUED, proposal={})
    fake.script(error(400))
    failed = propose(Page.objects.create(title=MARKER, slug="failed", hidden=True), ACTION)
    custom = {"label": "Job", "instruction": "Do it.", "subject_type": "content.page"}
    custom |= {"reads": ["title"], "writes": ["description"]}
    elements = {"elements-TOTAL_FORMS": 0, "elements-INITIAL_FORMS": 0}
    limits = ["round_limit", "root_token_limit", "root_time_limit", "run_token_limit"]
    numbers = dict.fromkeys([*limits, "max_output_tokens"], 10)
    # By model: a record's key, and its admin's form.
    records = {
        "budget": (
            Budget.objects.create(user=editor).pk,
            {"configuration": configuration.pk, "daily_requests": 5},
        ),
        "configuration": (
            Configuration.objects.create(name="unused").pk,
            {"name": "other", "planner": "raw", **numbers},
        ),
        "languagemodel": (
            LanguageModel.objects.create(name="unused").pk,
            {"name": "other", "provider": "default", "context_size": 8000},
        ),
        "customaction": (CustomAction.objects.create(**custom).pk, custom),
        "page": (page.pk, {"title": "New", "slug": "new", "language": "en", **elements}),
        "contentelement": (element.pk, {"page": page.pk, "header": "New"}),
        "image": (image.pk, {"alt_text": "New", "file": png("new.png")}),
        "run": (applied.pk, {}),
    }
    arguments = {
        "run_id": waiting.pk,
        "place": 0,
        "batch_id": waiting.batch_id,
        "task_id": task,
        "name": ACTION,
        "app_label": "content",
        "content_type_id": ContentType.objects.get_for_model(Page).pk,
        "pk": page.pk,
        "slug": page.slug,
    }
    own_arguments = {
        "proposal_undo": {"run_id": applied.pk},
        "batch_cancel": {"batch_id": queued.batch_id},
        "batch_retry": {"batch_id": failed.batch_id},
        "task_cancel": {"task_id": live_task},
        "admin:view_on_site": {"object_id": page.pk},
        "content:image": {"name": image.file.name},
    }
    about = f"?model=content.page&id={page.pk}"
    queries = {
        "action_confirm": f"{about}&action={ACTION}",
        "task_add": about,
        "proposal_digests": f"?run={waiting.pk}",
        "customaction_add": "?subject_type=content.page",
        "admin:autocomplete": "?app_label=content&model_name=contentelement&field_name=page",
    }
    seen = {"seen-runs": 1, "seen-tokens": 10**6}
    forms = {
        "proposal_card": {"verdict": "approve", "digest": waiting.digest},
        "proposal_again": {"digest": waiting.digest},
        "proposal_mail": {"mail": "off"},
        "action_changelist": {"model": "content.page", "action": ACTION, "ids": page.pk},
        "action_confirm": {"start": "", "batch_id": uuid4(), **seen},
        "page_changelist": {"action": f"editor_action_{ACTION}", "_selected_action": page.pk},
        "batch_retry": {"which": "failed"},
        "task_add": {"key": uuid4(), "text": "Get it ready.", "tools": ACTION},
        "task_continue": {"key": uuid4()},
        "tool_toggle": {"kind": "tool", "name": ACTION, "enabled": 0},
        "tool_settings": {"instruction": "Be brief."},
    }

    def sample(label):
        name, wanted = URLS[label]
        model, _, view = label.partition("_")
        key, form = records.get(model, (None, {}))
        known = {**arguments, "object_id": key, **own_arguments.get(label, {})}
        if label == "admin:catch_all":
            address = "/admin/content/page"
        elif view == "redirect" or label == "favicon.ico":
            address = "/" + name.replace("<path:object_id>", str(key))
        else:
            address = reverse(name, kwargs={each: known[each] for each in wanted})
        form = {"post": "yes"} if view == "delete" else form if view in ("add", "change") else {}
        return address + queries.get(label, ""), forms.get(label, form)

    return {label: sample(label) for label in URLS}


@pytest.fixture
def users(editor, approver, superuser):
    return dict(zip(ROLES, [make_user("staff"), editor, approver, superuser], strict=True))


def stored(*app_labels):
    return {
        model: list(model._base_manager.order_by("pk").values_list())
        for model in apps.get_models(include_auto_created=True)
        if model._meta.app_label in app_labels or not app_labels
        if not model._meta.proxy and model not in (Permission, ContentType)
    }


@contextmanager
def undone(client):
    """Each request meets the same database, and no message that an earlier one left."""
    with transaction.atomic():
        yield
        transaction.set_rollback(True)
    client.cookies.pop("messages", None)


def everything_sent(response):
    return f"{response.headers} {response.getvalue()}".lower()


def test_every_url_has_a_row_in_the_table():
    assert sorted(URLS) == sorted(TABLE)


@pytest.mark.parametrize("role", ROLES)
def test_a_get_has_the_expected_status_and_changes_no_record_or_verdict(
    client, samples, users, role
):
    client.force_login(users[role])
    before, found = stored("content", "approvals"), {}
    for name, (address, _) in samples.items():
        found[name] = str(client.get(address).status_code)
        assert stored("content", "approvals") == before, name
    assert found == {name: row[ROLES.index(role)] for name, row in TABLE.items()}


@pytest.mark.parametrize("role", ROLES)
def test_a_post_has_the_expected_status_and_effect(client, samples, users, role):
    client.force_login(users[role])
    before, found = stored(), {}
    for name, (address, form) in samples.items():
        with undone(client):
            status = client.post(address, deepcopy(form)).status_code
            found[name] = f"{status}{'*' if stored() != before else ''}"
    assert found == {name: row[len(ROLES) + ROLES.index(role)] for name, row in TABLE.items()}


def test_staff_without_rights_change_only_their_own_mail_setting():
    assert [name for name, row in TABLE.items() if "*" in row[len(ROLES)]] == ["proposal_mail"]


@pytest.mark.parametrize("headers", [{}, {"HX-Request": "true"}], ids=["page", "fragment"])
def test_staff_without_rights_see_no_record_text(client, samples, users, headers):
    client.force_login(users["staff"])
    for name, (address, form) in samples.items():
        got = client.get(address, headers=headers, follow=True)
        posted = client.post(address, deepcopy(form), headers=headers, follow=True)
        assert MARKER not in everything_sent(got) + everything_sent(posted), name


@pytest.mark.parametrize("role", ROLES)
def test_a_digest_goes_only_to_those_who_see_its_card(client, samples, users, role):
    client.force_login(users[role])
    digests = list(client.get(samples["proposal_digests"][0]).json().values())
    assert digests == ([] if role == "staff" else [samples["proposal_card"][1]["digest"]])


def test_an_admin_does_see_the_marker(client, samples, superuser):
    client.force_login(superuser)
    for name in ["proposal_card", "run_change", "verdict_export", "batch_change", "task_change"]:
        assert MARKER in everything_sent(client.get(samples[name][0])), name


def test_visitors_are_sent_to_the_login_page_and_see_and_change_nothing(client, samples):
    before = stored()
    for name, (address, form) in samples.items():
        for response in client.get(address), client.post(address, deepcopy(form)):
            if address.startswith("/admin/"):
                assert response.url.startswith(reverse("admin:login")), name
            else:
                assert response.status_code < 500, name
                assert MARKER not in everything_sent(response), name
    assert stored() == before


def test_every_post_needs_the_csrf_token(samples, superuser):
    client = Client(enforce_csrf_checks=True)
    client.force_login(superuser)
    before = stored()
    for name, (address, form) in samples.items():
        response = client.post(address, deepcopy(form))
        assert (response.status_code, "CSRF" in response.text) == (403, True), name
    assert stored() == before
