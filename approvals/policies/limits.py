"""The ledger behind a rule's `limit`. It records what each operation took, under a hash of the rule and its key."""

from decimal import ROUND_CEILING, Decimal

from django.db import transaction
from django.db.models import Sum

from approvals.models import LimitBucket, LimitUse
from approvals.policies.rules import Draw
from people.keys import keyring
from runs import clock


def fits(draw: Draw, operation: str) -> bool:
    """Check whether the amount fits the limit. This takes no lock, so the answer may be stale by `reserve`."""
    if draw.amount > draw.limit.max:
        return False
    uses = LimitUse.objects.filter(bucket_id=_digest(draw), at__gt=clock.after(-draw.limit.window))
    used: int = uses.exclude(operation=operation).aggregate(total=Sum("micros"))["total"] or 0
    return used + to_micros(draw.amount) <= to_micros(draw.limit.max)


def reserve(draw: Draw, operation: str) -> bool:
    """Take the amount if it fits. An operation holds one reservation at most, however often it asks."""
    digest = _digest(draw)
    with transaction.atomic(savepoint=False):
        LimitBucket.objects.bulk_create([LimitBucket(digest=digest)], ignore_conflicts=True)
        LimitBucket.objects.select_for_update().get(digest=digest)
        if not fits(draw, operation):
            return False
        use = LimitUse(operation=operation, bucket_id=digest, micros=to_micros(draw.amount), at=clock.now())
        LimitUse.objects.bulk_create(
            [use], update_conflicts=True, unique_fields=["operation"], update_fields=["bucket", "micros", "at"]
        )
        return True


def give_back(operation: str) -> None:
    """Give back what an operation took. Call it only if the operation is known not to have happened."""
    LimitUse.objects.filter(operation=operation).delete()


def to_micros(amount: Decimal) -> int:
    """Return an amount in millionths, rounded up so that none is too small to count."""
    return int(amount.quantize(Decimal("0.000001"), ROUND_CEILING).scaleb(6))


def _digest(draw: Draw) -> str:
    # A rule that changes from counting calls to adding amounts starts afresh, since the two do not add up.
    return keyring().keyed_hash("limit", draw.rule, bool(draw.limit.sum), draw.per)
