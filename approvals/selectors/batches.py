"""Finds the approvals of a batch: the calls of one `call_all`, of one reply of a model, or of a map's children."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import accumulate

from django.db.models import Count, Min, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Length

from approvals.models import Approval, ApprovalState
from approvals.selectors.access import visible_approvals
from approvals.selectors.listing import in_batch
from people.roles import Actor
from runs.journal import Type
from runs.models import Event
from runs.models.journal import NOT_ROUTINE
from runs.teams import in_sight

PAGE_ITEMS = 50
PAGE_BYTES = 500_000


def one_page(approvals: QuerySet[Approval]) -> list[Approval]:
    """Return as many of the oldest approvals as one page can show in full, which is at least one.

    They are measured in the database, so nothing is read that will not be shown. They come in the order in
    which they were proposed, although a map's children ask in any order.
    """
    opened = Event.objects.filter(run=OuterRef("run"), seq=OuterRef("seq")).values(size=Length("payload"))
    first = Approval.objects.filter(id__in=list(approvals.order_by("id").values_list("id", flat=True)[:PAGE_ITEMS]))
    sizes = dict(first.order_by("id").annotate(size=Subquery(opened)).values_list("id", "size"))
    totals = accumulate(size or 0 for size in sizes.values())
    fitting = max(1, sum(total <= PAGE_BYTES for total in totals))
    page = approvals.filter(id__in=list(sizes)[:fitting])
    return sorted(page, key=lambda each: (each.run.root_id, each.run.parent_step, each.step))


def comment_counts(approvals: Collection[Approval]) -> Counter[str]:
    """Return how many comments each approval has, by its id."""
    runs, ids = {each.run_id for each in approvals}, [each.id for each in approvals]
    events = Event.objects.filter(NOT_ROUTINE, run__in=runs, approval__in=ids, type=Type.COMMENTED)
    return Counter(events.values_list("approval", flat=True))


@dataclass(frozen=True)
class BatchRest:
    """What a batch holds besides the approvals on one page."""

    earlier: int
    later: int
    """These two count the ones that wait."""
    closed: int
    with_others: int
    """Those that wait, and that this person may not see. Another team's are not counted."""


def rest_of(actor: Actor, batch: str, shown: Collection[str]) -> BatchRest:
    """Count the approvals of a batch, apart from those whose ids are in `shown`."""
    waits, last = Q(state=ApprovalState.PENDING), max(shown, default="")
    seen = (
        visible_approvals(actor)
        .filter(in_batch(batch))
        .exclude(id__in=shown)
        .aggregate(
            earlier=Count("id", filter=waits & Q(id__lt=last)),
            later=Count("id", filter=waits & Q(id__gt=last)),
            closed=Count("id", filter=~waits),
        )
    )
    waiting = Approval.objects.filter(in_batch(batch), waits, in_sight(actor, "run__")).exclude(id__in=shown).count()
    return BatchRest(**seen, with_others=max(0, waiting - seen["earlier"] - seen["later"]))


def has_company(actor: Actor, approval: Approval) -> bool:
    """Return whether this person may see another call of the approval's batch."""
    others = visible_approvals(actor).filter(in_batch(approval.batch))
    return bool(approval.batch) and others.exclude(run=approval.run_id, step=approval.step).exists()


# In the queue, the oldest approval of a large batch stands for all of it.

FOLDED_FROM = 4
"""Fewer calls than this keep a row each, since one entry would hide their effects and warnings to save little room."""


@dataclass(frozen=True)
class BatchSummary:
    """What the queue says of a batch."""

    id: str
    size: int
    tools: int
    oldest: str


def summaries(approvals: QuerySet[Approval], at_least: int) -> dict[str, BatchSummary]:
    """Return a summary of each batch that has so many of the approvals, by its id."""
    rows = approvals.filter(batch__gt="").order_by().values_list("batch")
    counted = rows.annotate(size=Count("id"), tools=Count("tool", distinct=True), oldest=Min("id"))
    return {row[0]: BatchSummary(*row) for row in counted.filter(size__gte=at_least)}


@dataclass(frozen=True)
class Entries:
    """The approvals that get an entry in a list, and by its id each batch for which one of them stands."""

    approvals: QuerySet[Approval]
    batches: dict[str, BatchSummary] = field(default_factory=dict)

    @classmethod
    def folded(cls, approvals: QuerySet[Approval]) -> "Entries":
        """Return the approvals with only the oldest of each large batch."""
        large = summaries(approvals, at_least=FOLDED_FROM)
        oldest = [each.oldest for each in large.values()]
        return cls(approvals.filter(~Q(batch__in=large) | Q(id__in=oldest)) if large else approvals, large)

    @property
    def hidden(self) -> int:
        """How many approvals have no entry of their own."""
        return sum(each.size - 1 for each in self.batches.values())
