"""Stored symptoms came from an earlier guess of which tools only read, so each project gets a job to find them anew."""

from typing import Any

from django.db import migrations


def start_regrouping(apps: Any, schema_editor: Any) -> None:
    alias, regrouping = schema_editor.connection.alias, apps.get_model("memory", "Regrouping")
    projects = apps.get_model("memory", "Project").objects.using(alias)
    regrouping.objects.using(alias).bulk_create(regrouping(project=project) for project in projects)


class Migration(migrations.Migration):
    dependencies = [("memory", "0013_tool_effects")]

    operations = [migrations.RunPython(start_regrouping, migrations.RunPython.noop)]
