"""The rows that all workers share: holds, breakers, business keys, and the keys of outside agents' actions."""

from django.db import models
from django.db.models import Q

from runs.models.journal import Run


class Hold(models.Model):
    """An agent or a tool that is stopped everywhere."""

    name = models.CharField(primary_key=True, max_length=64)
    by = models.CharField(max_length=150)
    since = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class Circuit(models.Model):
    """The breaker of a tool or a model. The row exists only from a failure until the next success."""

    name = models.CharField(primary_key=True, max_length=200)
    failures = models.IntegerField(default=0)
    open_until = models.DateTimeField(null=True, help_text="The end of the cooldown, or of the one trial call.")

    class Meta:
        db_table = "runs_breaker"

    def __str__(self) -> str:
        return self.name


class BusinessKey(models.Model):
    """Which step holds a business key. That step's journal says what became of it."""

    digest = models.CharField(primary_key=True, max_length=32, help_text="Keyed, over the tool's name and the key.")
    run = models.ForeignKey(Run, models.PROTECT, related_name="+")
    step = models.IntegerField()
    window = models.DurationField(help_text="Its tool's `dedupe_window`, after which the row can go.")
    done_at = models.DateTimeField(
        null=True, help_text="Set when the run is erased, and its journal can no longer say."
    )

    def __str__(self) -> str:
        return self.digest


class SharedResult(models.Model):
    """A run that was given a call's result from another conversation, as a duplicate. An erasure follows these."""

    source = models.ForeignKey(Run, models.PROTECT, related_name="+", db_index=False)
    recipient = models.ForeignKey(Run, models.PROTECT, related_name="+")

    class Meta:
        constraints = (models.UniqueConstraint(fields=["source", "recipient"], name="shared_once"),)

    def __str__(self) -> str:
        return f"{self.source_id} to {self.recipient_id}"


# How the names that an outside agent uses lead to its runs and their steps.


class Thread(models.Model):
    """An outside agent's name for a conversation, and the run that records it."""

    digest = models.CharField(primary_key=True, max_length=32, help_text="Keyed, over the user, agent and thread.")
    run = models.ForeignKey(Run, models.PROTECT, related_name="+", help_text="Its latest.")

    def __str__(self) -> str:
        return self.digest


class Action(models.Model):
    """A call that an outside agent asked about. Its step's events say what became of it."""

    id = models.CharField(primary_key=True, max_length=20)
    digest = models.CharField(unique=True, max_length=32, help_text="Keyed, over its thread and its key.")
    run = models.ForeignKey(Run, models.PROTECT, related_name="actions", db_index=False)
    step = models.IntegerField()
    awaited = models.BooleanField(default=False, help_text="It is pending, so webhooks are told when that ends.")

    class Meta:
        indexes = (models.Index(fields=["run"], condition=Q(awaited=True), name="actions_awaited"),)
        constraints = (models.UniqueConstraint(fields=["run", "step"], name="one_action_per_step"),)

    def __str__(self) -> str:
        return self.id
