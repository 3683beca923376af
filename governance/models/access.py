"""Members, API tokens and invitations."""

from django.db import models

from memory.models import Project, User


class Role(models.TextChoices):
    """Each role may do all that the ones before it may."""

    AGENT = "agent"
    QA = "qa", "QA"
    REVIEWER = "reviewer"
    ADMIN = "admin"


class Member(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="members")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=8, choices=Role)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_membership_per_user")]


class Token(models.Model):
    """A bearer token. Only its digest is kept, and it never grants more than its member's role."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="tokens")
    role = models.CharField(max_length=8, choices=Role)
    name = models.CharField(max_length=100, blank=True)
    prefix = models.CharField(max_length=12, help_text="Enough of the secret to recognise it by.")
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True, help_text="To the hour.")
    revoked_at = models.DateTimeField(null=True)


class Invitation(models.Model):
    """A link that makes one person a member. It is deleted when used or cancelled, and when its maker steps down."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="invitations")
    inviter = models.ForeignKey(User, models.CASCADE, null=True, related_name="+", db_index=False)
    role = models.CharField(max_length=8, choices=Role)
    note = models.CharField(max_length=100, blank=True, help_text="Whom it is meant for.")
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
