"""The ledger of policies' limits."""

from django.db import models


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
