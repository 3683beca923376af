"""Trace files that came through the browser."""

from django.db import models

from memory.limits import NAME_CHARACTERS
from memory.models import Episode, Job, User
from memory.models.fields import JsonText


class Upload(Job):
    """A trace file on its way in. Its progress is in bytes."""

    handler = "reflection.ingest.uploads.run_upload"

    name = models.CharField(max_length=NAME_CHARACTERS)
    uploader = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    uploader_name = models.CharField(max_length=150)
    run_name = models.CharField(max_length=NAME_CHARACTERS, blank=True)
    now = models.DateTimeField(null=True)
    pass_threshold = models.FloatField(default=1.0)
    created = models.PositiveBigIntegerField(default=0, help_text="The new episodes that all attempts have stored.")
    summary = JsonText(null=True, help_text="An `ImportSummary`, as a mapping.")
    undone_at = models.DateTimeField(null=True)


class UploadedEpisode(models.Model):
    """An episode that an upload created."""

    episode = models.OneToOneField(Episode, models.CASCADE, primary_key=True, related_name="origin")
    upload = models.ForeignKey(Upload, models.CASCADE, related_name="episodes")
    remarks = models.PositiveIntegerField(help_text="How much of its feedback came in the file.")


class UploadChunk(models.Model):
    """A piece of the file, kept in the database so that any worker can read it, until the import ends."""

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="chunks")
    first_line = models.PositiveBigIntegerField(null=True, help_text="Set where a section of the file starts.")
    data = models.BinaryField()


class UploadPart(Job):
    """A section of a large file, for any worker to import. It is deleted when the upload is done."""

    handler = "reflection.ingest.uploads.run_part"

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="parts")
    first_line = models.PositiveBigIntegerField()
    chunk_ids = JsonText()
    summary = JsonText(null=True, help_text="Null in a part that is done: its section cannot be read alone.")
