"""Taking back what a run has written. It reads the stored changes, so it fits every tool."""

from django.utils.translation import gettext

from agent_runtime.database import primary
from agent_runtime.engine import transitions
from agent_runtime.fields import Change
from agent_runtime.hosts import Access
from agent_runtime.models import Run, Written
from agent_runtime.records import Refused, Why, revert
from agent_runtime.users import User
from approvals.models import Verdict
from approvals.verdicts.cases import all_or_nothing, approver_access, unseen_proposal
from approvals.verdicts.recording import record_verdict
from approvals.visibility import visible_runs


@primary()
def undo(approver: User | Access, run_id: int, *, digest: str | None = None) -> Verdict:
    """Undo all of the run's writes, the last first, or none. `digest` picks one card's write."""
    access = approver_access(approver)
    with all_or_nothing(run_id):
        run = transitions.claim_undo(run_id)
        stored_run = Run.objects.filter(pk=run_id)
        if not visible_runs(access, stored_run).exists():
            raise unseen_proposal()
        verdicts = run.verdicts.filter(undoes=None, undo=None).order_by("-pk") if run else ()
        standing = [verdict for verdict in verdicts if verdict.stored]
        chosen = [verdict for verdict in standing if digest in (None, verdict.digest)]
        if not (run and chosen):
            raise Refused(Why.GONE, gettext("This run has no write left to undo."))
        undone = [_undo_verdict(access.at(run), run, verdict) for verdict in chosen]
        if left := [verdict for verdict in standing if verdict not in chosen]:
            is_edited = left[0].kind == Verdict.Kind.EDITED
            stored_run.update(written=Written.EDITED if is_edited else Written.APPLIED)
    return undone[-1]


def _undo_verdict(access: Access, run: Run, verdict: Verdict) -> Verdict:
    comment = gettext("Undid run %(run)d") % {"run": run.pk}
    stored = revert(access, [Change(**change) for change in verdict.stored], comment)
    return record_verdict(run, access.user, Verdict.Kind.UNDONE, {"undoes": verdict}, stored=stored)
