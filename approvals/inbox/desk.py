"""All that the cards of one page need, read in bulk and through the viewer's rights."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from django.db.models import Model

from agent_runtime.fields import Change, own_text
from agent_runtime.hosts import Access
from agent_runtime.jobs import job_of
from agent_runtime.models import Run
from agent_runtime.records import Source, read_sources
from agent_runtime.tools import Gate, Policy, WriteTool
from approvals.audit.history import field_histories
from approvals.audit.reading import Reading
from approvals.models import Verdict
from approvals.rights import removed_code_refusal
from approvals.visibility import NamedRecords

logger = logging.getLogger("approvals")


class Desk:
    def __init__(self, access: Access, runs: Sequence[Run], policy: Policy | None = None) -> None:
        self.access = access
        self.runs = runs
        self.policy = policy or Policy()
        self.records = NamedRecords(access, runs)
        self.changes = {run.pk: self._current_changes(run) for run in runs}
        if any(self.changes[run.pk] != run.changes for run in runs):
            # A foreign key may point at another record by now.
            self.records = NamedRecords(access, runs, lambda run: self.changes[run.pk])
        hosts = {run.host for run in runs}
        self.gates = {host: Gate(access.at(host), self.policy) for host in hosts}

    @cached_property
    def comments(self) -> dict[int, list[Verdict]]:
        """The changes that approvers have asked for, by run, where the viewer may read them."""
        asked = Verdict.objects.filter(run__in=self.runs, kind=Verdict.Kind.CHANGES_ASKED)
        comments = defaultdict(list)
        for verdict in asked.only("run", "approver_name", "comment").order_by("pk"):
            comments[verdict.run_id].append(verdict)
        fields = {run: field_histories(run.changes) for run in self.runs if run.pk in comments}
        reading = Reading(self.access, fields, fields)
        for run in fields:
            if not reading.shows_remarks(run, fields[run]):
                del comments[run.pk]
        return comments

    @cached_property
    def sources(self) -> dict[int, list[Source]]:
        """What each run's tools read of its record, as the record is now."""
        groups: dict[tuple[str, type[Model], WriteTool | None], dict[int, Model]] = {}
        for run in self.runs:
            if subject := self.records.subject(run):
                for tool in job_of(run).source_tools(self.policy):
                    groups.setdefault((run.host, type(subject), tool), {})[run.pk] = subject
        sources = defaultdict(list)
        for (host, _, tool), subjects in groups.items():
            records = list(dict.fromkeys(subjects.values()))
            try:
                found = dict(zip(records, _read(self.access.at(host), tool, records), strict=True))
            except Exception:
                # A fault in one host tool must not take the inbox down. Its cards say so.
                logger.exception("The source of runs %s could not be read.", list(subjects))
                continue
            for run_id, subject in subjects.items():
                sources[run_id].append(found[subject])
        return sources

    def _current_changes(self, run: Run) -> list[Change]:
        """The run's changes, each against the value that its record has now."""
        changes = run.changes
        for place, change in enumerate(() if removed_code_refusal(run) else changes):
            if change.pk is not None and (
                record := self.records.get(run, change.model_class, change.pk)
            ):
                value = change.kind.read(record)
                if not change.kind.same(value, change.before):
                    changes[place] = replace(change, before=value)
        return changes


def _read(access: Access, tool: WriteTool | None, records: list[Model]) -> list[Source]:
    if tool:
        return tool.sources(access, records)
    return read_sources(access, records, own_text(type(records[0])))
