import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_runtime", "0006_paces"),
    ]

    operations = [
        migrations.AddField(
            model_name="languagemodel",
            name="reasoning_effort",
            field=models.CharField(
                blank=True,
                choices=[
                    ("", "Automatic: low for actions"),
                    ("none", "No reasoning"),
                    ("low", "Low"),
                    ("medium", "Medium"),
                    ("high", "High"),
                ],
                default="",
                help_text="More is slower and costs more. Left out for a model that does not reason.",
                max_length=10,
                verbose_name="reasoning effort",
            ),
        ),
        migrations.AlterField(
            model_name="configuration",
            name="max_output_tokens",
            field=models.PositiveIntegerField(
                default=8192,
                help_text="The most tokens per answer, reasoning included. 0 means no ceiling.",
                verbose_name="output ceiling",
            ),
        ),
        migrations.AlterField(
            model_name="languagemodel",
            name="cache_write_price",
            field=models.DecimalField(
                blank=True,
                decimal_places=6,
                help_text="Empty means 1.25 times the input price.",
                max_digits=12,
                null=True,
                validators=[django.core.validators.MinValueValidator(0)],
                verbose_name="cache write price",
            ),
        ),
    ]
