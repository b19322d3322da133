"""Skipped entries as the confirmation page and the batch page list them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from django.db.models import Model

from agent_runtime.hosts import Access
from editor_actions.admin.links import Link, record_links
from editor_actions.batches.skips import Skip, Skipped


class SkippedEntry(NamedTuple):
    key: str
    link: Link | None
    detail: str


class Kind(NamedTuple):
    kind: Skip
    total: int
    entries: list[SkippedEntry]

    @property
    def unlisted(self) -> int:
        return self.total - len(self.entries)

    @property
    def is_short(self) -> bool:
        return self.total <= 5


def skipped_by_kind(
    access: Access, model: type[Model] | None, listed: Sequence[Skipped], counts: Mapping[Any, int]
) -> list[Kind]:
    links = record_links(access, model, [each.key for each in listed])
    kinds = {kind: Kind(kind, counts[kind], []) for kind in Skip if counts.get(kind)}
    for each in listed:
        link = links.get(each.key)
        # A tool's own reason can quote the record.
        detail = each.detail if link or each.kind != Skip.UNSUITABLE else ""
        kinds[each.kind].entries.append(SkippedEntry(each.key, link, detail))
    return list(kinds.values())
