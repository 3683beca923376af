"""`Trace` and `Span` move to `reflection`. Their tables stay as they are."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("memory", "0011_tally_suspicion")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[migrations.DeleteModel(name="Span"), migrations.DeleteModel(name="Trace")]
        )
    ]
