from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("agent_runtime", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="configuration",
            name="has_lost_group",
            field=models.BooleanField(default=False, editable=False),
        ),
        # In two steps, so that existing rows get None: their last preset is not known.
        migrations.AddField(
            model_name="configuration",
            name="preset_model",
            field=models.CharField(blank=True, editable=False, max_length=200, null=True),
        ),
        migrations.AlterField(
            model_name="configuration",
            name="preset_model",
            field=models.CharField(
                blank=True, default="", editable=False, max_length=200, null=True
            ),
        ),
    ]
