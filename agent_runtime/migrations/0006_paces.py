import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_runtime", "0005_drop_loose_columns"),
    ]

    operations = [
        migrations.CreateModel(
            name="Pace",
            fields=[
                ("provider", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("slots", models.PositiveIntegerField()),
                ("next_send_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("paused_until", models.DateTimeField(null=True)),
                ("pauses", models.PositiveIntegerField(default=0)),
                ("pauses_in_a_row", models.PositiveIntegerField(default=0)),
                ("resumed_interval", models.FloatField(default=0)),
                ("refused_interval", models.FloatField(default=0)),
                ("accepted_since_pause", models.IntegerField(default=0)),
                ("accepted", models.FloatField(default=0)),
                ("accepted_seconds", models.FloatField(default=0)),
                ("message_due_at", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="languagemodel",
            name="hidden_tokens",
            field=models.PositiveIntegerField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="languagemodel",
            name="image_token_factor",
            field=models.FloatField(editable=False, null=True),
        ),
        migrations.AlterField(
            model_name="run",
            name="not_before",
            field=models.DateTimeField(db_index=True, null=True),
        ),
        migrations.RemoveIndex(model_name="run", name="agent_run_next"),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["status", "provider", "position", "id"], name="agent_run_next"
            ),
        ),
    ]
