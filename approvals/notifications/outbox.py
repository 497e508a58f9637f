"""Records who must be told of what, in the transaction of the event itself."""

from collections.abc import Iterable
from functools import lru_cache

from approvals.asking.terms import ROLES, deciders
from approvals.models import Approval, Channel, Destination, DestinationState, Kind, Notice
from approvals.notifications.topics import Topic
from people.roles import Role
from runs import clock
from runs.models import PublishedAgent, Run


def tell_owner(run: Run, type: str, about: str) -> None:
    """The agent's owner is a group, or else the operators."""
    owner = PublishedAgent.objects.filter(name=run.agent).values_list("owner", flat=True).first()
    _write(type, about, [f"group:{owner}" if owner else f"role:{Role.OPERATOR}"], run.id)


def tell_deciders(approval: Approval, type: str, groups: Iterable[str]) -> None:
    audiences = [f"group:{group}" for group in groups] or [f"role:{ROLES[Kind(approval.kind)]}"]
    _write(type, approval.id, audiences, approval.run_id, approval.id)


def tell_admins(approval: Approval, type: str) -> None:
    _write(type, approval.id, [f"role:{Role.ADMIN}"], approval.run_id, approval.id)


def is_undecidable(approval: Approval) -> bool:
    return len(deciders(approval)) < approval.quorum


def tell_undecidable(approval: Approval) -> None:
    tell_admins(approval, Topic.UNDECIDABLE)
    tell_owner(approval.run, Topic.UNDECIDABLE, approval.id)


def tell_closed(approval: Approval) -> None:
    """An approved one closes again if an approver changes their mind, so the state says which time this is."""
    if _has_webhooks():
        _write(Topic.CLOSED, f"{approval.id} {approval.state}", ["webhooks"], approval.run_id, approval.id)


def tell_decided(run: Run, action_id: str) -> None:
    """An action can become pending again, so the run's head says which time this is."""
    if _has_webhooks():
        _write(Topic.DECIDED, f"{action_id} {run.head_seq}", ["webhooks"], run.id)


def tell_ended(run_id: str, seq: int) -> None:
    """A failed run can be resumed and end again, so `seq` says which ending this is."""
    _write(Topic.ENDED, f"{run_id} {seq}", ["webhooks"], run_id)


def tell_sealed(seal: str) -> None:
    _write(Topic.SEALED, seal, ["webhooks"], None)


@lru_cache(maxsize=4)
def wants_endings(authority: bytes) -> bool:
    """Every change to a destination moves the authority, so the answer stands for as long as that does."""
    return _has_webhooks()


def _has_webhooks() -> bool:
    return Destination.objects.filter(channel=Channel.WEBHOOK, audience="", state=DestinationState.ON).exists()


def _write(type: str, about: str, audiences: list[str], run_id: str | None, approval_id: str | None = None) -> None:
    shared = {"type": type, "about": about, "run_id": run_id, "approval_id": approval_id, "created_at": clock.now()}
    Notice.objects.bulk_create([Notice(audience=each, **shared) for each in audiences], ignore_conflicts=True)
