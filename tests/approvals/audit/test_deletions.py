import pytest
from django.contrib import admin
from django.core.management import call_command

from agent_runtime.models import Conversation, Event, Run
from approvals.api import Refused, approve, ask_for_changes, deny, undo
from approvals.models import Verdict
from editor_site.content.models import Page
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_pages, make_products
from tests.fake_provider import call
from tests.support.audit import AUDIT, RUNS, exported, history_of, page_of

ORDER = {"key": "1", "scope": "1", "tools": [], "configuration_id": 1}


def everything_stored():
    return str([list(model.objects.order_by("pk").values()) for model in (Run, Event, Verdict)])


def prune():
    call_command("prune_runs", verbosity=0)


def test_a_deleted_record_is_hidden_and_then_erased(boss, fake, propose, approver, capsys):
    doomed, other = make_products(2)
    Product.objects.filter(pk=doomed.pk).update(title="Zebra", teaser="Zebra before")
    fake.script(call(Zebra=1), call(teaser="Zebra 1"), call(teaser="Zebra 2"), call(teaser="Ash."))
    run = propose(doomed, note="Zebra note", only_empty=False)
    ask_for_changes(approver, run.pk, run.digest, "Zebra comment")
    approve(approver, run.pk, fresh(run).digest, edits={"teaser": "Zebra 3"})
    kept = propose(other)
    approve(approver, kept.pk, kept.digest)
    assert "Zebra comment" in history_of(boss, run.pk)

    doomed.delete()
    assert "Zebra" not in history_of(boss, run.pk) + boss.get(RUNS).text
    assert "Undo" not in boss.get(page_of(run.pk)).text
    rows = exported(boss)
    assert [row["Record"] for row in rows] == ["Table 1", "(deleted)", "(deleted)"]
    call_command("prune_runs", "--dry-run")
    assert "Zebra" in everything_stored()
    for _ in range(2):
        call_command("prune_runs")

    assert "Zebra" not in everything_stored()
    assert capsys.readouterr().out.count("erased: 1") == 2
    assert exported(boss) == rows
    assert fresh(kept).transcript
    undo(approver, kept.pk)
    assert fresh(other).teaser == ""


def test_a_denial_of_a_deleted_record_is_erased(card, approver, product):
    deny(approver, card.pk, card.digest, "Solid is wrong.")
    product.delete()
    prune()
    assert "Solid" not in everything_stored()


def test_a_waiting_run_is_left_alone(card, product):
    product.delete()
    before = everything_stored()
    prune()
    assert everything_stored() == before


@pytest.mark.parametrize("way", ["product", "saleproduct", "code"])
def test_a_key_that_is_used_again_brings_nothing_back(boss, edited, product, approver, way):
    if way == "code":
        Product.objects.all().delete()
        prune()
    else:
        boss.post(f"/admin/shop/{way}/{product.pk}/delete/", {"post": "yes"}, follow=True)
    successor = Product.objects.create(pk=product.pk, title="Successor", teaser="Solid ash.")
    told = history_of(boss, edited.run_id)
    assert not any(each in told for each in ("Solid", "Table 0", "Successor"))
    prune()
    assert "Solid" not in everything_stored()
    with pytest.raises(Refused):
        undo(approver, edited.run_id)
    assert fresh(successor).teaser == "Solid ash."


def test_the_new_owner_of_a_key_has_a_history_of_its_own(boss, fake, propose, product, approver):
    boss.post(f"/admin/shop/product/{product.pk}/delete/", {"post": "yes"})
    fake.script(call(teaser="Solid elm."))
    run = propose(Product.objects.create(pk=product.pk, title="Successor", body="Elm."))
    approve(approver, run.pk, run.digest)
    prune()
    assert exported(boss)[0]["Stored"] == "Solid elm."


def test_an_undone_draft_says_deleted(boss, fake, propose, approver):
    fake.script(*(call(title=title, description="Bees.") for title in ("Bees 1", "Bees 2")))
    run = propose(make_pages(1)[0], "create_page_draft")
    ask_for_changes(approver, run.pk, run.digest, "More Bees")
    approve(approver, run.pk, fresh(run).digest)
    key = Page.objects.get(hidden=True).pk
    undo(approver, run.pk)
    Page.objects.create(pk=key, title="Successor", slug="successor")
    for _ in range(2):
        told = history_of(boss, run.pk)
        assert not any(each in told for each in ("Bees", "Successor"))
        assert "Page: (deleted)" in boss.get(AUDIT).text
        assert "(deleted)" in boss.get(page_of(run.pk)).text
        assert {row["Record"] for row in exported(boss)} == {"Page 0"}
        prune()
    assert "Bees" not in everything_stored()


def test_later_tasks_forget_a_deleted_draft(drafted, edited):
    told = {"task": ORDER, "earlier": [{"applied": "Wild bees"}], "plan": "Go on."}
    Run.objects.update(conversation=Conversation.objects.create())
    Run.objects.filter(pk=drafted.run_id).update(
        job="executor", state={"task": ORDER, "applied": [{"value": "Wild bees"}]}
    )
    later = Run.objects.filter(pk=edited.run_id)
    later.update(job="executor", state=told, transcript=[{"text": "Wild bees"}])
    Page.objects.filter(title="Wild bees").delete()
    prune()
    assert "Wild bees" not in everything_stored()
    assert later.get().state.get("plan", "") == "Go on."


def test_a_draft_that_outlives_its_subject_keeps_what_undo_needs(drafted):
    Page.objects.update(parent=None)
    Page.objects.filter(title="Page 0").delete()
    prune()
    assert fresh(drafted).stored == drafted.stored
    assert "Page 0" not in everything_stored()


def test_of_a_deleted_target_only_the_name_goes(boss, fake, propose, approver):
    source, target = make_pages(2)
    element = source.elements.get()
    fake.script(call())
    run = propose(element, "move_content_element", choices={"page": target.pk})
    approve(approver, run.pk, run.digest)
    source.delete()
    prune()
    assert "Page 0" not in str(Verdict.objects.get().names)
    row = next(row for row in exported(boss) if row["Field"] == "page")
    assert (row["Before"], row["Stored"]) == ("(deleted)", "Page 1")


@pytest.mark.parametrize("cause", ["uninstalled", "unregistered", "other kind of key"])
def test_a_record_that_is_merely_out_of_reach_is_not_erased(boss, edited, monkeypatch, cause):
    if cause == "unregistered":
        monkeypatch.delitem(admin.site._registry, Product)
    else:
        label = "gone.product" if cause == "uninstalled" else "content.page"
        Run.objects.update(subject_type=label)
        Verdict.objects.update(
            stored=[{**edited.stored[0], "model": label}],
            changed=[[label, *edited.changed[0][1:]]],
            names=[[label, *edited.names[0][1:]]],
        )
    before = everything_stored()
    prune()
    assert everything_stored() == before
    told = history_of(boss, edited.run_id)
    assert not any(each in told for each in ("Solid", "Table 0", "(deleted)"))


def test_a_plan_goes_with_a_record_that_the_planner_has_read(boss, edited):
    (read,) = make_pages(1)
    state = {"task": ORDER, "quoted": [["content.page", str(read.pk)]]}
    Run.objects.update(job="planner", state=state)
    Verdict.objects.update(plan="Copy Page 0.", proposed=[], stored=[], changed=[])

    def is_shown():
        return "Copy Page 0." in history_of(boss, edited.run_id)

    assert is_shown()
    read.delete()
    assert not is_shown()
    prune()
    assert "Page 0" not in everything_stored()
