import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_runtime", "0001_initial"),
        ("editor_actions", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="batch",
            name="action_label",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="batch",
            name="largest_input",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="batch",
            name="series",
            field=models.UUIDField(db_index=True, default=uuid.uuid4),
        ),
        migrations.AddField(
            model_name="batch",
            name="untaken",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="selection",
            name="source",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="editor_actions.batch",
            ),
        ),
        migrations.AddField(
            model_name="selection",
            name="taken",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="selection",
            name="untaken",
            field=models.JSONField(default=dict),
        ),
        migrations.CreateModel(
            name="Restart",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="restart",
                        serialize=False,
                        to="agent_runtime.run",
                    ),
                ),
                (
                    "batch",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="editor_actions.batch",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
