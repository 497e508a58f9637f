"""The schedules that agents declare, and what became of their ticks."""

from enum import StrEnum
from typing import Any

from django.db import models
from django.db.models import Q

from people.keys import keyring
from runs.models.journal import Run
from sayso import codec
from sayso.schedules import Timetable


class PublishedSchedule(models.Model):
    """A schedule as the version in force declares it. The row follows it through edits, and is never deleted."""

    id = models.CharField(primary_key=True, max_length=20)
    agent = models.CharField(max_length=64, db_index=True)
    version = models.CharField(max_length=12, help_text="Of the agent that last declared it.")
    position = models.IntegerField(help_text="In its agent's list.")
    cron = models.TextField()
    tz = models.CharField(max_length=100)
    sealed_input = models.BinaryField()
    input_hash = models.CharField(max_length=32, help_text="Keyed.")
    requester = models.CharField(max_length=150, default="")
    overlap = models.CharField(max_length=5)
    catch_up = models.FloatField()
    declared = models.BooleanField(default=True, help_text="False once its agent's code no longer has it.")

    next_at = models.DateTimeField(null=True, help_text="Its first tick not yet dealt with. Null while it is stopped.")
    told_overdue = models.BooleanField(default=False, help_text="Its owner knows that `next_at` has passed.")
    paused_by = models.CharField(max_length=150, default="")
    paused_at = models.DateTimeField(null=True)

    class Meta:
        indexes = (models.Index(fields=["next_at"], condition=Q(next_at__isnull=False), name="schedules_due"),)

    def __str__(self) -> str:
        return f"{self.agent} {self.cron} {self.tz}"

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.cron, self.tz)

    def read_input(self) -> Any:
        return codec.decode(keyring().admin.open(bytes(self.sealed_input), f"schedule {self.id}"))

    def set_input(self, value: Any) -> None:
        """Encrypt the input under a permanent key, which a rotation wraps anew."""
        self.sealed_input = keyring().admin.seal(codec.encode(value), f"schedule {self.id}")
        self.input_hash = self.hash_of(value)

    @staticmethod
    def hash_of(input: Any) -> str:
        return keyring().keyed_hash("schedule", input)


class TickOutcome(StrEnum):
    STARTED = "started"
    QUEUED = "queued"  # It starts once the schedule's earlier runs have ended.
    SKIPPED = "skipped"  # An earlier run had not ended.
    MISSED = "missed"  # Nothing could start it in time.
    REFUSED = "refused"  # Its run was not allowed, as when its requester is disabled.


class Tick(models.Model):
    """What became of one tick, or of several in a row that started no run for the same reason."""

    MOST_COUNTED = 1000
    """The ticks of one outage are counted no further."""

    schedule = models.ForeignKey(PublishedSchedule, models.PROTECT, related_name="ticks", db_index=False)
    outcome = models.CharField(max_length=8)
    at = models.DateTimeField()
    until = models.DateTimeField(help_text="The last of them.")
    count = models.IntegerField(default=1)
    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="+")
    detail = models.TextField(default="", help_text="Why it started no run. It holds nothing of the input.")
    by = models.CharField(max_length=150, default="", help_text="Who pressed Run now, if that is what it was.")

    class Meta:
        indexes = (
            models.Index(fields=["schedule", "id"], name="ticks_by_schedule"),
            models.Index(fields=["schedule"], condition=Q(outcome="queued"), name="ticks_queued"),
        )

    def __str__(self) -> str:
        return f"{self.schedule_id} {self.at} {self.outcome}"

    @property
    def is_count_exact(self) -> bool:
        return self.outcome != TickOutcome.MISSED or self.count < self.MOST_COUNTED
