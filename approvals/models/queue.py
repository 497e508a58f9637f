"""The queue of approvals, with the decisions on them, their drafts and the delayed calls."""

from enum import StrEnum

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse

from runs.models import Run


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
