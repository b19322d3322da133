"""Saving a form must not take back what was stored after it was opened.

The page carries a marker with digests of the values that its forms started from. If a field has
changed in the database since, it keeps the stored value, unless the person has changed it too.
Then the form comes back with their entry and asks.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from datetime import UTC, datetime
from functools import wraps
from typing import Any

from django.apps import apps
from django.core import signing
from django.core.exceptions import ValidationError
from django.db import router, transaction
from django.db.models import Model, QuerySet
from django.forms import BoundField, FileField, ModelForm
from django.http import HttpRequest, HttpResponse
from django.template.response import SimpleTemplateResponse
from django.utils.crypto import salted_hmac
from django.utils.html import format_html
from django.utils.timezone import is_aware
from django.utils.translation import gettext, gettext_lazy

from agent_runtime.admin.pages import AdminMixin
from agent_runtime.text.typed import as_typed

MARKER = "_opened_with"
CSRF_INPUT = b'<input type="hidden" name="csrfmiddlewaretoken"'
CHANGED_MEANWHILE = gettext_lazy(
    "While this page was open, the saved value became “%(value)s”. "
    "Save again to replace it with your entry."
)

# By model, key and field: a digest of the stored value, and one of the value in the input.
Digests = dict[str, dict[str, dict[str, list[str]]]]


class StaleFormsMixin(AdminMixin):
    """Guards the change form, its inlines and `list_editable`."""

    def change_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        guard = FormGuard(request, self.model)
        with guard.locking():
            view = super(StaleFormsMixin, _guarded_copy(self, guard)).change_view
            return guard.mark(view(request, *args, **kwargs))

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        guard = FormGuard(request, self.model)
        if "_save" not in request.POST:
            # An action gets the same inputs, but saves none of them.
            guard.opened_with.clear()
        with guard.locking():
            view = super(StaleFormsMixin, _guarded_copy(self, guard)).changelist_view
            return guard.mark(view(request, *args, **kwargs))


class FormGuard:
    """For one request. It leaves the forms alone if the request brings no marker."""

    def __init__(self, request: HttpRequest, model: type[Model]) -> None:
        self._model = model
        self._signer = signing.Signer(salt=f"{MARKER}:{model._meta.label}")
        self._next_marker: Digests = {}
        self.opened_with: Digests = {}
        with suppress(KeyError, signing.BadSignature):
            self.opened_with = self._signer.unsign_object(request.POST[MARKER])

    @contextmanager
    def locking(self) -> Iterator[None]:
        """Keeps other writes from landing between the comparison and the save."""
        if not self.opened_with:
            yield
            return
        database = router.db_for_write(self._model)
        with transaction.atomic(database):
            for label, records in self.opened_with.items():
                model = apps.get_model(label)
                if router.db_for_write(model) == database:
                    rows = model._base_manager.select_for_update().filter(pk__in=records)
                    list(rows.order_by("pk").values_list("pk"))
            yield

    def watch(self, form: "ModelForm[Any]") -> None:
        """Call it before the form is validated."""
        label, key = form.instance._meta.label, str(form.instance.pk)
        now = _digests(form)
        before = self.opened_with.get(label, {}).get(key, {}) if form.is_bound else {}
        stale = [form[name] for name in now if name in before and before[name][0] != now[name][0]]
        untouched = [field for field in stale if _holds(field, before[field.name][1])]
        contested = [
            field
            for field in stale
            if field not in untouched and not _holds(field, now[field.name][1])
        ]
        # If the page comes back, an untouched input still shows what it was opened with.
        kept = {field.name: before[field.name] for field in untouched}
        self._next_marker.setdefault(label, {})[key] = now | kept
        if stale:
            _validate(form, untouched, contested)

    def mark(self, response: HttpResponse) -> HttpResponse:
        if isinstance(response, SimpleTemplateResponse):
            response.add_post_render_callback(self._insert_marker)
        return response

    def _insert_marker(self, response: HttpResponse) -> None:
        # Beside the CSRF token, which is the one thing that every host's template has.
        if self._next_marker:
            value = self._signer.sign_object(self._next_marker, compress=True)
            marker = format_html('<input type="hidden" name="{}" value="{}">', MARKER, value)
            response.content = response.content.replace(CSRF_INPUT, marker.encode() + CSRF_INPUT)


def _guarded_copy(model_admin: Any, guard: FormGuard) -> Any:
    """The admin for one request, which shows `guard` each form of a stored record.

    Overriding the hooks instead would miss forms that the host's own overrides replace.
    """
    guarded = copy(model_admin)
    get_form, get_list = guarded.get_form, guarded.get_changelist_formset
    get_inlines = guarded.get_formsets_with_inlines

    def watched(form: Any) -> Any:
        if not form.instance._state.adding:
            guard.watch(form)
        return form

    def watched_form(form_class: Any) -> Callable[..., Any]:
        # A subclass would build its fields anew, without what the host changed in `base_fields`.
        return wraps(form_class)(lambda *args, **kwargs: watched(form_class(*args, **kwargs)))

    def watched_formset(formset_class: Any) -> type:
        def add_fields(formset: Any, form: Any, index: int | None) -> None:
            formset_class.add_fields(formset, form, index)
            watched(form)

        return type(formset_class.__name__, (formset_class,), {"add_fields": add_fields})

    guarded.get_form = lambda *args, **kwargs: watched_form(get_form(*args, **kwargs))
    guarded.get_changelist_formset = lambda *args, **kwargs: watched_formset(
        get_list(*args, **kwargs)
    )
    guarded.get_formsets_with_inlines = lambda *args, **kwargs: (
        (watched_formset(formset), inline) for formset, inline in get_inlines(*args, **kwargs)
    )
    return guarded


def _validate(
    form: "ModelForm[Any]", untouched: list[BoundField], contested: list[BoundField]
) -> None:
    # Before validation, which overwrites the stored values that these messages quote.
    questions = {
        field.name: CHANGED_MEANWHILE % {"value": _in_words(form.instance, field)}
        for field in contested
    }
    # A disabled field takes the stored value. The form caches the results of the two calls below.
    for field in untouched:
        field.field.disabled = True
    form.is_valid()
    form.has_changed()
    for field in untouched:
        field.field.disabled = False
    for name, question in questions.items():
        form.add_error(name, ValidationError(question, code="changed_meanwhile"))


def _digests(form: "ModelForm[Any]") -> dict[str, list[str]]:
    record = form.instance
    columns = {column.name: column for column in record._meta.concrete_fields}
    digests = {}
    for field in form.visible_fields():
        # A file input that is left alone keeps the stored file anyway.
        if field.field.disabled or isinstance(field.field, FileField):
            continue
        shown = _digest(field.field.prepare_value(field.initial))
        if field.name in columns:
            digests[field.name] = [_digest(columns[field.name].value_to_string(record)), shown]
        elif hasattr(record, field.name):
            digests[field.name] = [shown, shown]
    return digests


def _holds(field: BoundField, digest: str) -> bool:
    """Whether the input was sent with this value, as typed or as the field reads it."""
    with suppress(ValidationError):
        if _digest(field.field.prepare_value(field.field.clean(field.data))) == digest:
            return True
    return _digest(field.data) == digest


def _digest(value: Any) -> str:
    if isinstance(value, list | tuple | QuerySet):
        value = sorted(map(_digest, value)) or None
    elif isinstance(value, datetime) and is_aware(value):
        value = value.astimezone(UTC)
    text = "" if value is None else as_typed(str(value))
    # Keyed, so that the marker gives away no value that an input hides.
    return salted_hmac(MARKER, text, algorithm="sha256").hexdigest()[:12]


def _in_words(record: Model, field: BoundField) -> str:
    value = field.initial
    if display := getattr(record, f"get_{field.name}_display", None):
        value = display()
    elif isinstance(related := getattr(record, field.name, None), Model):
        value = related
    elif isinstance(value, bool):
        value = gettext("Yes") if value else gettext("No")
    elif isinstance(value, list):
        value = ", ".join(map(str, value))
    return gettext("(empty)") if value in (None, "") else str(value)
