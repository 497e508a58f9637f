"""A run's journal, and the row that sums it up."""

from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.urls import reverse

from runs.states import ENDED, INTERRUPTED, State
from sayso.builtin_tools import NOTE, PLAN

AUDITED = ("approval.decided", "call.refused", "run.paused", "run.resumed", "run.cancelled")
"""The types of event that the audit search lists, beside intents."""
APPROVED_INTENT = Q(type="call.intended", approval__gt="")
LABELLED, FLAGGED = ~Q(labels={}), Q(flags__gt="")
"""Only such runs are in the indexes of labels and flags. A query gets one only if it says so too."""
NOT_ROUTINE = ~Q(type="call.intended") & ~Q(type="call.succeeded")
"""Every event but a call's ordinary start and end. A query gets the index only if it says this in these very terms."""
LONG = 1000
"""Only the events after this many of a run are indexed by step. `Run.events_where` finds steps through that index."""
_FEW_STEPS = 200
PLAN_OR_NOTE = Q(tool=PLAN) | Q(tool=NOTE)
UNINDEXED = Q(erased_at=None, indexed_seq__lt=F("digested_seq"))
"""Compared with `digested_seq` and not with `head_seq`, so that an append changes no column of any index."""
ERASED_BUT_INDEXED = Q(erased_at__isnull=False, indexed_seq__gt=0)


class ContentsIndex(models.Index):
    """Finds JSON objects by a key and its value. Only PostgreSQL can, and SQLite gets an ordinary index."""

    def create_sql(self, model: Any, schema_editor: Any, using: str = "", **options: Any) -> Any:
        using = " USING gin" if schema_editor.connection.vendor == "postgresql" else using
        return super().create_sql(model, schema_editor, using, **options)


class Run(models.Model):
    """A run's identity, its lease, and a summary of its journal that only `runs.journal` writes."""

    id = models.CharField(primary_key=True, max_length=20)
    agent = models.CharField(max_length=64)
    requester = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    continues = models.ForeignKey("self", models.PROTECT, null=True, related_name="continuations")
    conversation = models.CharField(max_length=20, db_index=True, help_text="The id of its first run.")
    parent = models.ForeignKey("self", models.PROTECT, null=True, related_name="children", db_index=False)
    lineage = models.CharField(max_length=100, default="", help_text="The operation key of its parent's step.")
    batch = models.IntegerField(default=0, help_text="Its parent's step at which the `delegate` or `map` began.")
    slots = models.IntegerField(default=0, help_text="How many of its batch may run at once; 0 is any.")
    forked_from = models.ForeignKey("self", models.PROTECT, null=True, related_name="forks", db_index=False)
    undoes = models.ForeignKey("self", models.PROTECT, null=True, related_name="undos", db_index=False)
    outside = models.BooleanField(default=False, help_text="The thread of an agent that runs elsewhere.")
    scheduled = models.BooleanField(default=False, db_default=False, help_text="A schedule began it or its root.")
    traceparent = models.CharField(max_length=55, default="", help_text="The caller's W3C trace context.")
    labels = models.JSONField(default=dict)
    idempotency_key = models.CharField(max_length=32, default="", help_text="A keyed hash.")
    wrapped_key = models.BinaryField()
    created_at = models.DateTimeField()
    erased_at = models.DateTimeField(null=True, help_text="When its key was destroyed.")

    head_seq = models.IntegerField(default=0)
    head_hash = models.BinaryField(default=bytes)
    head_mac = models.BinaryField(default=bytes)
    updated_at = models.DateTimeField(help_text="The time of its latest event.")
    ended_at = models.DateTimeField(null=True)
    version = models.CharField(max_length=12, default="", help_text="Of its agent, when a worker last claimed it.")
    undigested = models.BooleanField(default=True, help_text="It has events that `runs.digests` has not yet seen.")
    digested_seq = models.IntegerField(default=0)
    indexed_seq = models.IntegerField(default=0, db_default=0, help_text="How far `runs.search` has read it.")
    indexed_masks = models.IntegerField(default=0, db_default=0, help_text="Its conversation's `call.masked` by then.")
    indexed_patterns = models.IntegerField(default=0, db_default=0, help_text="The redaction patterns' version then.")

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
            models.Index(fields=["outside", "state", "due_at"], condition=Q(due_at__isnull=False), name="runs_due"),
            models.Index(fields=["reason", "awaits"], condition=Q(awaits__gt=""), name="runs_awaiting"),
            models.Index(fields=["state", "id"], name="runs_by_state"),
            models.Index(fields=["agent", "id"], name="runs_by_agent"),
            models.Index(fields=["parent", "id"], condition=Q(parent__isnull=False), name="runs_by_parent"),
            models.Index(fields=["forked_from"], condition=Q(forked_from__isnull=False), name="runs_by_original"),
            models.Index(fields=["undoes"], condition=Q(undoes__isnull=False), name="runs_by_undone"),
            models.Index(fields=["ended_at"], condition=Q(ended_at__isnull=False), name="runs_by_ending"),
            models.Index(fields=["id"], condition=Q(undigested=True), name="runs_undigested"),
            models.Index(fields=["id"], condition=UNINDEXED, name="runs_unindexed"),
            models.Index(fields=["id"], condition=ERASED_BUT_INDEXED, name="runs_erased_but_indexed"),
            models.Index(fields=["indexed_patterns", "id"], condition=Q(indexed_seq__gt=0), name="runs_by_patterns"),
            models.Index(fields=["id", "flags"], condition=FLAGGED, name="runs_flagged"),
            models.Index(fields=["id"], condition=Q(erased_at__isnull=False), name="runs_erased"),
            ContentsIndex(fields=["labels"], opclasses=["jsonb_path_ops"], condition=LABELLED, name="runs_by_label"),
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
    def requested_for(self) -> str:
        """Its requester's name, or else what started it, in words that follow "for"."""
        if self.requester:
            return f"{self.requester.username}, on a schedule" if self.scheduled else self.requester.username
        return "a schedule" if self.scheduled else "the command line"

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def interrupted(self) -> bool:
        return self.reason == INTERRUPTED

    @property
    def shown_state(self) -> str:
        """Its state as people are told it, in which an interrupted run is not called cancelled."""
        return INTERRUPTED if self.interrupted else self.state

    def needs_worker(self, now: datetime) -> bool:
        """Check whether a worker should look at it now. No worker takes an outside agent's thread."""
        return not self.outside and (self.state == State.QUEUED or (self.due_at is not None and self.due_at <= now))

    @property
    def is_turn(self) -> bool:
        """Whether it is a turn of a conversation that can go on here. A child, an undo or a thread is not."""
        return not (self.parent_id or self.outside or self.undoes_id)

    @property
    def is_operators_undo(self) -> bool:
        """Whether it is an operator's undo, or a part of one. A workflow's is in the tree that it undoes."""
        return self.undoes is not None and self.undoes.conversation != self.conversation

    @property
    def root_id(self) -> str:
        """The run at the top of its tree of children."""
        return self.lineage.partition("-")[0] or self.id

    @property
    def parent_step(self) -> int:
        return int(self.lineage.rpartition("-")[2] or 0)

    @property
    def depth(self) -> int:
        return self.lineage.count("-")

    @property
    def descendants(self) -> "models.QuerySet[Run]":
        return Run.objects.filter(conversation=self.conversation, lineage__startswith=f"{self.lineage or self.id}-")

    def events_where(self, **where: Any) -> "models.QuerySet[Event]":
        """Return its events that match a filter, in order. Of a long run, a few steps are first looked up."""
        events, steps = Event.objects.filter(run_id=self.id), where.get("step__in", [where.get("step")])
        if self.head_seq > LONG and len(steps) <= _FEW_STEPS and None not in steps:
            # Apart, since PostgreSQL takes nearly all of any run to be early, and would read all of it.
            seqs = events.filter(step__in=steps).values_list("seq", flat=True)
            events = events.filter(seq__in=list(seqs.filter(seq__lte=LONG).union(seqs.filter(seq__gt=LONG), all=True)))
        return events.filter(**where).order_by("seq")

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
        # All partial, so that a read adds to no index but the key, until its run is long.
        indexes = (
            models.Index(fields=["args_hash"], condition=Q(type="call.intended"), name="intents_by_args"),
            models.Index(fields=["tool", "at"], condition=Q(type="call.intended"), name="intents_by_tool"),
            models.Index(fields=["at"], condition=Q(type="call.intended"), name="intents_by_time"),
            models.Index(fields=["at", "approval"], condition=APPROVED_INTENT, name="approved_by_time"),
            models.Index(fields=["run"], condition=Q(type="call.masked"), name="masks_by_run"),
            models.Index(fields=["run", "step"], condition=Q(seq__gt=LONG), name="late_events_by_step"),
            models.Index(fields=["run", "seq"], condition=PLAN_OR_NOTE, name="plans_and_notes"),
            # With every column that the outline reads, or newer versions of SQLite would take the primary key.
            models.Index(
                fields=["run", "seq", "type", "step", "approval", "tool", "duration_ms"],
                condition=NOT_ROUTINE,
                name="outlines",
            ),
            # Not `type__in`, which SQLite would not match with a query for one type. The time comes first, or
            # SQLite would also take this index to look for one run's events of a type.
            models.Index(
                fields=["at", "type", "actor", "tool", "approval"],
                condition=Q(*(("type", type) for type in AUDITED), _connector=Q.OR),
                name="audited_by_time",
            ),
        )

    def __str__(self) -> str:
        return f"{self.run_id} {self.seq} {self.type}"


class SearchTerm(models.Model):
    """A word by which a run, or one of its approvals, is found. Only `runs.search.indexing` writes one."""

    pk = models.CompositePrimaryKey("digest", "approval", "run_id")
    digest = models.BigIntegerField(help_text="A keyed hash of the word.")
    approval = models.CharField(max_length=20, help_text="Empty for the run itself.")
    # No constraint, whose check would double the cost of each row. They are written under the run's lock.
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False)
    seq = models.IntegerField(help_text="The first event that has the word.")

    class Meta:
        indexes = (models.Index(fields=["run"], name="terms_by_run"),)

    def __str__(self) -> str:
        return f"a word of {self.approval or self.run_id}"


class Blob(models.Model):
    """Encrypted bytes that a conversation's events name, such as a file. Only `runs.journal.blobs` writes one."""

    name = models.CharField(primary_key=True, max_length=32, help_text="A keyed hash of conversation and content.")
    conversation = models.CharField(max_length=20, db_index=True)
    derived = models.BooleanField(help_text="It was made from another blob, as a thumbnail is, and named after that.")
    sealed = models.BinaryField()

    def __str__(self) -> str:
        return f"{'derived ' * self.derived}file {self.name} of conversation {self.conversation}"
