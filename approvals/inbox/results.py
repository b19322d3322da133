"""The line that takes a card's place: what became of that card, whatever its run did later."""

from dataclasses import dataclass

from django.utils.translation import gettext

from agent_runtime.fields import by_row
from agent_runtime.models import Termination, Written
from approvals.inbox.cards import Card
from approvals.models import Verdict
from approvals.rights import may_read_replies, may_undo
from approvals.values import Value
from approvals.verdicts.cases import state_of

_WRITTEN: dict[str, Written] = {
    Verdict.Kind.APPROVED: Written.APPLIED,
    Verdict.Kind.EDITED: Written.EDITED,
}


@dataclass(frozen=True)
class Result:
    card: Card
    # None where the run has ended without a verdict on this card.
    verdict: Verdict | None

    @property
    def anchor(self) -> str:
        """A task's run can have several lines, and a card besides."""
        if self.verdict and self.card.job.proposes_repeatedly:
            return f"verdict-{self.verdict.pk}"
        return f"card-{self.card.run.pk}"

    @property
    def is_approval(self) -> bool:
        return self.verdict is not None and self.verdict.kind in _WRITTEN

    @property
    def label(self) -> str:
        if self.verdict is None:
            return str(state_of(self.card.run).label)
        if not self.is_approval:
            return self.verdict.get_kind_display()
        if self.verdict.plan:
            return gettext("Plan approved")
        return str(_WRITTEN[self.verdict.kind].label)

    @property
    def explanation(self) -> str:
        run = self.card.run
        is_open = may_read_replies(self.card.access.user, run)
        return run.explanation if is_open and self.verdict is None else ""

    @property
    def created(self) -> list[Value]:
        """The records that the verdict added. They are hidden drafts, and hard to find."""
        access = self.card.access
        new = [c for c in self.verdict.stored_changes if c.created] if self.verdict else []
        found = (access.record(row[0].model_class, row[0].pk) for row in by_row(new))
        return [Value(str(each), access.url(each)) for each in found if each]

    @property
    def can_undo(self) -> bool:
        """Only one's own write. A colleague's is undone from the audit, on purpose."""
        access, verdict = self.card.access, self.verdict
        is_own = verdict and verdict.approver_id == access.user.pk and verdict.stored
        return bool(is_own) and self.is_approval and may_undo(access.user, self.card.run)

    @property
    def again_url(self) -> str:
        is_lost = self.card.run.termination_reason == Termination.NOT_AVAILABLE
        return self.card.again_url if is_lost and self.verdict is None else ""
