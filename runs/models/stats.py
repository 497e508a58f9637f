"""Sums of what the journals hold, for the dashboard, the filters and the metrics. Only `runs.stats` writes them.

They hold names, counts and times and nothing of a run's content, so they outlive its erasure.
"""

from django.db import models
from django.db.models import Q

from runs.models.journal import Run


class Tally(models.Model):
    """The sums of one agent, or of its calls of one tool, over an hour, a day, a week or all time."""

    span = models.CharField(max_length=4)
    start = models.DateTimeField()
    requester = models.BigIntegerField(help_text="Whose runs it counts: 0 for everyone's, below 0 a hash of `behind`.")
    agent = models.CharField(max_length=64)
    tool = models.CharField(max_length=64, help_text="Empty for the agent as a whole.")
    behind = models.TextField(db_default="", default="", help_text="The other agents that its runs were made from.")
    sums = models.JSONField(default=dict)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["span", "requester", "tool", "start", "agent"], name="one_tally_each"),
        )
        indexes = (models.Index(fields=["span", "start"], name="tallies_by_time"),)

    def __str__(self) -> str:
        return f"{self.span} {self.start} {self.agent} {self.tool}"


class Progress(models.Model):
    """What has been counted of one run, so that its next events can be counted without reading the earlier ones."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="progress")
    memory = models.JSONField(default=dict)
    outcome = models.CharField(max_length=12, default="")
    ended_at = models.DateTimeField(null=True)
    steps = models.IntegerField(default=0)
    working_ms = models.BigIntegerField(null=True, help_text="Null until it ends, and for an outside agent's thread.")
    waiting_ms = models.BigIntegerField(null=True)

    class Meta:
        indexes = (
            models.Index(fields=["working_ms"], condition=Q(working_ms__isnull=False), name="progress_by_working"),
            models.Index(fields=["waiting_ms"], condition=Q(waiting_ms__isnull=False), name="progress_by_waiting"),
        )

    def __str__(self) -> str:
        return self.run_id


class Activity(models.Model):
    """What one run did in one hour, with one tool or apart from its tools. Rows are added and never changed."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    hour = models.DateTimeField()
    tool = models.CharField(max_length=64)
    calls_so_far = models.IntegerField(help_text="Of this tool, in the whole run.")
    errors = models.IntegerField()
    retries = models.IntegerField()
    refused = models.IntegerField()
    model_calls = models.IntegerField()
    model_errors = models.IntegerField()
    served = models.IntegerField()
    recoveries = models.IntegerField()

    class Meta:
        indexes = (
            models.Index(fields=["run"], name="activity_by_run"),
            models.Index(fields=["hour"], name="activity_by_hour"),
            models.Index(fields=["tool", "run"], condition=~Q(tool=""), name="activity_by_tool"),
            models.Index(fields=["calls_so_far"], condition=Q(calls_so_far__gt=1), name="activity_repeating"),
            *(
                models.Index(fields=["run"], condition=Q((f"{name}__gt", 0)), name=f"activity_with_{name}")
                for name in ("errors", "retries", "refused", "model_errors", "recoveries")
            ),
        )

    def __str__(self) -> str:
        return f"{self.run_id} {self.hour} {self.tool}"
