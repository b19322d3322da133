"""Programs that follow the manual of version 0.1 keep working."""

import json
import os
import re
import shlex
import sys
from decimal import Decimal
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import call_command
from django.template import RequestContext, Template

import approvals.api
import editor_actions.api
from agent_runtime.api import run
from agent_runtime.models import Run
from approvals.api import approve, pending, undo
from editor_actions.api import start_batch
from tests.apps.shop.models import Category, Product
from tests.conftest import enable, fresh, make_pages, make_products
from tests.end_to_end.projects.project import OLLAMA, Project
from tests.fake_provider import FakeProvider, call, text
from tests.support.howto import ROOT

EXAMPLES = Path(__file__).with_name("v0_1").joinpath("examples.txt").read_text()


def examples(page, kind="python"):
    section = EXAMPLES.split(f"\n## {page}\n")[1].split("\n## ")[0]
    return re.findall(rf"^```{kind}\n(.*?)^```", section, re.MULTILINE | re.DOTALL)


def execute(code, **names):
    names["__name__"] = __name__
    exec(code.replace("from shop.", "from tests.apps.shop."), names)
    return names


def commands(code):
    """The arguments of each `python manage.py` line."""
    return [shlex.split(line)[2:] for line in code.replace("\\\n", "").splitlines() if line]


def files(code):
    """Comments such as `# shop/admin.py` say where the code below them goes."""
    _, *parts = re.split(r"^# (\S+\.py)\n", code, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def approve_the_card(approver, **options):
    (card,) = pending(approver)
    approve(approver, card.run_id, card.digest, **options)
    return card.run_id


@pytest.fixture
def declare(add_tool):
    """Run a page's declarations. `add_tool` has them forgotten after the test."""

    def declare(page, *names):
        execute("\n".join(examples(page)))
        enable(*names)
        call_command("check", fail_level="WARNING")

    return declare


def test_the_readme(tmp_path):
    (code,) = examples("README.md")
    added = files(code)
    project = Project(tmp_path, sys.executable, PYTHONPATH=str(ROOT))
    project.start()
    project.add({"mysite/settings.py": added.pop("settings.py")})
    # The README leaves out the imports that an admin module has already.
    (tmp_path / "shop/admin.py").write_text(
        "from django.contrib import admin\nfrom shop.models import Product\n"
    )
    project.add(added)
    project.run("manage.py", "check", "--fail-level", "WARNING")


def test_the_installation(tmp_path):
    page = "docs/howto/install.md"
    project = Project(tmp_path, sys.executable, PYTHONPATH=str(ROOT))
    project.start()
    (tmp_path / "shop/admin.py").unlink()
    with FakeProvider() as provider:
        for code in examples(page):
            project.add(files(code.replace(OLLAMA, provider.url)))
        for arguments in commands(*examples(page, "sh")):
            project.run("manage.py", *arguments)
        project.do_main_job()
    assert provider.count == 4


def test_the_commands(fake, editor, approver):
    make_products(2, category=Category.objects.create(code="c", name="Chairs"))
    make_products(5)
    configure, dry_run = commands(*examples("docs/reference.md", "sh"))
    output = StringIO()
    call_command(*configure)
    call_command(*dry_run, stdout=output)
    assert re.search(r"\b2\b", output.getvalue())
    assert fake.count == 0
    call_command(*dry_run[:-1])
    assert {request["model"] for request in fake.requests} == {"NAME"}
    assert [Run.objects.get(pk=card.run_id).cost for card in pending(approver)] == [
        Decimal("0.000072")
    ] * 2


def test_the_batch_and_approval_functions(fake, editor, approver, capsys):
    batches, verdicts = examples("docs/reference.md")
    empty, filled = make_products(1)[0], make_products(1, teaser="Mine.")[0]
    fake.script(call(teaser="Solid oak."))
    given = {"user": editor, "Product": Product, "ids": [empty.pk, filled.pk]}
    names = execute(batches, **{**vars(editor_actions.api), **given})
    assert (list(names["plan"].records), len(names["plan"].skipped)) == ([empty], 1)
    assert names["plan"].estimate.price_high > 0
    assert [each.outcome for each in names["batch"].runs] == ["waiting"]

    execute(verdicts, **vars(approvals.api), approver=approver, input=lambda question: "y")
    assert capsys.readouterr().out == f"shop.product {empty.pk} teaser  Solid oak.\n"
    assert fresh(empty).teaser == "Solid oak."


def test_the_tasks(fake, editor, configure):
    configure(review_plan=False)
    fake.answer = text("1. Done.")
    (code,) = examples("docs/guides/tasks.md")
    names = execute(code, user=editor, page=make_pages(1)[0])
    ended = (names["first"], names["first"].executor, names["companion"], names["child"])
    assert [each.outcome for each in ended] == ["finished"] * 4
    assert "Keep the title short." in json.dumps(fake.requests)


def test_the_tasks_with_plans_reviewed(fake, editor):
    fake.answer = text("1. Done.")
    (code,) = examples("docs/guides/tasks.md")
    names = execute(code, user=editor, page=make_pages(1)[0])
    assert (fresh(names["first"]).outcome, names["child"].outcome) == ("cancelled", "finished")


def test_the_template_tag(card, approver, rf):
    request = rf.get("/admin/")
    request.user = approver
    (code,) = examples("docs/guides/approvers.md", "django")
    assert "/admin/approvals/proposal/" in Template(code).render(RequestContext(request))


def test_the_field_action(fake, declare, editor, approver, product):
    declare("docs/howto/field-actions.md", "translate_product")
    fake.script(call(title_de="Tisch", body_de="<p>Aus Eiche.</p>"))
    start_batch(editor, "translate_product", Product, [product.pk])
    approve_the_card(approver)
    assert (fresh(product).title_de, fresh(product).body_de) == ("Tisch", "<p>Aus Eiche.</p>")


def test_the_writing_tool(fake, declare, editor, approver):
    declare("docs/howto/own-tool.md", "suggest_product")
    Category.objects.create(code="bare", name="Bare")
    Category.objects.create(code="oak", name="Oak", blurb="Solid oak.")
    fake.script(call(title="Stool"))
    start_batch(editor, "suggest_product", Category, ["bare", "oak"], choices={"size": "s"})
    run_id = approve_the_card(approver, edits={"title": "Oak stool"})
    created = Product.objects.values_list("title", "size", "category")
    assert list(created) == [("Oak stool", "s", "oak")]
    undo(approver, run_id)
    assert not Product.objects.exists()


@pytest.mark.parametrize("is_hidden", [False, True])
def test_the_read_tool(fake, declare, editor, product_admin, monkeypatch, is_hidden):
    declare("docs/howto/own-tool.md")
    make_products(1, sku="OAK-1")
    if is_hidden:
        monkeypatch.setattr(product_admin, "get_queryset", lambda request: Product.objects.none())
    fake.script(call(sku="oak-1"))
    run(editor, "Which product is oak-1?", tools=["find_by_sku"])
    assert ("Table 0" in fake.requests[1]["messages"][-1]["content"]) is not is_hidden


def test_the_providers(configuration, settings, editor, product, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")
    (code,) = examples("docs/providers.md")
    with FakeProvider() as provider:
        providers = execute(code.replace(OLLAMA, provider.url), os=os)["AGENT_PROVIDERS"]
        providers["default"]["OPTIONS"]["base_url"] = provider.url
        settings.AGENT_PROVIDERS = providers
        call_command("check", fail_level="WARNING")
        call_command("configure_agent", "--model", "NAME")
        (started,) = start_batch(editor, "write_teaser", Product, [product.pk]).runs
    assert (started.outcome, provider.paths) == ("waiting", ["/v1/responses"])
