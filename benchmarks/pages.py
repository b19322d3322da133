"""Every page with 1,000 and with 100,000 runs stored, a tenth of them waiting."""

import sys
from copy import copy
from statistics import median
from uuid import uuid4

from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from benchmarks import work
from benchmarks.host import site
from benchmarks.report import table, timed

RUNS_PER_BATCH = 1000


@transaction.atomic
def multiply(run, keys):
    """Copy a real run, with its batch and its verdict, for each of `keys`."""
    from agent_runtime.engine.creation import store_copies
    from agent_runtime.models import Run
    from approvals.models import Verdict
    from editor_actions.models import Batch

    site.add_articles(keys)
    verdict = run.verdicts.first()
    for start in range(0, len(keys), RUNS_PER_BATCH):
        batch = Batch.objects.get(pk=run.batch_id)
        batch.pk = uuid4()
        batch.save(force_insert=True)
        last = Run.objects.latest("pk").pk
        chunk = keys[start : start + RUNS_PER_BATCH]
        store_copies(run, [(str(key), uuid4().hex if run.is_live else None) for key in chunk])
        copies = Run.objects.filter(pk__gt=last)
        copies.update(batch_id=batch.pk)
        for run_id, key in copies.values_list("pk", "subject_id") if run.is_live else ():
            changes = [{**change, "pk": key} for change in run.proposal["changes"]]
            Run.objects.filter(pk=run_id).update(proposal={**run.proposal, "changes": changes})
        verdicts = [copy(verdict) for _ in chunk] if verdict else []
        for each, run_id in zip(verdicts, copies.values_list("pk", flat=True), strict=False):
            each.pk, each.run_id = None, run_id
        Verdict.objects.bulk_create(verdicts)
    return batch


def measure(client, url):
    client.get(url)
    with CaptureQueriesContext(connection) as queries:
        assert client.get(url).status_code == 200, url
    count = len(queries)
    return median(timed(client.get, url)[1] for _ in range(7)), count


def main(url, folder):
    editor, approver = site.start(url, folder)
    from django.contrib import admin
    from django.contrib.auth.models import User

    from agent_runtime.api import start_task
    from approvals.api import approve
    from approvals.models import Proposal
    from benchmarks.host import browsing
    from benchmarks.host.models import Article
    from editor_actions.api import start_batch

    def page(name, *arguments, query=""):
        return reverse(f"admin:{name}", args=arguments) + query

    site.add_articles(range(1, 2 * work.BATCH))
    done, waiting = start_batch(editor, site.ACTION, Article, [1, 2]).runs
    approve(approver, done.pk, done.digest)
    done.refresh_from_db()
    task = start_task(editor, Article.objects.get(pk=3), "Get it ready.", [site.ACTION])
    editing, approving = browsing.client_for(editor), browsing.client_for(approver)
    administering = browsing.client_for(User.objects.create_superuser("admin"))
    confirmation = browsing.confirmation(editing, range(4, 4 + work.BATCH))

    results, stored = {}, 0
    for total in (1000, 100_000):
        keys = range(100 + stored, 100 + total)
        tenth, stored = len(keys) // 10, total
        multiply(done, keys[tenth:])
        batch = multiply(waiting, keys[:tenth])
        with connection.cursor() as cursor:
            # PostgreSQL's autovacuum would have done this by the time a site has so many.
            cursor.execute("VACUUM ANALYZE" if connection.vendor == "postgresql" else "SELECT 1")
        inbox = page("approvals_proposal_changelist")
        pages = {
            "Admin index": (approving, page("index")),
            "Inbox": (approving, inbox),
            "Inbox, one batch": (approving, f"{inbox}?batch={batch.pk}"),
            "Audit": (approving, page("approvals_verdict_changelist")),
            "Catalogue": (editing, page("editor_actions_action_changelist")),
            "Confirmation": (editing, confirmation.wsgi_request.get_full_path()),
            "Batches": (editing, page("editor_actions_batch_changelist")),
            "Batch": (editing, page("editor_actions_batch_change", batch.pk)),
            "Tasks": (editing, page("editor_actions_task_changelist")),
            "Task": (editing, page("editor_actions_task_change", task.conversation_id)),
            "Runs": (administering, page("agent_runtime_run_changelist")),
            "Run": (administering, page("agent_runtime_run_change", done.pk)),
            "Usage": (administering, page("agent_runtime_meter_changelist")),
            "Tools": (administering, page("editor_actions_tool_changelist")),
            "Changelist with the mixin": (editing, page("host_article_changelist")),
            "Changelist without": (editing, page("host_plainarticle_changelist")),
        }
        for name, (client, address) in pages.items():
            results.setdefault(name, []).extend(measure(client, address))

        article_admin = admin.site.get_model_admin(Article)
        rules = {
            "get_queryset": lambda request: Article.objects.exclude(title=""),
            "has_view_permission": lambda request, obj=None: True,
        }
        for hook, rule in rules.items():
            setattr(article_admin, hook, rule)
            results.setdefault(f"Inbox, own `{hook}`", []).extend(measure(approving, inbox))
            delattr(article_admin, hook)

        first, *cards = Proposal.objects.filter(batch_id=batch.pk)[: work.BATCH]
        with CaptureQueriesContext(connection) as queries:
            browsing.click_approve(approving, first)
        # Less the benchmark's own look at the outcome.
        count = len(queries) - 1
        click = median(browsing.click_approve(approving, card) for card in cards)
        results.setdefault("Approve click", []).extend([click, count])
    header = ["Page", "1,000 runs (ms)", "Queries", "100,000 runs (ms)", "Queries"]
    table("Pages", header, [[name, *figures] for name, figures in results.items()])


main(*sys.argv[1:])
