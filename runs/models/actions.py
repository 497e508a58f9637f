"""How the names that an outside agent uses lead to its runs and their steps."""

from django.db import models
from django.db.models import Q

from runs.models.journal import Run


class Thread(models.Model):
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
