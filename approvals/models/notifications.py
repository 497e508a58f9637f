"""The outbox, where its notices go, and the accounts and messages of Slack."""

from enum import StrEnum

from django.conf import settings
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
    SLACK = "slack"  # Direct messages to the account that a person has linked.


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


ALL_TEAMS = "teams:*"
"""The audience of a destination that hears of every agent. One with no audience hears only of those with no team."""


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
        of_teams = {"team": f"the team {name}", "teams": "every agent, in any team"}
        return {"user": name, "group": f"the group {name}", **of_teams}.get(kind, "everything outside teams")

    @property
    def is_for_people(self) -> bool:
        """Whether it hears only of what is one person's or group's to decide or to look after."""
        return self.audience.startswith(("user:", "group:"))

    @property
    def team(self) -> str:
        """The one team that it hears everything of, if its audience is `team:NAME`."""
        return self.audience.removeprefix("team:") if self.audience.startswith("team:") else ""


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


class SlackAccount(models.Model):
    """The Slack user that a person has shown to be theirs. A click by that user is that person's."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.PROTECT, related_name="slack_account")
    workspace = models.CharField(max_length=32, help_text="Slack's id of the workspace, such as T012AB3CD.")
    member = models.CharField(max_length=32, help_text="Slack's id of the user, such as U012AB3CD.")
    name = models.CharField(max_length=100, default="", help_text="What Slack called them when they linked it.")
    linked_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["workspace", "member"], name="one_person_per_slack_user"),)

    def __str__(self) -> str:
        return f"{self.member} of {self.workspace}"


class SlackMessage(models.Model):
    """Where one person's copy of an approval is in Slack, and what it was written from. It holds no content."""

    id = models.CharField(primary_key=True, max_length=20)
    destination = models.ForeignKey(Destination, models.PROTECT, related_name="+", db_index=False)
    approval = models.ForeignKey(Approval, models.PROTECT, related_name="+")
    for_batch = models.BooleanField(default=False, help_text="It stands for all that waits in the approval's batch.")
    member = models.CharField(max_length=32)
    channel = models.CharField(max_length=32)
    ts = models.CharField(max_length=32, default="", help_text="Slack's id of it. Empty until Slack has given one.")
    created_at = models.DateTimeField()

    digest = models.CharField(max_length=32, default="", help_text="Keyed, over what it says.")
    note = models.CharField(max_length=300, default="", help_text="Why the latest click on it decided nothing.")
    watched = models.BooleanField(default=True, help_text="What it says can still change.")
    seen_seq = models.IntegerField(default=0, help_text="The head of the run's journal when it was written.")
    seen_authority = models.BinaryField(default=bytes)
    revision = models.IntegerField(default=0, help_text="Raised to have it written again.")

    class Meta:
        indexes = (models.Index(fields=["id"], condition=Q(watched=True), name="slack_messages_watched"),)
        constraints = (models.UniqueConstraint(fields=["destination", "approval", "member"], name="one_copy_each"),)

    def __str__(self) -> str:
        return self.id


class SlackClick(models.Model):
    """A decision that Slack has been told was received. It is deleted in the transaction that records or refuses it."""

    id = models.CharField(primary_key=True, max_length=20)
    message = models.ForeignKey(SlackMessage, models.CASCADE, related_name="clicks")
    sealed = models.BinaryField()
    due_at = models.DateTimeField(help_text="When any process may take it up, since the one that got it has not.")

    def __str__(self) -> str:
        return self.id
