"""A run as one viewer sees it in the inbox: what it proposes, and what they may do about it."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from django.contrib.admin.utils import NotRelationField, get_fields_from_path
from django.core.exceptions import FieldDoesNotExist
from django.db.models import ImageField, Model
from django.db.models.fields.files import FieldFile
from django.urls import NoReverseMatch, reverse
from django.utils.http import urlencode
from django.utils.text import capfirst
from django.utils.translation import gettext

from agent_runtime.fields import Change, by_row
from agent_runtime.hosts import Access
from agent_runtime.jobs import before_mark, job_of, misfit
from agent_runtime.models import Run, Status, unseen_record
from agent_runtime.records import Source
from agent_runtime.text import visible_text
from agent_runtime.tools import Context, Gate
from approvals.inbox.desk import Desk
from approvals.inbox.drafts import Draft
from approvals.inbox.entries import CardValue
from approvals.inbox.flags import unsupported_facts
from approvals.models import Verdict
from approvals.rights import approval_refusal, is_approver, removed_code_refusal, verdict_refusal
from approvals.values import Value

logger = logging.getLogger("approvals")


class Row(NamedTuple):
    """The entries of one record. The subject and a plan need no title."""

    title: str
    url: str
    is_new: bool
    entries: list[CardValue]


class Card:
    def __init__(self, desk: Desk, run: Run, draft: Draft | None = None) -> None:
        self.desk = desk
        self.run = run
        self.draft = draft or Draft()
        self.access = desk.access.at(run)
        self.gate = desk.gates[run.host]
        self.job = job_of(run)
        self.subject = desk.records.subject(run)
        self.is_waiting = run.status == Status.WAITING
        self.is_own = run.requester_id == desk.access.user.pk
        self.is_approver = is_approver(desk.access.user)
        self._target_images: list[FieldFile] = []

    @property
    def title(self) -> str:
        return str(self.subject or gettext("Unavailable record"))

    @property
    def kind(self) -> str:
        return str(capfirst(self.subject._meta.verbose_name)) if self.subject else ""

    @cached_property
    def url(self) -> str:
        return self.access.url(self.subject)

    @property
    def job_title(self) -> str:
        policy, tools = self.desk.policy, self.run.proposed.tools
        return ", ".join(map(policy.label, tools)) if tools else self.job.title(policy)

    @cached_property
    def dead_end(self) -> str:
        """Why nobody can approve it any more, or ""."""
        run = self.run
        if self.subject is None:
            return unseen_record()
        if refusal := removed_code_refusal(run):
            return refusal
        # A requester's permissions cost queries. They are only loaded if the viewer's own
        # have shown that something is amiss, and always for the verdict.
        requester = Gate(Access(run.requester, run.host), self.desk.policy)
        if not requester.access.is_admitted or self.job.refusal(self.gate):
            return self.job.refusal(requester)
        return ""

    @cached_property
    def misfit(self) -> str:
        """Why only a new proposal could be approved, or ""."""
        if self.dead_end or self.subject is None:
            return ""
        try:
            return misfit(self.run.proposed, self._context, self.desk.policy)
        except Exception:
            # A fault in one host tool must not take the inbox down. The verdict asks again.
            logger.exception("The tools of run %s could not name their arguments.", self.run.pk)
            return ""

    @cached_property
    def again_url(self) -> str:
        """The confirmation page for the same action and record, where the site has one."""
        run = self.run
        if not run.action or self.dead_end:
            return ""
        try:
            page = reverse("admin:editor_actions_action_confirm", current_app=run.host)
        except NoReverseMatch:
            return ""
        query = {"action": run.action, "model": run.subject_type, "id": run.subject_id}
        return f"{page}?{urlencode({**query, 'like': str(run.batch_id or '')})}"

    @cached_property
    def no_verdict(self) -> str:
        """Why the viewer may not decide it, or ""."""
        if self.subject is None or (self.dead_end and self.is_approver):
            return "" if self.is_approver else gettext("Waiting for an approver.")
        return verdict_refusal(self.gate, self.run, self.subject)

    @cached_property
    def no_approval(self) -> str:
        """Why the viewer may not approve it, or ""."""
        refusal = self.dead_end or self.no_verdict or self.misfit
        return refusal or approval_refusal(self.gate, self.run, reads_all=not self.hides_values)

    @cached_property
    def hides_values(self) -> bool:
        return not (self.dead_end or self.desk.records.shows_card(self.run))

    @cached_property
    def rows(self) -> list[Row]:
        if self.run.plan and not (self.dead_end or self.hides_values):
            return [Row("", "", False, [CardValue.of_plan(self.run.plan, self.draft)])]
        return [self._row(changes) for changes in by_row(self._changes)]

    @cached_property
    def editable(self) -> list[CardValue]:
        if not self.is_waiting or self.no_approval:
            return []
        return [entry for row in self.rows for entry in row.entries if entry.is_editable]

    @property
    def is_edited(self) -> bool:
        return any(entry.draft is not None for entry in self.editable)

    @property
    def leftovers(self) -> list[str]:
        """What the viewer typed and has no input left for."""
        kept = {entry.key for entry in self.editable if entry.draft is not None}
        texts = [text for key, text in self.draft.edits.items() if key not in kept]
        if self.draft.comment and (not self.is_waiting or self.dead_end or self.no_verdict):
            texts.append(self.draft.comment)
        return texts

    @property
    def before_marks(self) -> list[str]:
        """Tells the verdict which newer values the approver has seen."""
        return [before_mark(change) for change in self._changes if change not in self.run.changes]

    @property
    def comments(self) -> list[Verdict]:
        return self.desk.comments[self.run.pk]

    @cached_property
    def source_images(self) -> list[FieldFile]:
        return list(dict.fromkeys(each for s in self._sources for each in s.images if each))

    @property
    def images(self) -> list[FieldFile]:
        """The source's images, then those of the records that its values point at."""
        return self.source_images + self._target_images if self.rows else []

    @cached_property
    def passages(self) -> list[tuple[str, str]]:
        return list(dict.fromkeys(each for source in self._sources for each in source.passages()))

    def source_text(self) -> Iterator[tuple[str, str]]:
        """Each passage under its field's label, and without the markup that a tool declares."""
        tools = filter(None, self.job.source_tools(self.desk.policy))
        html = {path for tool in tools for path in tool.html}
        for path, text in self.passages:
            yield _label(type(self.subject), path), visible_text(text) if path in html else text

    @property
    def flags(self) -> Iterator[str]:
        opening = self.job.state.opening
        if not self._sources:
            yield gettext("The source could not be read. The site's log has the details.")
        elif opening.fingerprint not in ("", self._sources[0].fingerprint):
            yield gettext("The source has changed since this was proposed.")
        if opening.is_partial:
            yield gettext("The model read only the part of the source that the requester may see.")
        if opening.is_shortened:
            yield gettext("The source was too long, and the model read only its beginning.")

    @property
    def is_offline(self) -> bool:
        return bool(self.job.state.is_offline)

    @property
    def characters(self) -> int:
        values = (str(value) for change in self._changes for value in (change.before, change.after))
        return sum(map(len, values)) + sum(len(text) for _, text in self.passages)

    @property
    def _sources(self) -> list[Source]:
        return [] if self.dead_end else self.desk.sources[self.run.pk]

    @cached_property
    def _changes(self) -> list[Change]:
        changes = [] if self.dead_end else self.desk.changes[self.run.pk]
        return [change for change in changes if self.desk.records.shows(self.run, [change])]

    def _row(self, changes: list[Change]) -> Row:
        first = changes[0]
        record = self.desk.records.get(self.run, first.model_class, first.pk)
        entries = [self._entry(change, record) for change in changes]
        name = first.model_class._meta.verbose_name
        if first.pk is None:
            return Row(gettext("New record: %(model)s") % {"model": name}, "", True, entries)
        if record == self.subject:
            return Row("", "", False, entries)
        url = self.access.url(record)
        return Row(f"{capfirst(name)}: {record or unseen_record()}", url, False, entries)

    def _entry(self, change: Change, record: Model | None) -> CardValue:
        entry = CardValue.of_change(change, self.draft)
        if not change.kind.is_text:
            entry.before = self._value(change, change.before)
            entry.after = self._value(change, change.after)
            if change.after is None and not change.kind.target:
                # The tool has left this value to `save()`, as it does a new position.
                entry.after = Value(gettext("set on saving"))
        if (record, change.field) != (self.subject, change.original):
            entry.original = self._original(change)
        self._flag_unsupported(entry)
        if change not in self.run.changes:
            entry.flags.append(gettext("Someone has changed this field since it was proposed."))
        # A move says what it replaces, and its position goes with it.
        is_filled = not isinstance(change.before, bool | None) and str(change.before).strip()
        if is_filled and not any(each.is_move for each in self._changes):
            entry.flags.append(gettext("Replaces a filled field."))
        return entry

    def _original(self, change: Change) -> str:
        subject = self.subject
        if not (subject and change.original):
            return ""
        is_readable = change.original in self.access.readable_fields(type(subject), subject)
        return str(getattr(subject, change.original, "") or "") if is_readable else ""

    def _flag_unsupported(self, entry: CardValue) -> None:
        # What an image says cannot be compared.
        if not entry.is_editable or self.source_images:
            return
        known = [
            *(text for _, text in self.passages),
            *(entry.old_text, entry.original, self.run.note),
            *self._context.choices.values(),
            *(verdict.comment for verdict in self.comments),
        ]
        if facts := unsupported_facts(entry.text, "\n".join(map(str, known))):
            entry.flags.append(
                gettext("Not in the source: %(facts)s") % {"facts": " · ".join(facts)}
            )

    @property
    def _context(self) -> Context:
        return self.job.context_for(self.access, self.subject)

    def _value(self, change: Change, value: Any) -> Value:
        if value is None or (model := change.kind.target) is None:
            return Value(change.kind.show(value))
        target = self.desk.records.target(self.run, model, value)
        if target is None:
            return Value(gettext("Unavailable record"))
        return Value(str(target), self.access.url(target), self._image_of(target))

    def _image_of(self, record: Model) -> int | None:
        names = [field.name for field in record._meta.fields if isinstance(field, ImageField)]
        readable = self.access.readable_fields(type(record), record) if names else ()
        for name in names:
            if name in readable and (file := getattr(record, name)):
                self._target_images.append(file)
                return len(self.source_images) + len(self._target_images) - 1
        return None


def _label(model: Any, path: str) -> str:
    try:
        field = get_fields_from_path(model, path)[-1]
    except (FieldDoesNotExist, NotRelationField):
        return path
    return str(capfirst(getattr(field, "verbose_name", path)))
