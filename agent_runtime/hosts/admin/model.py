"""Asking a ModelAdmin about rights and records."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

from django.contrib.admin import ModelAdmin
from django.contrib.admin.utils import flatten_fieldsets
from django.core.exceptions import PermissionDenied
from django.db.models import Model, QuerySet
from django.forms import ModelForm
from django.http import Http404, HttpRequest

from agent_runtime.database import primary
from agent_runtime.fields.changes import Change
from agent_runtime.hosts.admin.edit import AdminEdit, saving
from agent_runtime.hosts.admin.layouts import Layouts, overrides
from agent_runtime.hosts.base import Edit, HostModel

_PERMISSION_HOOKS = (
    "has_view_permission",
    "has_change_permission",
    "has_view_or_change_permission",
)


class AdminModel(HostModel):
    def __init__(self, admin: "ModelAdmin[Any]", request: HttpRequest) -> None:
        self.admin, self.request = admin, request
        self._layouts = Layouts(admin, request)
        self._queryset = admin.get_queryset(request)
        self._picks_objects = overrides(admin, ["get_object"])
        self._opened: set[str] = set()
        query = self._queryset.query
        self.judges_records = self._picks_objects or overrides(admin, _PERMISSION_HOOKS)
        self.filters_records = bool(query.where or query.combinator or query.is_sliced)
        self.prepares_records = bool(query.annotations or query.extra)
        self.is_slow_on_fields = admin.form is not ModelForm or not self._layouts.is_declared

    def queryset(self) -> QuerySet[Any]:
        return self._queryset.all()

    def may(self, verb: str, record: Model | None = None) -> bool:
        if record is not None and self._picks_objects:
            key = str(record.pk)
            if key not in self._opened and not self._open(key):
                return False
        ask = getattr(self.admin, f"has_{'view_or_change' if verb == 'view' else verb}_permission")
        return bool(ask(self.request) if record is None else ask(self.request, record))

    def load(self, keys: Iterable[Any], defer: Collection[str] = ()) -> Iterable[Model]:
        if self._picks_objects:
            return filter(None, (self._open(str(key)) for key in keys if key is not None))
        return super().load(keys, defer)

    def readable_fields(self, record: Model | None) -> Collection[str]:
        return self._layouts.of(record).shown

    def writable_fields(self, record: Model | None) -> Collection[str]:
        return self._layouts.of(record).inputs(record)

    def edit(self, record: Model, changes: Sequence[Change], *, is_undo: bool = False) -> AdminEdit:
        form_class = self._layouts.of(None if record._state.adding else record).form_class
        return AdminEdit(self.admin, self.request, form_class, record, changes, is_undo=is_undo)

    def would_accept(self, edit: Edit, record: Model) -> bool:
        layout = self._layouts.of(None if record._state.adding else record)
        return self._layouts.is_declared and type(getattr(edit, "form", None)) is layout.form_class

    def delete(self, record: Model) -> None:
        with saving(self.admin, self.request, record, "") as request:
            self.admin.log_deletions(request, [record])  # type: ignore[arg-type]
            self.admin.delete_model(request, record)

    def search(self, records: QuerySet[Any], words: str) -> QuerySet[Any] | None:
        if not self.admin.get_search_fields(self.request):
            return None
        return self.admin.get_search_results(self.request, records, words)[0]

    def inline_fields(
        self, children: Iterable[tuple[Model, Sequence[Model]]]
    ) -> dict[Any, Collection[str]] | None:
        admin, children = self.admin, [(parent, each) for parent, each in children if each]
        if overrides(admin, ["get_inlines", "get_inline_instances"]):
            shown: dict[Any, Collection[str]] = {}
            for parent, records in children:
                inlines = admin.get_inline_instances(self.request, parent)
                shown |= self._shown_inline(inlines, parent, records) or {}
            return shown
        # Also the inlines that the user may not see: their queryset is then empty.
        inlines = [each(admin.model, admin.admin_site) for each in admin.inlines]
        everyone = [record for _, records in children for record in records]
        return self._shown_inline(inlines, children[0][0], everyone)

    def _shown_inline(
        self, inlines: Iterable[Any], parent: Model, records: Sequence[Model]
    ) -> dict[Any, Collection[str]] | None:
        inline = next((each for each in inlines if each.model is type(records[0])), None)
        if inline is None:
            return None
        shown = inline.get_queryset(self.request).filter(pk__in=[each.pk for each in records])
        fields = flatten_fieldsets(inline.get_fieldsets(self.request, parent))
        return dict.fromkeys(shown.values_list("pk", flat=True), fields)

    @primary()
    def _open(self, key: str) -> Model | None:
        with suppress(Http404, PermissionDenied):
            record: Model | None = self.admin.get_object(self.request, key)
            # The same key in another database is another record.
            if record is not None and record._state.db == self._queryset.db:
                self._opened.add(key)
                return record
        return None
