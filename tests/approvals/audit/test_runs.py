import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from agent_runtime import api
from agent_runtime.models import Budget, Event, LanguageModel, Meter, Run
from approvals.api import ask_for_changes, pending, undo
from approvals.audit import history
from approvals.management.commands import prune_runs
from approvals.models import Verdict
from tests.conftest import fresh, make_products, make_user
from tests.fake_provider import call, error, text
from tests.support.audit import AUDIT, RUNS, page_of


def listed(client, query=""):
    return [row["run"].pk for row in client.get(RUNS + query).context["rows"]]


def store_runs(products, **fields):
    fields = {"host": "admin", "job": "action", "subject_type": "shop.product", **fields}
    return Run.objects.bulk_create(Run(subject_id=str(each.pk), **fields) for each in products)


def test_timeline_tells_the_whole_run(boss, fake, propose, product, approver):
    busy = error(503, headers={"Retry-After": "0"})
    fake.script(busy, call(teaser="x" * 200), call(teaser="Oak."), call(teaser="Ash.", usage=None))
    run = propose(product, note="<b>Be brief</b>")
    ask_for_changes(approver, run.pk, run.digest, "It is ash.")
    page = boss.get(page_of(run.pk))
    assert [entry.title for entry in page.context["timeline"].entries] == [
        *("Started", "Retry", "Request", "Corrective retry", "Request"),
        *("Sent to the inbox", "Changes asked for", "Request", "Sent to the inbox"),
        "Waiting for approval",
    ]
    for shown in ("&lt;b&gt;Be brief", "It is ash.", "Oak.", "Ash.", "Estimated"):
        assert shown in page.text
    assert "It seats six" not in page.text


def test_edit_shows_both_versions_and_undo_follows_the_end(browse, approver, editor, edited):
    address, client = page_of(edited.run_id), browse(approver)
    undo_url = reverse("admin:approvals_proposal_undo", args=[edited.run_id])
    assert all(each in client.get(address).text for each in ("Solid oak.", "Solid ash.", undo_url))
    assert undo_url not in browse(editor).get(address).text
    page = client.post(undo_url, {"next": address}, follow=True)
    titles = [entry.title for entry in page.context["timeline"].entries]
    assert titles[-3:] == ["Edited and approved", "Ended: Finished", "Undone"]
    assert undo_url not in page.text


def test_unknown_cost_is_not_zero(boss, fake, propose, product):
    LanguageModel.objects.update(input_price=None)
    assert "Cost: unknown" in boss.get(page_of(propose(product).pk)).text


def test_who_may_open_a_run(browse, editor, approver, card, hide_products):
    address, other = page_of(card.pk), make_user("other", "view")
    assert browse(other).get(address).status_code == 404
    assert browse(make_user("blind"), "view_run").get(address).status_code == 404
    clients = [browse(editor), browse(approver), browse(other, "view_run")]
    assert [client.get(address).status_code for client in clients] == [200] * 3
    assert [client.get(RUNS).status_code for client in clients] == [403, 403, 200]
    hide_products(title="Table 0")
    assert [client.get(address).status_code for client in clients] == [404] * 3
    assert listed(clients[2]) == []


def test_breadcrumbs_lead_only_where_the_user_may_go(browse, editor, approver, card):
    auditor = browse(make_user("auditor", "view"), "view_run", "view_meter")
    visits = [(each, page_of(card.pk)) for each in (browse(editor), browse(approver), auditor)]
    visits += [(browse(approver), AUDIT), (auditor, RUNS), (auditor, "/admin/agent_runtime/meter/")]
    for client, address in visits:
        crumbs = client.get(address).text.split("ea-breadcrumbs")[1].split("</div>")[0]
        links = re.findall(r'href="(.+?)"', crumbs)
        assert {client.get(link).status_code for link in links} == {200}, address


def test_a_run_without_a_record_is_its_requesters(browse, editor, approver, fake):
    fake.script(text("Hello there."))
    address = page_of(api.run(editor, "Greet me.").pk)
    assert "Hello there." in browse(editor).get(address).text
    assert browse(approver).get(address).status_code == 404


def test_a_field_that_the_admin_hides_stays_hidden(boss, edited, product_admin, monkeypatch):
    Verdict.objects.update(comment="Solid comment")
    monkeypatch.setattr(product_admin, "exclude", ["teaser"])
    page = boss.get(page_of(edited.run_id)).text
    assert "Solid" not in page
    assert "not shown" in page


def test_pages_outlive_the_record(boss, edited, product):
    product.delete()
    for address in (page_of(edited.run_id), RUNS, AUDIT):
        assert "Edited and" in boss.get(address).text


def test_nothing_can_be_edited_or_deleted(boss, edited):
    for base, key in ((RUNS, edited.run_id), (AUDIT, edited.pk)):
        assert boss.post(f"{base}{key}/delete/", {"post": "yes"}).status_code == 404
        assert boss.get(f"{base}add/").status_code == 404
        boss.post(base, {"action": "delete_selected", "_selected_action": key, "post": "yes"})
        boss.post(f"{base}{key}/change/", {"status": "failed", "kind": "denied"})
    assert (Run.objects.get().status, Verdict.objects.get().kind) == ("completed", "edited")


def test_filters(boss, card):
    day = timezone.localdate()
    for query in ("action=write_teaser", "requester=+Editor", f"since={day}&until={day}"):
        assert listed(boss, f"?{query}") == [card.pk]
    for query in ("status=failed", "requester=ann", f"since={day + timedelta(1)}"):
        assert listed(boss, f"?{query}") == []


def test_paging_skips_hidden_runs_and_loses_none(boss, hide_products, monkeypatch):
    monkeypatch.setattr(history, "FIRST_WINDOW", 7)
    monkeypatch.setattr(history, "KEYS_PER_QUERY", 11)
    runs = store_runs(make_products(70))
    hide_products(title__endswith="3")
    rest = listed(boss, f"?before={boss.get(RUNS).context['older']}")
    assert listed(boss) + rest == [run.pk for n, run in enumerate(runs) if n % 10 != 3][::-1]


@pytest.mark.parametrize("address", [RUNS, AUDIT])
@pytest.mark.usefixtures("cached_content_types")
def test_query_count_is_constant(boss, address):
    counts = []
    for number in (2, 40):
        runs = store_runs(make_products(number), written="applied", action="write_teaser")
        Verdict.objects.bulk_create(Verdict(run=run, kind="approved") for run in runs)
        with CaptureQueriesContext(connection) as queries:
            boss.get(address)
        counts.append(len(queries))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("junk", ["%00", "9" * 30, "-" + "9" * 30, "0001-01-01", "9999-12-31"])
def test_junk_in_the_url_breaks_nothing(boss, edited, junk):
    names = ["before", "since", "until", "requester", "action", "kind", "holder", "month", "unit"]
    for address in (RUNS, AUDIT, f"{AUDIT}export/", "/admin/agent_runtime/meter/"):
        for name in names:
            response = boss.get(f"{address}?{name}={junk}")
            assert response.status_code in (200, 400)
            assert response.getvalue()
    assert boss.get(f"{RUNS}{junk}/change/").status_code == 404


def test_pruning_keeps_all_but_old_transcripts(
    boss, edited, approver, propose, product, capsys, monkeypatch
):
    monkeypatch.setattr(prune_runs, "RUNS_PER_QUERY", 2)
    waiting = propose(make_products(1)[0])
    long_ago = timezone.now() - timedelta(days=91)
    Run.objects.update(created_at=long_ago)
    Run.objects.filter(pk=edited.run_id).update(ended_at=long_ago)
    ended = {"status": "completed", "transcript": [{"role": "user"}]}
    store_runs(make_products(4), ended_at=long_ago, **ended)
    (recent,) = store_runs(make_products(1), ended_at=long_ago + timedelta(2), **ended)
    events = Event.objects.count()

    for arguments in (["--dry-run"], [], []):
        call_command("prune_runs", *arguments)

    assert [line[-1] for line in capsys.readouterr().out.splitlines()] == ["5", "5", "0"]
    assert {run.pk for run in Run.objects.all() if run.transcript} == {waiting.pk, recent.pk}
    assert (Run.objects.count(), Event.objects.count(), len(pending(approver))) == (7, events, 1)
    assert "Solid ash." in boss.get(page_of(edited.run_id)).text
    undo(approver, edited.run_id)
    assert fresh(product).teaser == ""


@pytest.mark.parametrize("days", ["-1", "9" * 20, "soon"])
def test_pruning_refuses_bad_days(days):
    with pytest.raises(CommandError, match="--days"):
        call_command("prune_runs", f"--days={days}")


def test_deleting_users_keeps_the_audit(browse, boss, edited, editor, approver):
    budget = Budget.objects.create(user=editor)
    client = browse(make_user("keeper"), "delete_user")
    assert client.post(f"/admin/agent_runtime/budget/{budget.pk}/delete/").status_code == 403
    for user in (editor, approver):
        assert client.post(f"/admin/auth/user/{user.pk}/delete/", {"post": "y"}).status_code == 302
        assert not User.objects.filter(pk=user.pk).exists()
    assert (Verdict.objects.get().approver_name, Meter.objects.get().requests) == ("approver", 1)
    entries = boss.get(page_of(edited.run_id)).context["timeline"].entries
    assert {"editor", "approver"} <= {entry.actor for entry in entries}
    assert boss.get("/admin/agent_runtime/meter/").context["total"].amount > 0
