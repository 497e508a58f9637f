"""The ledger of grants: what each operation took. Taking from a grant and ending it both lock its row first."""

from decimal import Decimal

from approvals.grants.bounds import Amounts, has_room
from approvals.grants.standing import GivenGrant, unended
from approvals.models import Grant, GrantUse
from runs import clock
from runs.journal import Journal, Stale
from sayso import codec


def used(grant: GivenGrant, *, but: str = "") -> list[Amounts]:
    """Return the share of each call that a grant has let through or has released, except for one operation's."""
    cipher, uses = Journal(grant.run).cipher, GrantUse.objects.filter(grant_id=grant.id).exclude(operation=but)
    shares = (codec.decode(cipher.open(bytes(use.sealed), _place(grant, use.operation))) for use in uses)
    return [{name: Decimal(amount) for name, amount in share.items()} for share in shares]


def reserve(grant: GivenGrant, share: Amounts, operation: str) -> None:
    """Take a call's share, in the transaction of its intent. Raise `Stale` if the grant has ended or filled up.

    An operation holds one share at most, however often it is attempted.
    """
    is_in_force = unended().select_for_update(no_key=True).filter(pk=grant.id).values_list("pk").first()
    if not (is_in_force and has_room(grant.bounds, share, used(grant, but=operation))):
        raise Stale
    record(grant, {operation: share})


def record(grant: GivenGrant, shares: dict[str, Amounts]) -> None:
    """Write shares that are known to fit, by operation. The caller has locked the grant, or is creating it."""
    cipher, uses = Journal(grant.run).cipher, []
    for operation, share in shares.items():
        sealed = cipher.seal(codec.encode({name: str(each) for name, each in share.items()}), _place(grant, operation))
        uses.append(GrantUse(operation=operation, grant_id=grant.id, sealed=sealed))
    GrantUse.objects.bulk_create(
        uses, update_conflicts=True, unique_fields=["operation"], update_fields=["grant", "sealed"]
    )


def give_back(operation: str) -> None:
    """Give back what an operation took. Call it only if the operation is known not to have happened."""
    GrantUse.objects.filter(operation=operation).delete()


def end_all(conversation: str) -> None:
    """End a conversation's grants, in the transaction that records its reading of outsiders' text."""
    # In order, so that two children which read at once cannot deadlock.
    rows = unended().filter(conversation=conversation).select_for_update(no_key=True).order_by("pk")
    if locked := list(rows.values_list("pk", flat=True)):
        Grant.objects.filter(pk__in=locked).update(ended_at=clock.now())


def _place(grant: GivenGrant, operation: str) -> str:
    return f"use {operation} of grant {grant.id}"
