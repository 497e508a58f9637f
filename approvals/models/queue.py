"""The queue, and the decisions on it."""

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
    REJECTED = "rejected"
    ANSWERED = "answered"  # Someone said whether the write happened, or answered the question.
    EXPIRED = "expired"
    SUPERSEDED = "superseded"  # An edit, a vote taken back or a change in the facts calls for a new approval.
    WITHDRAWN = "withdrawn"  # The run was cancelled, or the question answered itself.


class Choice(StrEnum):
    APPROVE = "approve"
    EDIT = "edit"
    REJECT = "reject"
    RETRACT = "retract"  # Takes one's own approval back.
    HAPPENED = "happened"
    NOT_HAPPENED = "not_happened"
    ANSWER = "answer"


class Approval(models.Model):
    """Something that waits for a person. What they are shown is the journal's event `seq`, which never changes."""

    id = models.CharField(primary_key=True, max_length=20)
    run = models.ForeignKey(Run, models.PROTECT, related_name="approvals")
    seq = models.IntegerField()
    step = models.IntegerField()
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
    words = models.TextField(default="", help_text="Keyed hashes of its words, for search.")
    words_version = models.SmallIntegerField(db_default=0, default=1, help_text="0 until `search` has indexed it anew.")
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
            models.Index(fields=["args_hash"], name="approvals_by_args"),
            models.Index(fields=["edited_hash"], condition=Q(edited_hash__gt=""), name="approvals_by_edit"),
            models.Index(fields=["id"], condition=Q(words_version=0), name="approvals_to_index"),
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
    choice = models.CharField(max_length=16)
    seq = models.IntegerField()
    at = models.DateTimeField()

    class Meta:
        ordering = ("seq",)
        indexes = (models.Index(fields=["approval"], condition=Q(choice="edit"), name="decisions_that_edit"),)
        constraints = (models.UniqueConstraint(fields=["approval", "user"], name="one_decision_each"),)

    def __str__(self) -> str:
        return f"{self.approval_id} {self.choice}"
