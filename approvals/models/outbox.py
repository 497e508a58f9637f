"""Who must be told of what."""

from django.db import models

from approvals.models.queue import Approval
from runs.models import Run


class Notice(models.Model):
    """The outbox: who must be told of what. A row commits with the event that it is about, and holds no payload."""

    type = models.CharField(max_length=32)
    about = models.CharField(max_length=250, help_text="Tells one occasion from the next, so that each is told once.")
    audience = models.CharField(max_length=80, help_text="`group:NAME` or `role:NAME`.")
    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="+")
    approval = models.ForeignKey(Approval, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["type", "about", "audience"], name="told_once"),)

    def __str__(self) -> str:
        return f"{self.type} for {self.audience}"
