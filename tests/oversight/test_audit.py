import csv
import io

import pytest
from django.urls import reverse

from approvals.api import approve, deny, undo
from approvals.audit import export
from approvals.audit.export import as_cell
from approvals.models import Verdict
from tests.conftest import make_products, make_user
from tests.fake_provider import call

AUDIT = "/admin/approvals/verdict/"


def exported(client, query=""):
    response = client.get(f"{AUDIT}export/{query}")
    content = response.getvalue().decode()
    assert response.streaming
    assert content.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(content[1:], newline="")))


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
