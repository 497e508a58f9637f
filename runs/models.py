"""The tables of runs: the journal, its summary row, and what workers share."""

import json
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse

from runs.states import ENDED, State


class Run(models.Model):
    """A run's identity, its lease, and a summary of its journal that only `runs.journal` writes."""

    id = models.CharField(primary_key=True, max_length=20)
    agent = models.CharField(max_length=64)
    requester = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    continues = models.ForeignKey("self", models.PROTECT, null=True, related_name="continuations")
    conversation = models.CharField(max_length=20, db_index=True, help_text="The id of its first run.")
    labels = models.JSONField(default=dict)
    idempotency_key = models.CharField(max_length=32, default="", help_text="A keyed hash.")
    wrapped_key = models.BinaryField()
    created_at = models.DateTimeField()

    head_seq = models.IntegerField(default=0)
    head_hash = models.BinaryField(default=bytes)
    head_mac = models.BinaryField(default=bytes)
    updated_at = models.DateTimeField(help_text="The time of its latest event.")

    state = models.CharField(max_length=12, default=State.QUEUED.value)
    reason = models.CharField(max_length=20, default="", help_text="Why it waits or is paused.")
    awaits = models.CharField(max_length=200, default="", help_text="The run, hold or breaker that it waits for.")
    awaits_seq = models.IntegerField(default=0, help_text="How far the awaited run had come.")
    flags = models.CharField(max_length=200, default="", help_text="Sorted, and separated by spaces.")

    leased = models.BooleanField(default=False)
    fence = models.IntegerField(default=0, help_text="Grows with every claim.")
    due_at = models.DateTimeField(null=True, help_text="When a worker should look; while leased, the lease's end.")
    crashes = models.IntegerField(default=0, help_text="Workers lost since a step last ended.")

    steps = models.IntegerField(default=0)
    tool_calls = models.IntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cost_micros = models.BigIntegerField(null=True, default=0, help_text="Null once a model had no known price.")
    active_ms = models.BigIntegerField(default=0)

    class Meta:
        indexes = (
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="runs_due"),
            models.Index(fields=["awaits"], condition=Q(awaits__gt=""), name="runs_awaiting"),
            models.Index(fields=["state", "id"], name="runs_by_state"),
            models.Index(fields=["agent", "id"], name="runs_by_agent"),
        )
        constraints = (
            models.UniqueConstraint(
                fields=["idempotency_key"], condition=Q(idempotency_key__gt=""), name="one_per_key"
            ),
            models.CheckConstraint(condition=Q(state__in=[state.value for state in State]), name="run_state_known"),
            models.CheckConstraint(condition=~Q(state="running") | Q(leased=True), name="running_is_leased"),
            models.CheckConstraint(condition=Q(leased=False) | Q(due_at__isnull=False), name="lease_has_an_end"),
            models.CheckConstraint(condition=~Q(state="queued") | Q(due_at__isnull=False), name="queued_is_due"),
        )

    def __str__(self) -> str:
        return self.id

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.id])

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def flag_list(self) -> list[str]:
        return self.flags.split()

    @property
    def cost(self) -> float | None:
        return None if self.cost_micros is None else self.cost_micros / 1e6


class Event(models.Model):
    """One row of a run's journal. Append-only. The clear columns hold what queries need, and `payload` the rest."""

    pk = models.CompositePrimaryKey("run_id", "seq")
    run = models.ForeignKey(Run, models.PROTECT, related_name="events", db_index=False)
    seq = models.IntegerField()
    version = models.SmallIntegerField()
    at = models.DateTimeField()
    type = models.CharField(max_length=24)
    step = models.IntegerField(null=True)
    tool = models.CharField(max_length=64, default="")
    actor = models.CharField(max_length=150, default="")
    approval = models.CharField(max_length=20, default="")
    args_hash = models.CharField(max_length=32, default="", help_text="Keyed, over the tool's name and arguments.")
    duration_ms = models.IntegerField(null=True)
    input_tokens = models.IntegerField(null=True)
    output_tokens = models.IntegerField(null=True)
    cost_micros = models.BigIntegerField(null=True)
    payload = models.BinaryField()
    hash = models.BinaryField()

    class Meta:
        # All partial, so that a read or a model call adds to no index but the key.
        indexes = (
            models.Index(fields=["args_hash"], condition=Q(type="call.intended"), name="intents_by_args"),
            models.Index(fields=["tool", "at"], condition=Q(type="call.intended"), name="intents_by_tool"),
            models.Index(fields=["run"], condition=Q(type="call.masked"), name="masks_by_run"),
        )

    def __str__(self) -> str:
        return f"{self.run_id} {self.seq} {self.type}"


class PublishedAgent(models.Model):
    """What a worker said about an agent, so that other processes need not import its code."""

    name = models.CharField(primary_key=True, max_length=64)
    kind = models.CharField(max_length=12)
    version = models.CharField(max_length=12)
    description = models.TextField(default="")
    model = models.CharField(max_length=200, default="")
    owner = models.CharField(max_length=64, default="")
    tools = models.JSONField(default=list)
    budget = models.JSONField(default=dict)
    input_schema = models.JSONField(null=True)
    seen_at = models.DateTimeField(auto_now=True, help_text="When a worker last published it.")

    def __str__(self) -> str:
        return self.name


class PublishedTool(models.Model):
    name = models.CharField(primary_key=True, max_length=64)
    description = models.TextField(default="")
    effect = models.CharField(max_length=12)
    reversible = models.BooleanField(default=False)
    untrusted = models.BooleanField(default=False)
    schema_json = models.TextField(help_text="Text, because jsonb would reorder the arguments.")

    def __str__(self) -> str:
        return self.name

    @property
    def schema(self) -> dict[str, Any]:
        return dict(json.loads(self.schema_json))


class Worker(models.Model):
    """A worker process, for as long as it reports."""

    name = models.CharField(primary_key=True, max_length=150)
    agents = models.JSONField(default=list)
    alive_until = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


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

    def __str__(self) -> str:
        return self.name


class BusinessKey(models.Model):
    """Which step holds a business key. That step's journal says what became of it."""

    digest = models.CharField(primary_key=True, max_length=32, help_text="Keyed, over the tool's name and the key.")
    run = models.ForeignKey(Run, models.PROTECT, related_name="+")
    step = models.IntegerField()

    def __str__(self) -> str:
        return self.digest
