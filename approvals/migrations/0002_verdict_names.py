from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def note_changed_records(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """What the records were called at the time is not known, so `names` stays empty."""
    verdicts = apps.get_model("approvals", "Verdict").objects.using(schema_editor.connection.alias)
    # One at a time, since the values can be megabytes long.
    for key in list(verdicts.values_list("pk", flat=True)):
        verdict = verdicts.filter(pk=key)
        stored, proposed = verdict.values_list("stored", "proposed").get()
        changed = dict.fromkeys(
            (change["model"], change["pk"], change.get("created", False))
            for change in stored or proposed
            if change.get("pk") is not None
        )
        verdict.update(changed=list(changed))


class Migration(migrations.Migration):
    dependencies = [("approvals", "0001_initial")]

    operations = [
        migrations.AddField("verdict", "names", models.JSONField(default=list)),
        migrations.AddField("verdict", "changed", models.JSONField(default=list)),
        migrations.RunPython(note_changed_records, migrations.RunPython.noop),
    ]
