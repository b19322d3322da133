"""What a user may do with records. The host's ModelAdmin decides, and is asked only here."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

from django.contrib.admin import AdminSite, ModelAdmin
from django.contrib.admin.utils import flatten, flatten_fieldsets
from django.db.models import Model, QuerySet
from django.forms import ModelForm
from django.http import HttpRequest
from django.urls import ResolverMatch
from django.utils.module_loading import import_string

from agent_runtime.conf import settings
from agent_runtime.records.sites import get_site
from agent_runtime.users import User

M = TypeVar("M", bound=Model)

_FIELD_HOOKS = (
    *("get_fields", "get_fieldsets", "get_exclude", "get_form"),
    *("formfield_for_dbfield", "formfield_for_choice_field", "formfield_for_foreignkey"),
)
_RECORD_HOOKS = ("has_view_permission", "has_change_permission", "has_view_or_change_permission")


class _Rules(NamedTuple):
    """An admin, and which of its answers can differ from one record to the next."""

    admin: "ModelAdmin[Any]"
    filters_records: bool
    judges_records: bool
    # Its hooks may rely on what its queryset adds to a record.
    annotates_records: bool
    # None if the admin's own code picks the fields.
    fixed_fields: frozenset[str] | None


class Access:
    """One user's rights on one admin site, for the length of a request or a step."""

    def __init__(self, user: User, site_name: str, request: HttpRequest | None = None) -> None:
        self.user = user
        self.site_name = site_name
        self._request = request
        self._noted: set[tuple[str, str]] | None = None
        self._sites = {site_name: self}
        self._rules: dict[type[Model], _Rules | None] = {}
        self._model_answers: dict[tuple[type[Model], str], bool] = {}

    @classmethod
    def of(cls, request: HttpRequest, site: AdminSite) -> Self:
        return cls(request.user, site.name, request)

    def on(self, site_name: str) -> "Access":
        """The same user under the rules of the site that a run was started on."""
        if site_name not in self._sites:
            self._sites[site_name] = Access(self.user, site_name, self._request)
        return self._sites[site_name]

    def without_request(self) -> "Access":
        """As a worker, or someone else's verdict, will ask for this user's rights."""
        return self if self._request is None else Access(self.user, self.site_name)

    @cached_property
    def request(self) -> HttpRequest:
        if self._request is not None:
            return self._request
        # No session is faked: an admin that needs one must fail rather than see everything.
        request = HttpRequest()
        request.method, request.user = "GET", self.user
        request.resolver_match = ResolverMatch(
            AdminSite.index, (), {}, "index", ["admin"], [self.site_name]
        )
        if settings.PREPARE_REQUEST:
            import_string(settings.PREPARE_REQUEST)(request)
        return request

    @cached_property
    def site(self) -> AdminSite | None:
        """None if the user cannot enter it."""
        site = get_site(self.site_name)
        return site if self.user and site and site.has_permission(self.request) else None

    def admin(self, model: type[Model]) -> "ModelAdmin[Any] | None":
        rules = self._rules_for(model)
        return rules.admin if rules else None

    def may(self, verb: str, target: Model | type[Model]) -> bool:
        """Whether the user may "view", "change", "add" or "delete" a record, or a model's records.

        A record must have come from `records()` or `as_listed()`.
        """
        model = type(target) if isinstance(target, Model) else target
        rules = self._rules_for(model)
        if rules is None:
            return False
        ask = getattr(rules.admin, f"has_{'view_or_change' if verb == 'view' else verb}_permission")
        if isinstance(target, Model) and (rules.judges_records or verb == "delete"):
            answer = bool(ask(self.request, target))
        else:
            if (model, verb) not in self._model_answers:
                self._model_answers[model, verb] = bool(ask(self.request))
            answer = self._model_answers[model, verb]
        if answer and isinstance(target, Model) and self._noted is not None:
            self._noted.add((model._meta.label_lower, str(target.pk)))
        return answer

    @contextmanager
    def noting(self) -> Iterator[set[tuple[str, str]]]:
        """Collects the model and key of each record that is granted meanwhile."""
        self._noted = set()
        try:
            yield self._noted
        finally:
            self._noted = None

    def might(self, verb: str, model: type[Model]) -> bool:
        """Whether some record could allow it. Object permissions need no model permission."""
        rules = self._rules_for(model)
        return rules is not None and (rules.judges_records or self.may(verb, model))

    def sees_all(self, model: type[Model]) -> bool:
        """Whether every record is visible, so that none has to be looked at."""
        rules = self._rules_for(model)
        is_uniform = rules and not (rules.filters_records or rules.judges_records)
        return bool(is_uniform) and self.may("view", model)

    def queryset(self, model: type[M]) -> QuerySet[M]:
        """What the admin lists. Check each record with `may()` as well."""
        admin = self.admin(model)
        if admin is None or not self.might("view", model):
            return model._default_manager.none()
        return admin.get_queryset(self.request)

    def visible_records(self, model: type[M]) -> QuerySet[M] | None:
        """Exactly what the user may see, or None if no query can tell."""
        rules = self._rules_for(model)
        return None if rules and rules.judges_records else self.queryset(model)

    def records(
        self, model: type[M], keys: Iterable[Any], defer: Collection[str] = ()
    ) -> dict[str, M]:
        """The records that the user may see, by key. Missing and forbidden look the same."""
        found = self.queryset(model).filter(pk__in=list(keys)).order_by()
        found = found.defer(*defer) if defer else found
        return {str(record.pk): record for record in found if self.may("view", record)}

    def record(self, model: type[M], key: Any) -> M | None:
        return next(iter(self.records(model, [key]).values()), None)

    def as_listed(self, record: M) -> M | None:
        """A record that was loaded elsewhere, as the admin has it, if the user may see it."""
        model = type(record)
        return record if self._lists_as_stored(model) else self.record(model, record.pk)

    def visible_keys(self, model: type[Model], keys: set[Any]) -> set[Any]:
        if self.sees_all(model):
            return keys
        if (visible := self.visible_records(model)) is None:
            return {record.pk for record in self.records(model, keys).values()}
        return set(visible.filter(pk__in=keys).values_list("pk", flat=True))

    def visible_fields(self, records: Sequence[Model]) -> dict[Any, Collection[str]]:
        """For each of these records of one model that the user may see, the fields shown."""
        model = type(records[0])
        if not self._lists_as_stored(model):
            records = list(self.records(model, (record.pk for record in records)).values())
        return {record.pk: self.readable_fields(model, record) for record in records}

    def picks_inlines(self, model: type[Model]) -> bool:
        """Whether the admin's own code decides which inlines a record's page has."""
        admin = self.admin(model)
        return admin is not None and _overrides(admin, ("get_inlines", "get_inline_instances"))

    def inline_fields(
        self, parent: Model, records: Sequence[Model]
    ) -> dict[Any, Collection[str]] | None:
        """As `visible_fields()`, on `parent`'s page. None if its admin has no say about them."""
        model, admin = type(records[0]), self.admin(type(parent))
        if admin is None:
            return None
        if is_picked := self.picks_inlines(type(parent)):
            inlines = admin.get_inline_instances(self.request, parent)
        else:
            # Also those that the user may not see: their queryset is then empty.
            inlines = [each(type(parent), admin.admin_site) for each in admin.inlines]
        inline = next((inline for inline in inlines if inline.model is model), None)
        if inline is None:
            return {} if is_picked else None
        shown = inline.get_queryset(self.request).filter(pk__in=[record.pk for record in records])
        fields = flatten_fieldsets(inline.get_fieldsets(self.request, parent))
        return dict.fromkeys(shown.values_list("pk", flat=True), fields)

    def readable_fields(self, model: type[Model], record: Model | None) -> Collection[str]:
        rules = self._rules_for(model)
        if rules is None:
            return ()
        admin = rules.admin
        if rules.fixed_fields is None:
            return flatten_fieldsets(admin.get_fieldsets(self.request, record))
        if admin.fieldsets or admin.fields:
            return rules.fixed_fields
        return rules.fixed_fields.union(admin.get_readonly_fields(self.request, record))

    def writable_fields(self, model: type[Model], record: Model | None) -> set[str]:
        """The inputs of the change form, or, without a record, of the add form."""
        rules = self._rules_for(model)
        if rules is None:
            return set()
        shown = self.readable_fields(model, record)
        if form_class := self.form(model, record):
            fields = form_class(instance=record).fields
            return {name for name in shown if name in fields and not fields[name].disabled}
        return set(shown).difference(rules.admin.get_readonly_fields(self.request, record))

    def has_own_form(self, model: type[Model]) -> bool:
        """The stock form has no rules beyond the model's, and need not be built."""
        rules = self._rules_for(model)
        return rules is not None and rules.fixed_fields is None

    def form(self, model: type[Model], record: Model | None) -> "type[ModelForm[Any]] | None":
        if not ((admin := self.admin(model)) and self.has_own_form(model)):
            return None
        shown = list(self.readable_fields(model, record))
        return admin.get_form(self.request, record, change=bool(record), fields=shown)

    def search(self, records: QuerySet[M], words: str) -> QuerySet[M] | None:
        """What the admin's search box would find, or None if it has none."""
        admin = self.admin(records.model)
        if not (admin and admin.get_search_fields(self.request)):
            return None
        return admin.get_search_results(self.request, records, words)[0]

    def _lists_as_stored(self, model: type[Model]) -> bool:
        rules = self._rules_for(model)
        return rules is not None and self.sees_all(model) and not rules.annotates_records

    def _rules_for(self, model: type[Model]) -> _Rules | None:
        if model not in self._rules:
            self._rules[model] = None
            if self.site and self.site.is_registered(model):
                admin = self.site.get_model_admin(model)
                queryset = admin.get_queryset(self.request)
                self._rules[model] = _Rules(
                    admin=admin,
                    filters_records=_is_narrowed(queryset),
                    annotates_records=bool(queryset.query.annotations or queryset.query.extra),
                    judges_records=_overrides(admin, _RECORD_HOOKS),
                    fixed_fields=fixed_fields(admin),
                )
        return self._rules[model]


def fixed_fields(admin: "ModelAdmin[Any]") -> frozenset[str] | None:
    """The fields that an admin shows everyone, found without the cost of building its form."""
    has_own_form = admin.form is not ModelForm or type(admin).formfield_overrides
    if has_own_form or _overrides(admin, _FIELD_HOOKS):
        return None
    if admin.fieldsets:
        return frozenset(flatten_fieldsets(admin.fieldsets))
    if admin.fields:
        return frozenset(flatten(admin.fields))
    meta = admin.model._meta
    editable = {
        field.name
        for field in (*meta.concrete_fields, *meta.many_to_many)
        if field.editable and not field.auto_created
    }
    return frozenset(editable.difference(admin.exclude or ()))


def _is_narrowed(queryset: QuerySet[Any]) -> bool:
    query = queryset.query
    return bool(query.where or query.combinator or query.is_sliced)


def _overrides(admin: "ModelAdmin[Any]", hooks: Iterable[str]) -> bool:
    return any(
        getattr(getattr(admin, hook), "__func__", None) is not getattr(ModelAdmin, hook)
        for hook in hooks
    )
