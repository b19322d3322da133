"""A database as version 0.1 left it. `v0_1/write_data.py` says where its rows come from."""

import json
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from django.apps import apps
from django.contrib.contenttypes.models import ContentType
from django.core.management.color import no_style
from django.db import connection, models, transaction
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

FOLDER = Path(__file__).with_name("v0_1")
DATA = json.loads((FOLDER / "data.json").read_text())
OUR_APPS = ("agent_runtime", "approvals", "editor_actions", "content")
# Long enough for every lease to end, and too short for a card to expire.
DOWNTIME = timedelta(hours=1)


@contextmanager
def empty_database(folder):
    """Yield the name of a new database on the suite's server."""
    if connection.vendor == "sqlite":
        yield str(folder / "old.sqlite3")
        return
    name = f"{connection.settings_dict['NAME']}_old"
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {name}")
    try:
        yield name
    finally:
        with connection.cursor() as cursor:
            cursor.execute(f"DROP DATABASE {name}")


@contextmanager
def connected_to(name):
    usual = connection.settings_dict["NAME"]
    _reconnect(name)
    try:
        yield
    finally:
        _reconnect(usual)


def restore():
    """Give the empty database the first migration of each of our apps, and the old rows."""
    executor = MigrationExecutor(connection)
    targets = [node for node in executor.loader.graph.leaf_nodes() if node[0] not in OUR_APPS]
    old_apps = executor.migrate([*targets, *((app, "0001_initial") for app in OUR_APPS)]).apps
    # The shop has no migrations.
    with connection.schema_editor() as editor:
        for model in apps.get_app_config("shop").get_models():
            if not model._meta.proxy:
                editor.create_model(model)
    tables = {
        (apps if label.startswith("shop.") else old_apps).get_model(label): rows
        for label, rows in DATA["tables"].items()
    }
    shift = timezone.now() - DOWNTIME - datetime.fromisoformat(DATA["written_at"])
    with transaction.atomic(), connection.cursor() as cursor:
        # Migrations have made rows too.
        for model in tables:
            model._base_manager.all().delete()
        for model, rows in tables.items():
            model._base_manager.bulk_create(_record(model, row, shift) for row in rows)
        for statement in connection.ops.sequence_reset_sql(no_style(), tables):
            cursor.execute(statement)
        old_apps.get_model("agent_runtime.Meter").objects.update(day=timezone.localdate())


def _record(model, row, shift):
    record = model()
    for name, stored in row.items():
        field = model._meta.get_field(name)
        value = None if stored is None else field.to_python(stored)
        # A host's dates must stay as the cards and verdicts name them.
        if value and isinstance(field, models.DateTimeField) and model._meta.app_label != "shop":
            value += shift
        setattr(record, name, value)
    return record


def _reconnect(name):
    connection.close()
    if connection.vendor == "postgresql":
        connection.close_pool()
    connection.settings_dict["NAME"] = name
    ContentType.objects.clear_cache()
