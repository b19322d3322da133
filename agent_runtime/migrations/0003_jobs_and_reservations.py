import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("agent_runtime", "0002_preset_model_and_lost_group")]

    operations = [
        migrations.RemoveIndex("run", "agent_run_deadline"),
        migrations.RemoveIndex("run", "agent_run_inbox"),
        migrations.RenameField("conversation", "admin_site", "host"),
        migrations.RenameField("run", "admin_site", "host"),
        migrations.RenameField("run", "role", "job"),
        migrations.AlterField("run", "job", models.CharField("job", max_length=30)),
        migrations.AddField("run", "lease_ends_at", models.DateTimeField(db_index=True, null=True)),
        migrations.AddField("run", "not_before", models.DateTimeField(null=True)),
        migrations.AddField("run", "expires_at", models.DateTimeField(null=True)),
        migrations.AddField("run", "state", models.JSONField(default=dict)),
        migrations.CreateModel(
            "Reservation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reservations",
                        to="agent_runtime.run",
                    ),
                ),
                ("provider", models.CharField(max_length=100)),
                ("input_tokens", models.PositiveBigIntegerField()),
                ("output_tokens", models.PositiveBigIntegerField()),
                ("cost", models.DecimalField(decimal_places=9, max_digits=18, null=True)),
            ],
            options={"default_permissions": ()},
        ),
    ]
