"""What stands beside an approval and is too large or too fleeting for the journal. Both use its run's key."""

from django.conf import settings
from django.db import models

from approvals.models.queue import Approval


class Attachment(models.Model):
    """A file of a preview. The journal holds its name and its hash."""

    approval = models.ForeignKey(Approval, models.PROTECT, related_name="attachments", db_index=False)
    number = models.SmallIntegerField()
    sealed = models.BinaryField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["approval", "number"], name="one_attachment_each"),)

    def __str__(self) -> str:
        return f"attachment {self.number} of approval {self.approval_id}"


class Draft(models.Model):
    """An edit that its author has not confirmed. It waits here for a worker, since only those have the tool."""

    id = models.CharField(primary_key=True, max_length=20)
    approval = models.ForeignKey(Approval, models.PROTECT, related_name="drafts")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    sealed_edit = models.BinaryField()
    sealed_answer = models.BinaryField(null=True)
    created_at = models.DateTimeField(db_index=True)
    taken = models.BooleanField(default=False, db_index=True)

    def __str__(self) -> str:
        return f"draft {self.id}"
