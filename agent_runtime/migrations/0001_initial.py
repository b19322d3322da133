from decimal import Decimal

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ReservationLock",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Root",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tokens", models.PositiveBigIntegerField(default=0)),
                ("seconds", models.FloatField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="LanguageModel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="The model's name as the provider spells it.",
                        max_length=200,
                        verbose_name="name",
                    ),
                ),
                (
                    "provider",
                    models.CharField(default="default", max_length=100, verbose_name="provider"),
                ),
                (
                    "input_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="Per million tokens. Empty means unknown.",
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="input price",
                    ),
                ),
                (
                    "output_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="Per million tokens. Empty means unknown.",
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="output price",
                    ),
                ),
                (
                    "cache_read_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="Empty means the input price.",
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="cache read price",
                    ),
                ),
                (
                    "cache_write_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="Empty means the input price.",
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="cache write price",
                    ),
                ),
                (
                    "context_size",
                    models.PositiveIntegerField(
                        default=128000,
                        help_text="Tokens that one request and its answer may hold together.",
                        validators=[django.core.validators.MinValueValidator(256)],
                        verbose_name="context size",
                    ),
                ),
                (
                    "sees_images",
                    models.BooleanField(
                        default=True,
                        help_text="Switch off for a model that reads only text. Jobs on images are then skipped.",
                        verbose_name="sees images",
                    ),
                ),
                (
                    "calls_tools",
                    models.BooleanField(
                        default=True,
                        help_text="Switch off for a model without tool calling. It then answers in JSON.",
                        verbose_name="calls tools",
                    ),
                ),
            ],
            options={
                "verbose_name": "language model",
                "verbose_name_plural": "language models",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("provider", "name"), name="agent_model_named_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Configuration",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True, verbose_name="name")),
                ("system_prompt", models.TextField(blank=True, verbose_name="system prompt")),
                ("style_guide", models.TextField(blank=True, verbose_name="style guide")),
                ("glossary", models.TextField(blank=True, verbose_name="glossary")),
                (
                    "blocked_terms",
                    models.TextField(
                        blank=True,
                        help_text="One per line. A proposal that contains one is blocked.",
                        verbose_name="blocked terms",
                    ),
                ),
                (
                    "max_output_tokens",
                    models.PositiveIntegerField(
                        default=4096,
                        help_text="Tokens per answer. 0 means no ceiling.",
                        verbose_name="output ceiling",
                    ),
                ),
                (
                    "allowed_groups",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="Empty means all.",
                        verbose_name="allowed tool groups",
                    ),
                ),
                (
                    "closing_reply",
                    models.BooleanField(
                        default=False,
                        help_text="Ask the model for a closing remark after the write. This costs a request.",
                        verbose_name="closing reply",
                    ),
                ),
                (
                    "second_approver",
                    models.BooleanField(
                        default=False,
                        help_text="Nobody may approve their own run.",
                        verbose_name="second approver",
                    ),
                ),
                (
                    "round_limit",
                    models.PositiveSmallIntegerField(
                        default=12,
                        help_text="Answers that one run may ask for.",
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="round limit",
                    ),
                ),
                (
                    "root_token_limit",
                    models.PositiveIntegerField(
                        default=300000,
                        help_text="For one record's run, or for all runs of a task. 0 means no limit.",
                        verbose_name="root token limit",
                    ),
                ),
                (
                    "root_time_limit",
                    models.PositiveIntegerField(
                        default=900,
                        help_text="Seconds of work, not of waiting for a person. 0 means no limit.",
                        verbose_name="root time limit",
                    ),
                ),
                (
                    "run_token_limit",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="A stricter limit for each single run. 0 means no limit.",
                        verbose_name="run token limit",
                    ),
                ),
                (
                    "planner",
                    models.CharField(
                        choices=[
                            ("tools", "Reads with tools, then plans"),
                            ("raw", "Plans in one request"),
                            ("none", "No planner"),
                        ],
                        default="tools",
                        max_length=10,
                        verbose_name="planner",
                    ),
                ),
                (
                    "review_plan",
                    models.BooleanField(
                        default=True,
                        help_text="A task's plan waits in the inbox.",
                        verbose_name="review the plan",
                    ),
                ),
                (
                    "planner_configuration",
                    models.ForeignKey(
                        blank=True,
                        help_text="Empty means this one.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="agent_runtime.configuration",
                        verbose_name="planner configuration",
                    ),
                ),
                (
                    "user_groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Empty means all.",
                        related_name="+",
                        to="auth.group",
                        verbose_name="permitted user groups",
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="agent_runtime.languagemodel",
                        verbose_name="language model",
                    ),
                ),
            ],
            options={
                "verbose_name": "configuration",
                "verbose_name_plural": "configurations",
            },
        ),
        migrations.CreateModel(
            name="Conversation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("admin_site", models.CharField(max_length=100)),
                ("subject_type", models.CharField(blank=True, max_length=200)),
                ("subject_id", models.CharField(blank=True, max_length=255)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="started"),
                ),
                ("scope", models.CharField(blank=True, max_length=100)),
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
                    "root",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="agent_runtime.root",
                    ),
                ),
            ],
            options={
                "verbose_name": "task",
                "verbose_name_plural": "tasks",
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("admin_site", models.CharField(max_length=100)),
                ("subject_type", models.CharField(blank=True, max_length=200)),
                ("subject_id", models.CharField(blank=True, max_length=255)),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("action", "Action"),
                            ("agent", "Agent"),
                            ("planner", "Planner"),
                            ("executor", "Executor"),
                        ],
                        default="agent",
                        max_length=10,
                        verbose_name="role",
                    ),
                ),
                ("action", models.CharField(blank=True, max_length=100, verbose_name="action")),
                ("requester_name", models.CharField(max_length=255, verbose_name="requester")),
                ("language", models.CharField(max_length=20)),
                ("provider", models.CharField(max_length=100, verbose_name="provider")),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="started"),
                ),
                ("ended_at", models.DateTimeField(null=True, verbose_name="ended")),
                ("batch_id", models.UUIDField(null=True)),
                ("position", models.PositiveIntegerField(default=0)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting for approval"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=10,
                        verbose_name="status",
                    ),
                ),
                (
                    "termination_reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("finished", "Finished"),
                            ("nothing-proposed", "Nothing proposed"),
                            ("nothing-to-change", "Nothing to change"),
                            ("budget-exhausted", "Stopped by the budget"),
                            ("round-limit", "Round limit reached"),
                            ("blocked", "Blocked by a guardrail"),
                            ("denied", "Denied"),
                            ("not-available", "No longer available"),
                            ("failed", "Failed"),
                            ("interrupted", "Interrupted"),
                            ("cancelled", "Cancelled"),
                            ("withdrawn", "Withdrawn"),
                            ("expired", "Expired"),
                            ("never-started", "Never started"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "written",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("applied", "Applied"),
                            ("edited", "Edited and applied"),
                            ("undone", "Undone"),
                        ],
                        max_length=10,
                    ),
                ),
                ("version", models.PositiveIntegerField(default=0)),
                ("deadline", models.DateTimeField(null=True)),
                ("background", models.BooleanField(default=False)),
                ("cancel_requested", models.BooleanField(default=False)),
                ("open_key", models.CharField(max_length=32, null=True, unique=True)),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("rounds", models.PositiveIntegerField(default=0)),
                ("failed_attempts", models.PositiveIntegerField(default=0)),
                ("corrected", models.BooleanField(default=False)),
                ("shortened", models.BooleanField(default=False)),
                ("source_fingerprint", models.CharField(blank=True, max_length=16)),
                ("requests", models.PositiveIntegerField(default=0, verbose_name="requests")),
                (
                    "input_tokens",
                    models.PositiveBigIntegerField(default=0, verbose_name="input tokens"),
                ),
                (
                    "output_tokens",
                    models.PositiveBigIntegerField(default=0, verbose_name="output tokens"),
                ),
                (
                    "cost",
                    models.DecimalField(
                        decimal_places=9,
                        default=Decimal("0"),
                        max_digits=18,
                        null=True,
                        verbose_name="cost",
                    ),
                ),
                ("estimated", models.BooleanField(default=False, verbose_name="estimated")),
                ("seconds", models.FloatField(default=0)),
                ("reserved_tokens", models.PositiveBigIntegerField(default=0)),
                ("reserved_cost", models.DecimalField(decimal_places=9, max_digits=18, null=True)),
                ("tools", models.JSONField(default=list)),
                ("limits", models.JSONField(default=dict)),
                ("choices", models.JSONField(default=dict)),
                ("options", models.JSONField(default=dict)),
                ("note", models.TextField(blank=True, verbose_name="note")),
                ("explanation", models.TextField(blank=True, verbose_name="explanation")),
                ("proposal", models.JSONField(default=dict)),
                ("transcript", models.JSONField(default=list)),
                (
                    "configuration",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="agent_runtime.configuration",
                    ),
                ),
                (
                    "conversation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="runs",
                        to="agent_runtime.conversation",
                    ),
                ),
                (
                    "planner",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="executor",
                        to="agent_runtime.run",
                    ),
                ),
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
                    "root",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="agent_runtime.root",
                    ),
                ),
            ],
            options={
                "verbose_name": "run",
                "verbose_name_plural": "runs",
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("request", "Request"),
                            ("retry", "Retry"),
                            ("correction", "Corrective retry"),
                            ("read", "Tool read"),
                            ("suspended", "Sent to the inbox"),
                            ("conflict", "Record changed, card renewed"),
                            ("verdict", "Verdict"),
                            ("recovered", "Recovered"),
                            ("stopped", "Stopped"),
                        ],
                        max_length=10,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("actor_name", models.CharField(blank=True, max_length=255)),
                ("details", models.JSONField(default=dict)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="agent_runtime.run",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ToolSetting",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("tool", "Tool"), ("group", "Group")], default="tool", max_length=5
                    ),
                ),
                ("name", models.CharField(max_length=100, verbose_name="name")),
                ("enabled", models.BooleanField(default=False, verbose_name="enabled")),
                ("instruction", models.TextField(blank=True, verbose_name="extra instruction")),
                (
                    "configuration",
                    models.ForeignKey(
                        blank=True,
                        help_text="Empty means the default configuration.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="agent_runtime.configuration",
                        verbose_name="configuration",
                    ),
                ),
            ],
            options={
                "verbose_name": "tool",
                "verbose_name_plural": "tools",
            },
        ),
        migrations.CreateModel(
            name="Budget",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "daily_requests",
                    models.PositiveBigIntegerField(
                        blank=True, null=True, verbose_name="requests per day"
                    ),
                ),
                (
                    "daily_tokens",
                    models.PositiveBigIntegerField(
                        blank=True, null=True, verbose_name="tokens per day"
                    ),
                ),
                (
                    "daily_cost",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        max_digits=14,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="cost per day",
                    ),
                ),
                (
                    "monthly_requests",
                    models.PositiveBigIntegerField(
                        blank=True, null=True, verbose_name="requests per month"
                    ),
                ),
                (
                    "monthly_tokens",
                    models.PositiveBigIntegerField(
                        blank=True, null=True, verbose_name="tokens per month"
                    ),
                ),
                (
                    "monthly_cost",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        max_digits=14,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="cost per month",
                    ),
                ),
                (
                    "user",
                    models.OneToOneField(
                        blank=True,
                        help_text="Limits left empty here are taken from the default budget.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="user",
                    ),
                ),
                (
                    "configuration",
                    models.OneToOneField(
                        blank=True,
                        help_text="Shared by all who use it. Choose neither for the default budget.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="agent_runtime.configuration",
                        verbose_name="configuration",
                    ),
                ),
            ],
            options={
                "verbose_name": "budget",
                "verbose_name_plural": "budgets",
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("user", None), ("configuration", None), _connector="OR"
                        ),
                        name="agent_budget_has_one_holder",
                        violation_error_message="Choose a user or a configuration, not both.",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Meter",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                ("requests", models.PositiveBigIntegerField(default=0)),
                ("tokens", models.PositiveBigIntegerField(default=0)),
                ("cost", models.DecimalField(decimal_places=9, default=0, max_digits=18)),
                ("unpriced_requests", models.PositiveBigIntegerField(default=0)),
                (
                    "configuration",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="agent_runtime.configuration",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "usage",
                "verbose_name_plural": "usage",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("day", "user", "configuration"), name="agent_one_meter_a_day"
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["status", "deadline"], name="agent_run_deadline"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["status", "provider", "position"], name="agent_run_next"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["status", "admin_site", "subject_type", "action", "requester"],
                name="agent_run_inbox",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["batch_id", "status"], name="agent_run_batch"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=[
                    "action",
                    "written",
                    "termination_reason",
                    "created_at",
                    "requests",
                    "cost",
                ],
                name="agent_run_usage",
            ),
        ),
        migrations.AddConstraint(
            model_name="toolsetting",
            constraint=models.UniqueConstraint(fields=("kind", "name"), name="agent_tool_set_once"),
        ),
    ]
