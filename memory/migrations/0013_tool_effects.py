import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("memory", "0012_move_spans"),
    ]

    operations = [
        migrations.AddField(
            model_name="tool",
            name="corrected_read_only",
            field=models.BooleanField(help_text="What a reviewer says, if anything.", null=True),
        ),
        migrations.AddField(
            model_name="tool",
            name="declared_read_only",
            field=models.BooleanField(help_text="What its MCP annotations say, if anything.", null=True),
        ),
        migrations.CreateModel(
            name="Regrouping",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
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
                        default=django.utils.timezone.now, help_text="Waiting: when it may start. Running: lease's end."
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("progress", models.PositiveBigIntegerField(default=0)),
                ("total", models.PositiveBigIntegerField(null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="memory.project"
                    ),
                ),
            ],
            options={
                "abstract": False,
                "indexes": [models.Index(fields=["state", "due_at"], name="memory_regr_state_a80693_idx")],
            },
        ),
    ]
