"""Approving a card, as it stands or with the approver's own text."""

from collections.abc import Collection, Mapping

from agent_runtime.hosts import Access
from agent_runtime.jobs import Consent
from agent_runtime.records import Refused, Why
from agent_runtime.users import User
from approvals.models import Verdict
from approvals.rights import approval_refusal
from approvals.verdicts.cases import Case, clean_comment, decide
from approvals.visibility import NamedRecords


def approve(
    approver: User | Access,
    run_id: int,
    digest: str,
    *,
    edits: Mapping[str, str] | None = None,
    comment: str = "",
    seen: Collection[str] = (),
    background: bool = False,
) -> Verdict:
    """Write what the card with this digest shows.

    `edits` replaces proposed text, by a change's `key` or, where that is enough, its `field`.
    `seen` is for pages, which show the record as it is now: the `before_mark` of each change.
    """
    comment = clean_comment(comment)

    def rule(case: Case) -> Verdict | Refused:
        run, access = case.job.run, case.gate.access
        # For changes, the right to write them is checked below, and it includes reading.
        reads_all = not run.plan or NamedRecords(access, [run]).shows_card(run)
        if refusal := approval_refusal(case.gate, run, reads_all=reads_all):
            raise Refused(Why.NOT_PERMITTED, refusal)
        result = case.job.approve(Consent(access, edits or {}, seen))
        if isinstance(result, Refused):
            return result
        kind = Verdict.Kind.EDITED if result.is_edited else Verdict.Kind.APPROVED
        return case.record(kind, comment, proposed=result.shown, stored=result.stored)

    return decide(approver, run_id, digest, rule, background=background)
