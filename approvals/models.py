"""The tables of approvals, decisions, limits, grants, notifications and Slack."""

from enum import StrEnum

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse

from runs import clock
from runs.models import Run

# The queue, and the decisions on it.


class Kind(StrEnum):
    ACTION = "action"  # May this call run?
    OUTCOME = "outcome"  # Did this write happen?
    QUESTION = "question"  # The agent needs to know something.


class ApprovalState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"  # As it was, or with an edit that needed nobody else.
    REJECTED = "rejected"  # For good, or with a request for changes.
    ANSWERED = "answered"  # Someone said whether the write happened, or answered the question.
    EXPIRED = "expired"
    SUPERSEDED = "superseded"  # An edit, a vote taken back or a change in the facts calls for a new approval.
    WITHDRAWN = "withdrawn"  # The run was cancelled, its code changed, or the question answered itself.


class Choice(StrEnum):
    APPROVE = "approve"
    EDIT = "edit"
    REJECT = "reject"
    REVISE = "revise"  # Asks for changes. This call does not run, and the agent may propose it again.
    RETRACT = "retract"  # Takes one's own approval back.
    HAPPENED = "happened"
    NOT_HAPPENED = "not_happened"
    ANSWER = "answer"


class Approval(models.Model):
    """Something that waits for a person. What they are shown is the journal's event `seq`, which never changes."""

    id = models.CharField(primary_key=True, max_length=20)
    run = models.ForeignKey(Run, models.PROTECT, related_name="approvals")
    agent = models.CharField(max_length=64, db_default="", default="", help_text="Its run's. Empty if 0.1.0 asked.")
    standalone = models.BooleanField(db_default=False, default=False, help_text="Its run is known to have no source.")
    seq = models.IntegerField()
    step = models.IntegerField()
    batch = models.CharField(max_length=32, db_default="", default="", help_text="Shared by calls proposed together.")
    kind = models.CharField(max_length=12)
    state = models.CharField(max_length=12, default=ApprovalState.PENDING.value)
    tool = models.CharField(max_length=64)
    args_hash = models.CharField(max_length=32)
    edited_hash = models.CharField(max_length=32, db_default="", default="", help_text="Of the edited call, if any.")
    policy = models.CharField(max_length=100, default="", help_text="Empty if no policy matched.")
    policy_version = models.IntegerField(default=0)
    quorum = models.SmallIntegerField(default=1)
    groups = models.TextField(default="", help_text="Who may decide just now, as |a|b|; empty for anyone in the role.")
    barred = models.TextField(default="", help_text="The requesters, as |a|b|, if they may not decide.")
    put_to = models.TextField(db_default="", default="", help_text="Its groups' members while it waited, as |a|b|.")
    told = models.TextField(null=True, help_text="While it waits, who has been asked, as |a|b|.")  # noqa: DJ001
    # Only release 0.1.0 writes and reads this, and it needs the column for as long as it may run beside this one.
    words = models.TextField(default="", help_text="Keyed hashes of its words, for search.")
    created_at = models.DateTimeField()
    escalates_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    urgent_at = models.DateTimeField(help_text="Its place in the queue: when it expires, or else when it opened.")
    closed_at = models.DateTimeField(null=True)
    superseded_by = models.OneToOneField("self", models.PROTECT, null=True, related_name="supersedes")

    class Meta:
        indexes = (
            models.Index(fields=["state", "id"], name="approvals_by_state"),
            # Holds all that the queue's counts and order need, so that they read no row.
            models.Index(fields=["state", "urgent_at", "id", "kind", "groups", "barred"], name="approvals_queue"),
            models.Index(fields=["closed_at"], condition=Q(closed_at__isnull=False), name="approvals_closed"),
            models.Index(fields=["state", "batch", "id"], condition=Q(batch__gt=""), name="approvals_by_batch"),
            models.Index(fields=["run"], condition=Q(standalone=False), name="approvals_with_source"),
            models.Index(fields=["args_hash"], name="approvals_by_args"),
            models.Index(fields=["edited_hash"], condition=Q(edited_hash__gt=""), name="approvals_by_edit"),
            models.Index(fields=["state", "id"], condition=Q(quorum__gt=1), name="approvals_of_several"),
            models.Index(fields=["expires_at"], condition=Q(state="pending"), name="approvals_expiring"),
            models.Index(fields=["escalates_at"], condition=Q(state="pending"), name="approvals_escalating"),
        )
        constraints = (
            models.UniqueConstraint(fields=["run", "step"], condition=Q(state="pending"), name="one_pending_per_step"),
            models.CheckConstraint(
                condition=Q(kind="outcome", expires_at=None) | (~Q(kind="outcome") & Q(expires_at__isnull=False)),
                name="only_outcomes_never_expire",
            ),
            models.CheckConstraint(
                condition=Q(state="pending", closed_at=None) | (~Q(state="pending") & Q(closed_at__isnull=False)),
                name="closed_unless_pending",
            ),
        )

    def __str__(self) -> str:
        return self.id

    def get_absolute_url(self) -> str:
        return reverse("approval", args=[self.id])

    @property
    def pending(self) -> bool:
        return self.state == ApprovalState.PENDING

    @property
    def group_list(self) -> list[str]:
        return [name for name in self.groups.split("|") if name]


class Decision(models.Model):
    """One person's latest answer, for queries. It is deleted once it is taken back or void; the journal keeps it.

    Its reason and arguments are in the journal's event `seq`.
    """

    approval = models.ForeignKey(Approval, models.PROTECT, related_name="decisions", db_index=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    absence = models.ForeignKey("people.Absence", models.PROTECT, null=True, related_name="+", db_index=False)
    """Set if they decided as its stand-in."""
    choice = models.CharField(max_length=16)
    seq = models.IntegerField()
    at = models.DateTimeField()

    class Meta:
        ordering = ("seq",)
        indexes = (models.Index(fields=["approval"], condition=Q(choice="edit"), name="decisions_that_edit"),)
        constraints = (models.UniqueConstraint(fields=["approval", "user"], name="one_decision_each"),)

    def __str__(self) -> str:
        return f"{self.approval_id} {self.choice}"


class DelayedCall(models.Model):
    """A call in its policy's `delay`, for lists. The journal's event `seq` has the rest. It is deleted afterwards."""

    id = models.CharField(primary_key=True, max_length=20)
    run = models.ForeignKey(Run, models.PROTECT, related_name="+")
    seq = models.IntegerField()
    step = models.IntegerField()
    tool = models.CharField(max_length=64)
    approval = models.ForeignKey(Approval, models.PROTECT, null=True, related_name="+", help_text="That cleared it.")
    until = models.DateTimeField()

    def __str__(self) -> str:
        return f"step {self.step} of {self.run_id}"


# Attachments and drafts are too large or too short-lived for the journal. Both are encrypted with the run's key.


class Attachment(models.Model):
    """A file of a preview, as Sayso 0.1.0 stores it. Later ones are blobs. The journal holds its name and its hash."""

    approval = models.ForeignKey(Approval, models.PROTECT, related_name="attachments", db_index=False)
    number = models.SmallIntegerField()
    sealed = models.BinaryField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["approval", "number"], name="one_attachment_each"),)

    def __str__(self) -> str:
        return f"attachment {self.number} of approval {self.approval_id}"


class Draft(models.Model):
    """An edit that its author has not confirmed. It waits here for a worker, since only those have the tool."""

    id = models.CharField(primary_key=True, max_length=20)
    approval = models.ForeignKey(Approval, models.PROTECT, related_name="drafts")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    sealed_edit = models.BinaryField()
    sealed_answer = models.BinaryField(null=True)
    created_at = models.DateTimeField(db_index=True)
    taken = models.BooleanField(default=False, db_index=True)

    def __str__(self) -> str:
        return f"draft {self.id}"


# The ledger of policies' limits.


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


# Grants. What one covers is in the journal, with the decision that gave it.


class Grant(models.Model):
    """An approver's leave for more calls like the one that they approved. Locking this row makes its ledger exact.

    It has the id of that approval. `approvals.grants.standing` works out whether it is still in force.
    """

    approval = models.OneToOneField(Approval, models.PROTECT, primary_key=True, related_name="grant")
    seq = models.IntegerField(help_text="The decision that gave it, in the journal of the approval's run.")
    conversation = models.CharField(max_length=20, db_index=True)
    expires_at = models.DateTimeField(db_index=True)
    revoked_by = models.CharField(max_length=150, default="")
    ended_at = models.DateTimeField(null=True, help_text="When it was revoked, or else outsiders' text was read.")

    def __str__(self) -> str:
        return f"grant {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("grant", args=[self.pk])


class GrantUse(models.Model):
    """What one operation has taken from a grant."""

    operation = models.CharField(primary_key=True, max_length=200, help_text="The call's operation key.")
    grant = models.ForeignKey(Grant, models.CASCADE, related_name="uses")
    sealed = models.BinaryField(
        help_text="Its amounts, encrypted with the key of the run in which the grant was given."
    )

    def __str__(self) -> str:
        return self.operation


# Notifications.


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


# Slack.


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
