"""The ledgers of limits and of grants. What a grant covers is in the journal, with the decision that gave it."""

from django.db import models
from django.urls import reverse

from approvals.models.queue import Approval


class LimitBucket(models.Model):
    """One rule's limit for one value of its `per`. Locking this row makes the total exact."""

    digest = models.CharField(primary_key=True, max_length=32, help_text="Keyed, over the rule's name and the value.")

    def __str__(self) -> str:
        return self.digest


class LimitUse(models.Model):
    """What one operation has taken from a limit."""

    operation = models.CharField(primary_key=True, max_length=200, help_text="The call's operation key.")
    bucket = models.ForeignKey(LimitBucket, models.PROTECT, related_name="uses", db_index=False)
    micros = models.BigIntegerField(help_text="The amount in millionths, since SQLite cannot sum decimals exactly.")
    at = models.DateTimeField()

    class Meta:
        indexes = (models.Index(fields=["bucket", "at"], name="limit_uses_by_time"),)

    def __str__(self) -> str:
        return self.operation


class Grant(models.Model):
    """An approver's leave for more calls like the one that they approved. Locking this row makes its ledger exact.

    It has the id of that approval. `approvals.grants.standing` works out whether it is still in force.
    """

    approval = models.OneToOneField(Approval, models.PROTECT, primary_key=True, related_name="grant")
    seq = models.IntegerField(help_text="The decision that gave it, in the journal of the approval's run.")
    conversation = models.CharField(max_length=20, db_index=True)
    expires_at = models.DateTimeField(db_index=True)
    revoked_by = models.CharField(max_length=150, default="")
    ended_at = models.DateTimeField(null=True, help_text="When it was revoked, or else outsiders' text was read.")

    def __str__(self) -> str:
        return f"grant {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("grant", args=[self.pk])


class GrantUse(models.Model):
    """What one operation has taken from a grant."""

    operation = models.CharField(primary_key=True, max_length=200, help_text="The call's operation key.")
    grant = models.ForeignKey(Grant, models.CASCADE, related_name="uses")
    sealed = models.BinaryField(
        help_text="Its amounts, encrypted with the key of the run in which the grant was given."
    )

    def __str__(self) -> str:
        return self.operation
