"""Who must be told of what, where they are reached, and what became of each message."""

from enum import StrEnum

from django.db import models
from django.db.models import Q
from django.urls import reverse

from approvals.models.queue import Approval
from runs import clock
from runs.models import Run


class Channel(StrEnum):
    MAIL = "mail"
    CHAT = "chat"
    WEBHOOK = "webhook"


class DestinationState(StrEnum):
    ON = "on"
    OFF = "off"  # What happens meanwhile is not kept for it.
    REMOVED = "removed"  # Its address is erased. The row stays, since a sender may be holding it.


class DeliveryState(StrEnum):
    PENDING = "pending"  # Not tried yet, or between attempts.
    SENT = "sent"
    FAILED = "failed"  # Given up. An admin can have it tried again.
    DROPPED = "dropped"  # No longer news by the time that it could be sent.


class Notice(models.Model):
    """The outbox: who must be told of what. A row commits with the event that it is about, and holds no payload."""

    type = models.CharField(max_length=32)
    about = models.CharField(max_length=250, help_text="Tells one occasion from the next, so that each is told once.")
    audience = models.CharField(max_length=80, help_text="`group:NAME`, `role:NAME`, `deciders` or `webhooks`.")
    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="+")
    approval = models.ForeignKey(Approval, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField()
    due_at = models.DateTimeField(null=True, default=clock.now, help_text="Null once it has become deliveries.")

    class Meta:
        indexes = (models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="notices_due"),)
        constraints = (models.UniqueConstraint(fields=["type", "about", "audience"], name="told_once"),)

    def __str__(self) -> str:
        return f"{self.type} for {self.audience}"


class Destination(models.Model):
    """A mailbox, a chat or a webhook, and whose news it gets. One sender at a time holds it."""

    id = models.CharField(primary_key=True, max_length=20)
    channel = models.CharField(max_length=8)
    name = models.CharField(max_length=80, default="", db_default="", help_text="What admins know it by, if anything.")
    audience = models.CharField(max_length=160, default="", help_text="`user:NAME`, `group:NAME`, or empty for all.")
    of_account = models.BooleanField(default=False, help_text="Mail to whatever address the person's account has.")
    sealed = models.BinaryField(default=bytes, help_text="Its address and signing secret, encrypted.")
    events = models.JSONField(default=list, help_text="Globs over a webhook's types; empty for all.")
    with_summary = models.BooleanField(default=False)
    state = models.CharField(max_length=8, default=DestinationState.ON.value)

    holder = models.CharField(max_length=20, default="")
    busy_until = models.DateTimeField(null=True, help_text="The end of its holder's lease, or of its rest.")
    burst_began = models.DateTimeField(null=True)
    burst_size = models.IntegerField(default=0, help_text="Messages since `burst_began`.")
    sent_at = models.DateTimeField(null=True)
    error = models.CharField(max_length=200, default="", help_text="Why the latest attempt failed, if it did.")

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["audience"], condition=Q(of_account=True), name="one_account_mailbox"),
        )

    def __str__(self) -> str:
        return f"{self.channel} {self.id}"

    def get_absolute_url(self) -> str:
        return reverse("destination", args=[self.id])

    @property
    def title(self) -> str:
        """Its name. Without one, the end of its id tells it from others on the same host."""
        return self.name or f"{self.channel.capitalize()} {self.id[-4:]}"

    @property
    def on(self) -> bool:
        return self.state == DestinationState.ON

    @property
    def whose(self) -> str:
        kind, _, name = self.audience.partition(":")
        return {"user": name, "group": f"the group {name}"}.get(kind, "everything")


class Delivery(models.Model):
    """One notice on its way to one destination. Its id is a webhook's id on every attempt."""

    id = models.CharField(primary_key=True, max_length=20)
    destination = models.ForeignKey(Destination, models.PROTECT, related_name="deliveries", db_index=False)
    notice = models.ForeignKey(Notice, models.PROTECT, related_name="+")
    occasion = models.CharField(max_length=320, help_text="Shared by the notices of one event to several audiences.")
    state = models.CharField(max_length=8, default=DeliveryState.PENDING.value)
    attempts = models.IntegerField(default=0)
    error = models.CharField(max_length=200, default="")
    created_at = models.DateTimeField(db_index=True)
    due_at = models.DateTimeField(null=True)

    class Meta:
        indexes = (
            models.Index(fields=["destination", "due_at"], condition=Q(due_at__isnull=False), name="deliveries_due"),
        )
        constraints = (
            models.UniqueConstraint(fields=["destination", "occasion"], name="delivered_once"),
            models.CheckConstraint(
                condition=Q(state="pending", due_at__isnull=False) | (~Q(state="pending") & Q(due_at=None)),
                name="due_while_pending",
            ),
        )

    def __str__(self) -> str:
        return self.id
