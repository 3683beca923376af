"""`Trace` and `Span` come from `memory`, with their tables as they are."""

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import memory.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("memory", "0012_move_spans"),
        ("reflection", "0009_sign"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Trace",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "state",
                            models.CharField(
                                choices=[
                                    ("waiting", "Waiting"),
                                    ("running", "Running"),
                                    ("done", "Done"),
                                    ("failed", "Failed"),
                                ],
                                default="waiting",
                                max_length=7,
                            ),
                        ),
                        ("attempts", models.PositiveSmallIntegerField(default=0)),
                        ("lease", models.UUIDField(help_text="Names the attempt that holds it.", null=True)),
                        (
                            "due_at",
                            models.DateTimeField(
                                default=django.utils.timezone.now,
                                help_text="Waiting: when it may start. Running: lease's end.",
                            ),
                        ),
                        ("error", models.TextField(blank=True)),
                        ("progress", models.PositiveBigIntegerField(default=0)),
                        ("total", models.PositiveBigIntegerField(null=True)),
                        ("created_at", models.DateTimeField(auto_now_add=True)),
                        ("finished_at", models.DateTimeField(null=True)),
                        ("external_id", models.CharField(help_text="The trace id, in hex.", max_length=255)),
                        ("sender_name", models.CharField(max_length=150)),
                        ("size", models.PositiveBigIntegerField(default=0, help_text="The bytes that its spans take.")),
                        (
                            "episode",
                            models.OneToOneField(
                                null=True,
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="trace",
                                to="memory.episode",
                            ),
                        ),
                        (
                            "project",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="memory.project"
                            ),
                        ),
                        (
                            "sender",
                            models.ForeignKey(
                                db_index=False,
                                null=True,
                                on_delete=django.db.models.deletion.SET_NULL,
                                related_name="+",
                                to=settings.AUTH_USER_MODEL,
                            ),
                        ),
                    ],
                    options={
                        "db_table": "memory_trace",
                        "abstract": False,
                    },
                ),
                migrations.CreateModel(
                    name="Span",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("span_id", models.CharField(max_length=255)),
                        ("content", memory.models.fields.JsonText(help_text="The span in OTLP's JSON.")),
                        (
                            "trace",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="spans",
                                to="reflection.trace",
                            ),
                        ),
                    ],
                    options={
                        "db_table": "memory_span",
                    },
                ),
                migrations.AddIndex(
                    model_name="trace",
                    index=models.Index(fields=["state", "due_at"], name="memory_trac_state_af475e_idx"),
                ),
                migrations.AddConstraint(
                    model_name="trace",
                    constraint=models.UniqueConstraint(fields=("project", "external_id"), name="one_trace_per_id"),
                ),
                migrations.AddConstraint(
                    model_name="span",
                    constraint=models.UniqueConstraint(fields=("trace", "span_id"), name="one_span_per_id"),
                ),
            ]
        )
    ]
