"""Signals, the runs that wait for one, and which runs have heard which. `runs.signals` has the rules."""

from django.conf import settings
from django.db import models
from django.db.models import Q

from runs.models.journal import Run


class Signal(models.Model):
    """A message from outside, for whichever runs of one agent wait for its key."""

    number = models.BigAutoField(primary_key=True, help_text="Under one key, signals commit in this order.")
    id = models.CharField(unique=True, max_length=20)
    agent = models.CharField(max_length=64)
    digest = models.CharField(max_length=32, help_text="Keyed, over the agent and the key. Empty once it is erased.")
    sender = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False)
    as_operator = models.BooleanField(help_text="Its sender had that role, and so had their token.")
    groups = models.TextField(help_text="Those that its sender was in, each between bars.")
    sent_at = models.DateTimeField()
    idempotency_key = models.CharField(max_length=32, default="", help_text="A keyed hash.")
    request = models.CharField(max_length=32, default="", help_text="A keyed hash that tells a repeat from another.")
    wrapped_key = models.BinaryField()
    payload = models.BinaryField()

    class Meta:
        indexes = (
            models.Index(fields=["digest", "as_operator", "sender", "sent_at"], name="signals_by_key"),
            models.Index(fields=["sent_at"], name="signals_by_time"),
        )
        constraints = (
            models.UniqueConstraint(
                fields=["idempotency_key"], condition=Q(idempotency_key__gt=""), name="one_signal_per_key"
            ),
        )

    def __str__(self) -> str:
        return self.id


class Listener(models.Model):
    """A run's present wait for a signal, as much of it as a sender needs to know whether to wake the run."""

    run = models.OneToOneField(Run, models.PROTECT, related_name="+")
    digest = models.CharField(max_length=32, db_index=True)
    requester = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False)
    groups = models.TextField(help_text="Its `senders`, each between bars.")
    since = models.DateTimeField()
    until = models.DateTimeField()
    signalled = models.BooleanField(default=False, help_text="A signal has come, and the run is yet to be woken.")

    class Meta:
        indexes = (models.Index(fields=["id"], condition=Q(signalled=True), name="listeners_signalled"),)

    def __str__(self) -> str:
        return self.run_id


class Hearing(models.Model):
    """A run has heard a signal, or is a fork that counts as having heard it. An erasure follows these."""

    # No constraint, since a signal may be dropped between a worker's reading it and the commit of its copy.
    signal = models.ForeignKey(Signal, models.DO_NOTHING, related_name="hearings", db_constraint=False, db_index=False)
    run = models.ForeignKey(Run, models.PROTECT, related_name="+")
    turn = models.CharField(max_length=20, help_text="The run at the top of its tree.")
    step = models.IntegerField()

    class Meta:
        indexes = (models.Index(fields=["turn"], name="hearings_by_turn"),)
        constraints = (models.UniqueConstraint(fields=["signal", "run"], name="heard_once"),)

    def __str__(self) -> str:
        return f"{self.signal_id} by {self.run_id}"
