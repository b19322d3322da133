import tracemalloc
from datetime import UTC, datetime

import pytest
from asgiref.sync import async_to_sync
from django.contrib import admin
from django.test import AsyncClient
from django.urls import reverse

from agent_runtime.models import Run
from approvals.api import approve, deny, undo
from approvals.audit import export
from approvals.audit.export import as_cell
from approvals.models import Verdict
from editor_actions.models import CustomAction
from editor_site.content.models import Page
from tests.conftest import enable, make_products, make_user
from tests.fake_provider import call
from tests.support.audit import AUDIT, RUNS, exported, history_of, page_of


def values(row):
    return row["Field"], row["Before"], row["Proposed"], row["Stored"]


def test_who_may_read_and_who_may_undo(browse, editor, approver, edited, product):
    undo_url = reverse("admin:approvals_proposal_undo", args=[edited.run_id])
    for address in (AUDIT, f"{AUDIT}export/"):
        assert browse(editor).get(address).status_code == 403
    page = browse(editor, "view_verdict").get(AUDIT).text
    assert product.title in page
    assert undo_url not in page
    assert undo_url in browse(approver).get(AUDIT).text
    undo(approver, edited.run_id)
    assert undo_url not in browse(approver).get(AUDIT).text


def test_export_has_a_row_per_field(boss, fake, add_action, propose, product, approver):
    add_action(reads=["body"], writes=["teaser", "sku"])
    fake.script(call(teaser="=Größe", sku="ab1"))
    run = propose(product, "job")
    approve(approver, run.pk, run.digest)
    undo(approver, run.pk)
    assert [values(row) for row in exported(boss)] == [
        ("teaser", "'=Größe", "", ""),
        ("sku", "AB1", "", ""),
        ("teaser", "", "'=Größe", "'=Größe"),
        ("sku", "", "ab1", "AB1"),
    ]


def test_export_follows_the_filter_across_chunks(boss, edited, propose, approver, monkeypatch):
    monkeypatch.setattr(export, "VERDICTS_PER_QUERY", 2)
    for number, product in enumerate(make_products(5)):
        run = propose(product)
        deny(approver, run.pk, run.digest, f"No {number}")
    rows = exported(boss, "?kind=denied")
    assert [row["Comment"] for row in rows] == ["No 4", "No 3", "No 2", "No 1", "No 0"]
    assert {row["Stored"] for row in rows} == {""}
    assert exported(boss, "?until=2020-01-01") == []
    assert boss.get(f"{AUDIT}export/?kind=nope").status_code == 400


def test_export_has_the_sites_time_zone(boss, edited, settings):
    settings.TIME_ZONE = "Europe/Berlin"
    Verdict.objects.update(created_at=datetime(2026, 6, 30, 22, 30, tzinfo=UTC))
    (row,) = exported(boss, "?since=2026-07-01&until=2026-07-01")
    assert row["Decided"] == "2026-07-01T00:30:00+02:00"


def test_export_holds_only_a_few_values_at_a_time(boss, edited, monkeypatch):
    monkeypatch.setattr(export, "CHARACTERS_PER_QUERY", 100_000)
    stored = [{**edited.stored[0], "after": "x" * 100_000}]
    Verdict.objects.bulk_create(
        Verdict(run=edited.run, kind="approved", stored=stored) for _ in range(40)
    )
    response = boss.get(f"{AUDIT}export/")
    tracemalloc.start()
    size = sum(map(len, response))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size > 8_000_000
    assert peak < size / 2


def test_export_streams_under_asgi(boss, edited):
    async def download():
        client = AsyncClient()
        client.cookies = boss.cookies
        response = await client.get(f"{AUDIT}export/")
        return [part async for part in response.streaming_content]

    _header, row = async_to_sync(download)()
    assert b"Solid ash." in row


def test_values_read_as_on_the_card(boss, drafted):
    rows = {row["Field"]: row for row in exported(boss)}
    assert [rows[name]["Stored"] for name in ("parent", "hidden", "language")] == [
        *("Page 0", "Yes", "English")
    ]
    assert (rows["title"]["Record"], rows["title"]["Changed record"]) == ("Page 0", "Wild bees")
    page = boss.get(page_of(drafted.run_id)).text
    assert all(each in page for each in (">Yes<", ">English<", "New record: Page"))
    assert not any(each in page for each in (">True<", ">en<", "Before", "(empty)"))
    draft = Page.objects.get(title="Wild bees")
    link = f'<a href="/admin/content/page/{draft.pk}/change/">Wild bees</a>'
    assert link in page
    assert link in boss.get(AUDIT).text


def test_renaming_a_record_changes_nothing(boss, drafted):
    before = exported(boss)
    Page.objects.update(title="Renamed")
    assert exported(boss) == before
    assert "Renamed" not in history_of(boss, drafted.run_id) + boss.get(RUNS).text


@pytest.mark.parametrize("fate", ["renamed", "deleted"])
def test_a_custom_action_keeps_its_label(boss, fake, propose, product, approver, fate):
    action = CustomAction.objects.create(
        label="Tease", subject_type="shop.product", reads=["body"], writes=["teaser"]
    )
    enable(action.wire_name)
    fake.script(call(teaser="Oak."))
    run = propose(product, action.wire_name)
    approve(approver, run.pk, run.digest)
    action.delete() if fate == "deleted" else CustomAction.objects.update(label="Other")
    assert exported(boss)[0]["Action"] == "Tease"
    for address in (AUDIT, RUNS, page_of(run.pk), "/admin/agent_runtime/meter/"):
        assert "Tease" in boss.get(address).text.replace("Teaser", "")


def test_a_kept_name_is_only_for_those_who_see_the_record(browse, approver, drafted, monkeypatch):
    listed = Page.objects.filter(hidden=False)
    monkeypatch.setattr(admin.site.get_model_admin(Page), "get_queryset", lambda request: listed)
    told = history_of(browse(approver), drafted.run_id)
    assert "Unavailable record" in told
    assert not any(each in told for each in ("Wild bees", "sand", "(deleted)"))


def test_a_comment_on_an_approval_is_shown(boss, edited):
    Verdict.objects.update(comment="Checked with the maker.")
    assert exported(boss)[0]["Comment"] == "Checked with the maker."
    assert "Checked with the maker." in boss.get(page_of(edited.run_id)).text


def test_a_deleted_custom_action_whose_label_was_not_kept(boss, edited):
    Run.objects.update(action="custom_2", state={"tools": ["custom_2"]})
    assert exported(boss)[0]["Action"] == "Former custom action"


def test_hidden_records_are_left_out(browse, boss, edited, hide_products):
    blind = browse(make_user("blind", approves=True))
    assert (blind.get(AUDIT).context["rows"], exported(blind)) == ([], [])
    assert len(exported(boss)) == 1
    hide_products(title="Table 0")
    assert (boss.get(AUDIT).context["rows"], exported(boss)) == ([], [])


def test_hidden_fields_are_left_out(boss, edited, product_admin, monkeypatch):
    Verdict.objects.update(comment="Solid comment")
    monkeypatch.setattr(product_admin, "exclude", ["teaser"])
    (row,) = exported(boss)
    assert values(row) == ("(not shown)", "", "", "")
    assert "Solid" not in str(row)


@pytest.mark.parametrize("sign", "=+-@＝＋－＠")
@pytest.mark.parametrize("lead", ["", "  ", "\t", "\r", "\n", "\u00a0", "\u200b", "\ufeff"])
def test_a_formula_becomes_text(lead, sign):
    assert as_cell(f"{lead}{sign}SUM(A1)").startswith("'")


def test_a_formula_after_a_semicolon_or_line_break_becomes_text():
    assert as_cell("a;=1\n +2") == "a;'=1\n' +2"


@pytest.mark.parametrize("value", ["Größe", "a-b; c = d", "ann@example.org", -5, 0])
def test_other_values_stay(value):
    assert as_cell(value) == str(value)
