"""SQL that is built once and run many times.

Building a query costs the ORM five to ten times what running it costs, and each record takes
the same twenty. Only those go through here. Values still pass through their model's fields.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, Field, Manager, Model, QuerySet
from django.db.models.query import ModelIterable

M = TypeVar("M", bound=Model)
Row = TypeVar("Row")
Names = tuple[str, ...]

OPERATORS = {"": "=", "gt": ">", "lte": "<="}


class Slot(Expression):
    """Stands in a `Select` for a value of `field` that is given with each call."""

    def __init__(self, position: int, field: "Field[Any, Any]") -> None:
        super().__init__(output_field=field)
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", (self,)


@dataclass(frozen=True, slots=True)
class _Compiled:
    sql: str
    parameters: Sequence[Any]
    # For each column that needs it: its place, its converters and its expression.
    converters: list[tuple[int, list[Any], Any]]
    names: list[str] | None


class Select(Generic[Row]):
    """A queryset of whole records or of `values_list()` rows, with slots for its values.

    by_key = Select(Run, lambda key: Run.objects.filter(pk=key), "id")
    by_key(7)
    """

    def __init__(
        self, model: type[Model], build: Callable[..., "QuerySet[Any, Row]"], *fields: str
    ) -> None:
        self._model, self._build, self._fields = model, build, fields
        # By `USE_TZ`, on which the converters depend, and which tests override.
        self._compiled: dict[bool, _Compiled] = {}

    def __call__(self, *values: Any) -> list[Row]:
        if (use_tz := settings.USE_TZ) not in self._compiled:
            self._compiled[use_tz] = self._compile()
        connection, compiled = connections[DEFAULT_DB_ALIAS], self._compiled[use_tz]
        parameters = [
            each.output_field.get_db_prep_value(values[each.position], connection)
            if isinstance(each, Slot)
            else each
            for each in compiled.parameters
        ]
        with connection.cursor() as cursor:
            cursor.execute(compiled.sql, parameters)
            rows: list[Any] = [list(row) for row in cursor.fetchall()]
        for row in rows:
            for place, converters, expression in compiled.converters:
                for convert in converters:
                    row[place] = convert(row[place], expression, connection)
        if compiled.names:
            return [self._model.from_db(DEFAULT_DB_ALIAS, compiled.names, row) for row in rows]  # type: ignore[misc]
        return rows

    def _compile(self) -> _Compiled:
        slots = (Slot(n, _field(self._model, name)) for n, name in enumerate(self._fields))
        queryset: Any = self._build(*slots)
        compiler = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        columns = [column for column, *_ in compiler.select[: compiler.col_count]]
        converters = [(n, *pair) for n, pair in compiler.get_converters(columns).items()]
        is_whole = queryset._iterable_class is ModelIterable
        names = [column.target.attname for column in columns] if is_whole else None
        return _Compiled(sql, parameters, converters, names)


def insert(rows: Sequence[Model]) -> None:
    """As `bulk_create()`, for a few rows of one of our own models."""
    if not rows:
        return
    connection = connections[DEFAULT_DB_ALIAS]
    sql, fields = _insert_sql(type(rows[0]))
    with connection.cursor() as cursor:
        for row in rows:
            values = [
                field.get_db_prep_save(vars(row)[field.attname], connection) for field in fields
            ]
            cursor.execute(sql, values)
            if row._meta.auto_field:
                (row.pk,) = cursor.fetchone()
            row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(
    model: type[Model],
    where: Mapping[str, Any],
    values: Mapping[str, Any] = {},
    *,
    add: Mapping[str, Any] = {},
) -> int:
    """Set `values` and add `add` in the rows that match `where`. Returns how many did.

    A name in `where` may end in `__gt` or `__lte`.
    """
    connection = connections[DEFAULT_DB_ALIAS]
    compared = {name: value for name, value in where.items() if value is not None}
    nulls = tuple(name for name in where if name not in compared)
    sql, fields = _update_sql(model, tuple(values), tuple(add), tuple(compared), nulls)
    given = (*values.values(), *add.values(), *compared.values())
    parameters = [
        field.get_db_prep_save(value, connection)
        for field, value in zip(fields, given, strict=True)
    ]
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return int(cursor.rowcount)


def fetch(model: type[M], key: Any, *, lock: bool = False) -> M | None:
    """One record of any model, past the filters of its default manager."""
    if type(model._base_manager) is Manager:
        return next(iter(_by_key(model, lock)(key)), None)
    # A host's own manager may build a different query each time.
    return next(iter(_with_key(model, key, lock)), None)


@cache
def _by_key(model: type[M], lock: bool) -> Select[M]:
    return Select(model, lambda key: _with_key(model, key, lock), model._meta.pk.name)


def _with_key(model: type[M], key: Any, lock: bool) -> QuerySet[M]:
    records = model._base_manager.using(DEFAULT_DB_ALIAS).filter(pk=key).order_by()
    return records.select_for_update() if lock else records


@cache
def _insert_sql(model: type[Model]) -> tuple[str, list[Any]]:
    meta = model._meta
    fields = [field for field in meta.concrete_fields if field is not meta.auto_field]
    sql = (
        f"INSERT INTO {_quote(meta.db_table)} ({', '.join(_quote(f.column) for f in fields)}) "
        f"VALUES ({', '.join(['%s'] * len(fields))})"
    )
    return f"{sql} RETURNING {_quote(meta.pk.column)}" if meta.auto_field else sql, fields


@cache
def _update_sql(
    model: type[Model], values: Names, add: Names, where: Names, nulls: Names
) -> tuple[str, list[Any]]:
    def column(name: str) -> str:
        return _quote(_field(model, name).column)

    assignments = [f"{column(name)} = %s" for name in values]
    assignments += [f"{column(name)} = {column(name)} + %s" for name in add]
    conditions = [f"{column(name)} {OPERATORS[name.partition('__')[2]]} %s" for name in where]
    conditions += [f"{column(name)} IS NULL" for name in nulls]
    sql = (
        f"UPDATE {_quote(model._meta.db_table)} SET {', '.join(assignments)} "
        f"WHERE {' AND '.join(conditions)}"
    )
    return sql, [_field(model, name) for name in (*values, *add, *where)]


def _field(model: type[Model], name: str) -> Any:
    return model._meta.get_field(name.partition("__")[0])


def _quote(name: Any) -> str:
    return connections[DEFAULT_DB_ALIAS].ops.quote_name(name)
