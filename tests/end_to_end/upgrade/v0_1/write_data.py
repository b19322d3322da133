"""Has version 0.1 write `data.json` and `media/`, as a site would have them before an upgrade.

    mkdir /tmp/old && git archive c32d387 | tar -x -C /tmp/old
    PYTHONPATH=/tmp/old python tests/end_to_end/upgrade/v0_1/write_data.py

Everything that it imports is that version's, so it does not follow today's code.
"""

import json
import os
import shutil
import threading
import time
from contextlib import suppress
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from unittest import mock

import django
import PIL.Image

os.environ.pop("TEST_DATABASE_URL", None)
os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

# ruff: noqa: E402
from agent_runtime.runs import dispatch, scheduling
from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import Group, User
from django.core.files.base import ContentFile
from django.core.management import call_command
from django.test import Client, override_settings
from django.utils import timezone
from tests.editor_pages.driving import paste, submit
from tests.shop.models import Category, Notice, Product

from agent_runtime import api, tasks
from agent_runtime.models import Budget, Configuration, LanguageModel, Run, ToolSetting
from agent_runtime.tools.registry import registry
from approvals.api import Refused, approve, ask_for_changes, deny, undo, withdraw
from editor_actions.api import start_batch
from editor_actions.models import CustomAction
from editor_site.content.models import ContentElement, Image, Page
from tests.conftest import enable, fresh, make_user
from tests.fake_provider import FakeProvider, call, calls, error, hang, text

HERE = Path(__file__).parent
BODY = "<p>A sturdy oak table. It seats six.</p>"
PLAN = "1. Read the record.\n2. Write the teaser."
TOOLS = ["read_record", "write_teaser"]
REPORTED = ["status", "termination_reason", "outcome", "explanation", "requests", "tokens", "cost"]

fake = FakeProvider()
# The tests know runs and custom actions by these names.
runs, actions = {}, {}


def user(name):
    return User.objects.get(username=name)


def product(title, **fields):
    return Product.objects.create(title=title, **{"body": BODY, **fields})


def page(title, **fields):
    made = Page.objects.create(title=title, slug="page", **fields)
    ContentElement.objects.create(page=made, header="Welcome", text="<p>We open at nine.</p>")
    return made


def element(title):
    return page(title).elements.get()


def act(name, record, *answers, action="write_teaser", by="editor", **options):
    fake.script(*answers)
    action = actions.get(action, action)
    runs[name] = start_batch(user(by), action, type(record), [record.pk], **options).runs.get()
    return runs[name]


def task(name, *answers, tools=TOOLS, **options):
    fake.script(*answers)
    runs[name] = api.start_task(user("editor"), product(name), "Get it ready.", tools, **options)
    return runs[name]


def decide(verdict, run, *arguments, **options):
    verdict(user("approver"), run.pk, fresh(run).digest, *arguments, **options)


def custom_action(label, model, reads, writes, html=(), **setting):
    row = CustomAction.objects.create(
        label=label,
        subject_type=model._meta.label_lower,
        reads=reads,
        writes=writes,
        html=list(html),
        instruction=f"{label}, please.",
    )
    actions[label] = row.wire_name
    ToolSetting.objects.create(name=row.wire_name, enabled=True, **setting)


def without_workers():
    return override_settings(AGENT_USE_CELERY=True)


def set_up():
    for name in ("editor", "lawyer", "thrifty", "unlucky"):
        make_user(name, "view", "add", "change")
    make_user("approver", "view", "add", "change", "delete", approves=True)
    User.objects.create_superuser("admin")
    User.objects.update(password="!")
    enable(*registry.tools)

    def configuration(name, model, **fields):
        return Configuration.objects.create(name=name, model=model, max_output_tokens=500, **fields)

    priced = LanguageModel.objects.create(name="fake", input_price=1, output_price=4)
    configuration("default", priced, style_guide="Write plainly.", blocked_terms="bargain")
    configuration("raw", priced, planner="raw")
    offline = configuration("offline", LanguageModel.objects.create(name="-", provider="offline"))
    closing = configuration("closing", priced, closing_reply=True)
    unpriced = LanguageModel.objects.create(name="unpriced")
    legal = configuration("legal", unpriced, second_approver=True, allowed_groups=["editing"])
    lawyers = Group.objects.create(name="Lawyers")
    lawyers.user_set.add(user("lawyer"), user("approver"))
    legal.user_groups.add(lawyers)

    custom_action("Describe", Category, ["name"], ["blurb"], instruction="Name the wood.")
    custom_action("Proofread", Product, ["body"], ["body"], html=["body"])
    custom_action("Translate", Product, ["title", "body"], ["title_de", "body_de"], html=["body"])
    custom_action("Schedule", Notice, ["title"], ["level", "day", "live_at"])
    custom_action("Publish", Notice, ["title"], ["status"])
    custom_action("Quote", Product, ["body"], ["teaser"], html=["body"], configuration=offline)
    custom_action("Remark", Product, ["title"], ["teaser"], configuration=closing)
    custom_action("Vet", Product, ["title"], ["teaser"], configuration=legal)
    custom_action("Number", Product, ["title"], ["sku"])

    Budget.objects.create(monthly_requests=1000)
    Budget.objects.create(user=user("thrifty"), daily_requests=3, monthly_cost=Decimal("99.5"))
    Budget.objects.create(user=user("unlucky"), daily_requests=3)
    Budget.objects.create(configuration=legal, monthly_requests=3)


def waiting_actions():
    teaser = call(teaser="Solid oak.")
    act("plain", product("plain"), teaser, note="Be brief.")
    act("corrected", product("corrected"), call(teaser="x" * 81), teaser)
    act("offline", product("offline"), action="Quote")
    act("closing reply", product("closing reply"), teaser, action="Remark")
    act("group", product("group"), teaser, action="Vet", by="lawyer")
    act("own card", product("own card"), teaser, action="Vet", by="approver")

    LanguageModel.objects.update(context_size=1500)
    assert act("shortened", product("shortened", body=BODY * 200), teaser).shortened
    LanguageModel.objects.update(context_size=128_000)

    renewed = act("renewed", product("renewed"), teaser)
    Product.objects.filter(title="renewed").update(teaser="Typed meanwhile.")
    with suppress(Refused):
        decide(approve, renewed)
    second = act("second card", product("second card"), call(teaser="Wordy oak."), teaser)
    decide(ask_for_changes, second, "Fewer words.")

    kept = page("only empty", seo_title="Typed by hand")
    metadata = call(description="Opens at nine.")
    act("only empty", kept, metadata, action="update_page_metadata", only_empty=True)
    corrected = call(body="<p>A sturdy table.</p>")
    act("rewrite", product("rewrite", body="<p>A sturdy tabel.</p>"), corrected, action="Proofread")
    german = call(title_de="Tisch", body_de="<p>Aus Eiche.</p>")
    act("columns", product("columns"), german, action="Translate")
    values = call(level=1, day="2027-03-01", live_at="2027-03-01T10:00:00Z")
    act("typed values", Notice.objects.create(title="typed values"), values, action="Schedule")

    translate = {"action": "create_translation_draft", "choices": {"language": "de"}}
    german = call(header="Grüß Gott", text="<p>Wir öffnen um neun.</p>")
    act("translation", element("translation"), german, **translate)
    target = Page.objects.create(title="Destination", slug="destination")
    move = {"action": "move_content_element", "choices": {"page": target.pk}}
    act("move", element("move"), call(), **move)
    named = call(page="Destination", by="name")
    act("named move", element("named move"), named, action=move["action"], note="To Destination.")

    pixels = BytesIO()
    PIL.Image.new("RGB", (8, 8), "red").save(pixels, "PNG")
    image = Image.objects.create(file=ContentFile(pixels.getvalue(), "rose.png"))
    act("image", image, call(alt_text="A red rose."), action="set_file_alternative_text")
    attach = {"action": "attach_file_to_content_element", "choices": {"image": image.pk}}
    act("attach", element("attach"), call(), **attach)

    decide(approve, act("created", element("created"), german, **translate))
    decide(approve, act("moved", element("moved"), call(), **move))


def ended_actions():
    def replacing(name):
        record = product(name, teaser=f"Before {name}.")
        return act(name, record, call(teaser=f"Proposed {name}."), only_empty=False)

    decide(approve, replacing("approved"))
    decide(approve, replacing("edited"), edits={"teaser": "The approver’s words."})
    decide(deny, replacing("denied"), "Too dull.")
    decide(approve, replacing("undone"))
    undo(user("approver"), runs["undone"].pk)
    withdraw(user("editor"), replacing("withdrawn").pk)
    notice = Notice.objects.create(title="incidental")
    decide(approve, act("incidental", notice, call(status="live"), action="Publish"))
    act("failed", product("failed"), error(400, "No such model."))
    act("nothing proposed", product("nothing proposed"), text("Too short."), by="thrifty")
    act("blocked", product("blocked"), call(teaser="A bargain."), by="thrifty")


def pruned_action():
    record = product("pruned", teaser="Before pruned.")
    decide(approve, act("pruned", record, call(teaser="Proposed pruned."), only_empty=False))
    with mock.patch.object(timezone, "now", return_value=timezone.now().replace(year=2999)):
        call_command("prune_runs")
    assert not fresh(runs["pruned"]).transcript


def batch_with_a_rest():
    codes = [f"c{number:02}" for number in range(22)]
    for code in codes:
        Category.objects.create(code=code, name=f"Shelf {code}", blurb="Mine." * (code == "c00"))
    client = Client(SERVER_NAME="localhost")
    client.force_login(user("editor"))
    fake.script(*[text("No.")] * 20)
    confirmation = paste(client, " ".join(codes), actions["Describe"], Category)
    confirmation = submit(client, confirmation, "update", note="One line.")
    batch = submit(client, confirmation, note="One line.").context["batch"]
    assert batch.selection
    runs["batch with a rest"] = batch.runs.first()


def continued_and_retried_batch():
    client = Client(SERVER_NAME="localhost")
    client.force_login(user("editor"))
    keys = " ".join(str(product(f"Stool {number}").pk) for number in range(41))
    fake.script(*[error(400)] * 20, *[text("No.")] * 40)
    first = submit(client, paste(client, keys, actions["Remark"], Product))
    second = submit(client, client.get(first.context["next_url"]))
    retry = f"/admin/editor_actions/batch/{first.context['batch'].pk}/retry/"
    submit(client, client.post(retry, {"which": "failed"}, follow=True))
    runs["retried batch"] = first.context["batch"].runs.first()
    runs["continued batch"] = second.context["batch"].runs.first()


def tasks_and_plain_runs():
    plan, teaser, done = text(PLAN), call("write_teaser", teaser="Solid oak."), text("All done.")
    read = call("read_record", model="shop.product", id=str(product("Read by the planner").pk))
    assert task("plan", read, plan).options["records"]
    task("raw plan", plan, configuration=Configuration.objects.get(name="raw"))
    task("plan only", plan, plan_only=True)
    decide(deny, task("denied plan", plan), "Leave the title.")

    decide(approve, task("edited plan", plan, teaser), edits={"plan": "1. Only the teaser."})
    runs["executor"] = fresh(runs["edited plan"]).executor
    both = calls(read, teaser, call(actions["Number"], sku="A1"))
    limits = api.Limits(root_tokens=50_000)
    task("several calls", both, tools=[*TOOLS, actions["Number"]], plan=False, limits=limits)

    with mock.patch.object(scheduling, "hand_over", return_value=None):
        decide(approve, task("no executor yet", plan))

    turns = (teaser, call(actions["Number"], sku="b2"), done)
    decide(approve, task("approved plan", plan, *turns, tools=[*TOOLS, actions["Number"]]))
    runs["two writes"] = fresh(runs["approved plan"]).executor
    decide(approve, runs["two writes"])
    decide(approve, runs["two writes"])

    fake.script(teaser, done, done)
    editor, subject = user("editor"), product("plain run")
    runs["plain run"] = api.run(editor, "Write a teaser.", tools=TOOLS, subject=subject)
    conversation = api.open_conversation(editor, product("root"))
    root = api.prepare_root(conversation, "launch", api.Limits(root_tokens=20_000))
    runs["companion"] = api.run(editor, "List three risks.", root=root.override(tokens=5_000))
    runs["child"] = api.run(editor, "Name a fourth.", parent=runs["companion"])


def queued_runs():
    asked = act("changes asked", product("changes asked"), call(teaser="Wordy oak."))
    planner = task("plan of a queued executor", text(PLAN))
    with without_workers():
        decide(ask_for_changes, asked, "Fewer words.")
        decide(approve, planner)
        runs["queued executor"] = fresh(planner).executor
        task("queued planner")
        records = [product(f"Queued {number}") for number in range(21)]
        batch = start_batch(user("editor"), "write_teaser", Product, records, "Mention the wood.")
        runs["queued batch"] = batch.runs.first()
        subject = product("queued plain run")
        runs["queued plain run"] = api.enqueue(user("editor"), "Go.", tools=TOOLS, subject=subject)


def requests_in_flight():
    """The provider never answers these, so they are still out when the data is saved."""

    def leave_hanging(name, record, work, *arguments):
        sent = fake.count
        fake.script(hang())
        threading.Thread(target=work, args=arguments, daemon=True).start()
        while fake.count == sent:
            time.sleep(0.05)
        runs[name] = Run.objects.get(subject_id=record.pk, reserved_tokens__gt=0)

    record = product("in flight")
    arguments = (user("unlucky"), "write_teaser", Product, [record.pk])
    leave_hanging("in flight", record, start_batch, *arguments)
    record = product("in flight on a worker")
    with without_workers():
        queued = api.enqueue(user("editor"), "Go.", tools=TOOLS, subject=record)
        leave_hanging("in flight on a worker", record, tasks.execute, queued.pk)


def rows(model):
    """Without the values that equal a field's default."""
    defaults = {field.attname: field.get_default() for field in model._meta.concrete_fields}
    for row in model._base_manager.order_by("pk").values(*defaults):
        yield {name: value for name, value in row.items() if value != defaults[name]}


def described(run):
    return {
        "id": run.pk,
        "record": [run.subject_type, run.subject_id],
        "batch": run.batch_id,
        "task": run.conversation_id,
        "reported": {name: getattr(run, name) for name in REPORTED},
        "changes": [[c.model, c.pk, c.field, c.before, c.after] for c in run.changes],
        "reserved": [run.reserved_tokens, run.reserved_cost],
    }


def save():
    """One line for each row and each run."""

    def line(value):
        return json.dumps(value, default=str, ensure_ascii=False, separators=(",", ":"))

    def block(lines, brackets):
        return brackets[0] + "\n" + ",\n".join(lines) + "\n" + brackets[1]

    tables = [
        f"{line(model._meta.label_lower)}:{block(map(line, rows(model)), '[]')}"
        for model in apps.get_models(include_auto_created=True)
        if not model._meta.proxy and model._meta.app_label != "sessions"
        if model._base_manager.exists()
    ]
    named = [f"{line(name)}:{line(described(fresh(run)))}" for name, run in runs.items()]
    parts = [
        f'"written_at":{line(timezone.now())}',
        f'"actions":{line(actions)}',
        f'"runs":{block(named, "{}")}',
        f'"tables":{block(tables, "{}")}',
    ]
    (HERE / "data.json").write_text(block(parts, "{}") + "\n")
    shutil.copytree(settings.MEDIA_ROOT, HERE / "media", dirs_exist_ok=True)


def main():
    assert HERE.parents[3] not in Path(api.__file__).parents, "Set PYTHONPATH to the old version."
    call_command("migrate", run_syncdb=True, verbosity=0)
    providers = {
        "default": {
            "BACKEND": "agent_runtime.providers.OpenAIChat",
            "OPTIONS": {"base_url": fake.url},
        },
        "offline": {"BACKEND": "agent_runtime.providers.Offline"},
    }
    django.test.utils.setup_test_environment()
    # There is no broker, so every message is lost.
    dispatch.publish = lambda *arguments, **options: None
    with fake, override_settings(AGENT_PROVIDERS=providers):
        set_up()
        pruned_action()
        waiting_actions()
        ended_actions()
        batch_with_a_rest()
        continued_and_retried_batch()
        tasks_and_plain_runs()
        queued_runs()
        requests_in_flight()
        save()


if __name__ == "__main__":
    main()
