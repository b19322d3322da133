from datetime import timedelta
from decimal import Decimal

import pytest

from agent_runtime.budgets.allowances import today
from agent_runtime.models import Budget, Meter, Run
from approvals.audit.usage import RECENT_RUNS, past_cost_per_record
from tests.conftest import make_user

USAGE = "/admin/agent_runtime/meter/"


def store(number, **fields):
    fields = {"job": "action", "action": "write_teaser", "requests": 1, **fields}
    Run.objects.bulk_create(Run(**fields) for _ in range(number))


@pytest.fixture
def month(editor, approver, configuration):
    """Last month, in which the editor spent 1 and 2, and the approver 4."""
    first = (today().replace(day=1) - timedelta(1)).replace(day=1)
    for user, day, cost in ((editor, 1, 1), (editor, 3, 2), (approver, 3, 4)):
        amounts = {"cost": cost, "tokens": cost * 100, "requests": cost * 10}
        day = first.replace(day=day)
        Meter.objects.create(day=day, user=user, configuration=configuration, **amounts)
    return first


def test_past_cost_is_the_mean_of_recent_runs_that_sent(db):
    assert past_cost_per_record("write_teaser") is None
    store(5, cost=None)
    store(RECENT_RUNS // 2, cost=1)
    assert past_cost_per_record("write_teaser") is None
    store(RECENT_RUNS // 2, cost=2)
    store(RECENT_RUNS, termination_reason="never-started", requests=0)
    store(1, action="other", cost=9)
    assert past_cost_per_record("write_teaser") == Decimal("1.5")


def test_free_trial_runs_do_not_lower_the_past_cost(db):
    store(3, cost=0)
    assert past_cost_per_record("write_teaser") == 0
    store(1, cost=2)
    assert past_cost_per_record("write_teaser") == 2


def test_usage_needs_its_permission(browse, editor):
    assert browse(editor).get(USAGE).status_code == 403
    assert browse(editor, "view_meter").get(USAGE).status_code == 200


def test_spend_is_drawn_against_the_holders_budget(boss, month, editor, configuration):
    Budget.objects.create(daily_cost=9, monthly_cost=50)
    Budget.objects.create(user=editor, daily_cost=3)
    Budget.objects.create(configuration=configuration, monthly_tokens=900)

    def charts(**query):
        found = boss.get(USAGE, {"month": month, **query}).context["charts"]
        return [([point.amount for point in each.points[:3]], each.limit) for each in found]

    assert charts() == [([1, 0, 6], None), ([1, 1, 7], None)]
    assert charts(holder=f"user:{editor.pk}") == [([1, 0, 2], 3), ([1, 1, 3], 50)]
    assert charts(holder=f"configuration:{configuration.pk}", unit="tokens") == [
        ([100, 0, 600], None),
        ([100, 100, 700], 900),
    ]


def test_geometry_is_not_localised(boss, month, editor):
    Budget.objects.create(daily_cost=3)
    query = {"month": month, "holder": f"user:{editor.pk}"}
    page = boss.get(USAGE, query, headers={"Accept-Language": "de"}).text
    assert 'height="50.00%"' in page
    assert 'class="ea-chart-limit" x1="0" x2="100%" y1="25.00%"' in page


def test_unpriced_requests_are_unknown(boss, editor):
    Meter.objects.create(day=today(), user=editor, requests=2, unpriced_requests=2)
    page = boss.get(USAGE).text
    assert "month: unknown" in page
    assert "The cost of 2 requests is unknown" in page
    Meter.objects.update(cost=1)
    assert "month: at least 1.00" in boss.get(USAGE).text


def test_actions_show_cost_and_shares(boss):
    store(4, written="applied", cost=1)
    store(3, written="edited", cost=1)
    store(2, termination_reason="denied", cost=1)
    store(1, written="undone", cost=None)
    store(1, status="waiting", cost=11)
    store(7, termination_reason="never-started", requests=0)
    (row,) = boss.get(USAGE).context["actions"]
    assert (row["label"], row["usage"].runs) == ("Write teaser", 11)
    assert (row["usage"].cost_per_record, row["usage"].unpriced_runs) == (2, 1)
    assert [share["percent"] for share in row["shares"]] == [40, 30, 20, 10]


def test_actions_on_unseen_records_are_not_counted(browse, editor, hide_products):
    store(1, cost=1)
    client = browse(editor, "view_meter")
    assert len(client.get(USAGE).context["actions"]) == 1
    assert browse(make_user("blind"), "view_meter").get(USAGE).context["actions"] == []
    hide_products(title="Secret")
    assert client.get(USAGE).context["actions"] == []
