import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agent_runtime", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="CustomAction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("label", models.CharField(max_length=100, verbose_name="label")),
                (
                    "description",
                    models.CharField(
                        blank=True,
                        help_text="One sentence for editors.",
                        max_length=250,
                        verbose_name="description",
                    ),
                ),
                ("subject_type", models.CharField(max_length=200, verbose_name="record type")),
                ("reads", models.JSONField(default=list, verbose_name="fields to read")),
                ("writes", models.JSONField(default=list, verbose_name="fields to write")),
                (
                    "html",
                    models.JSONField(
                        blank=True, default=list, verbose_name="fields that hold HTML"
                    ),
                ),
                (
                    "instruction",
                    models.TextField(
                        help_text="What the model should write.", verbose_name="instruction"
                    ),
                ),
            ],
            options={
                "verbose_name": "custom action",
                "verbose_name_plural": "custom actions",
            },
        ),
        migrations.CreateModel(
            name="Action",
            fields=[],
            options={
                "verbose_name": "action",
                "verbose_name_plural": "actions",
                "proxy": True,
                "default_permissions": (),
                "indexes": [],
                "constraints": [],
            },
            bases=("agent_runtime.toolsetting",),
        ),
        migrations.CreateModel(
            name="Task",
            fields=[],
            options={
                "verbose_name": "task",
                "verbose_name_plural": "tasks",
                "proxy": True,
                "default_permissions": (),
                "indexes": [],
                "constraints": [],
            },
            bases=("agent_runtime.conversation",),
        ),
        migrations.CreateModel(
            name="Tool",
            fields=[],
            options={
                "verbose_name": "tool",
                "verbose_name_plural": "tools",
                "proxy": True,
                "default_permissions": ("view", "change"),
                "indexes": [],
                "constraints": [],
            },
            bases=("agent_runtime.toolsetting",),
        ),
        migrations.CreateModel(
            name="Selection",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("action", models.CharField(max_length=100)),
                ("subject_type", models.CharField(max_length=200)),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                ("keys", models.JSONField(default=list)),
                ("junk", models.PositiveIntegerField(default=0)),
                ("cut", models.BooleanField(default=False)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("action", models.CharField(max_length=100, verbose_name="action")),
                ("requester_name", models.CharField(max_length=255, verbose_name="requester")),
                ("admin_site", models.CharField(max_length=100)),
                ("subject_type", models.CharField(max_length=200)),
                (
                    "created_at",
                    models.DateTimeField(
                        db_index=True, default=django.utils.timezone.now, verbose_name="started"
                    ),
                ),
                ("note", models.TextField(blank=True, verbose_name="note")),
                ("choices", models.JSONField(default=dict)),
                ("only_empty", models.BooleanField(default=False)),
                ("skipped", models.JSONField(default=list)),
                ("skipped_counts", models.JSONField(default=dict)),
                ("junk", models.PositiveIntegerField(default=0)),
                ("cut", models.BooleanField(default=False)),
                ("next_offset", models.PositiveIntegerField(default=0)),
                ("origin", models.CharField(blank=True, max_length=300)),
                ("is_announced", models.BooleanField(default=False)),
                (
                    "requester",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "selection",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="editor_actions.selection",
                    ),
                ),
            ],
            options={
                "verbose_name": "batch",
                "verbose_name_plural": "batches",
                "default_permissions": ("view",),
            },
        ),
    ]
