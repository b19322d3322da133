from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def move_plans(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Version 0.1 stored a plan as a change of no record."""
    verdicts = apps.get_model("approvals", "Verdict").objects.using(schema_editor.connection.alias)
    for key in list(verdicts.filter(run__job="planner").values_list("pk", flat=True)):
        verdict = verdicts.filter(pk=key)
        verdict.update(plan=verdict.get().proposed[0]["after"], proposed=[])


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0002_verdict_names"),
        ("agent_runtime", "0003_jobs_and_reservations"),
    ]

    operations = [
        migrations.AddField("verdict", "plan", models.TextField(blank=True)),
        migrations.RunPython(move_plans, elidable=True),
    ]
