"""The queue of what waits for a person."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import Any, TypeVar

from django.core.paginator import Page, Paginator
from django.db.models import Count, Exists, OuterRef, QuerySet, Window
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRefresh

from approvals.evidence.warnings import warnings_for
from approvals.grants.selectors import visible_grants
from approvals.models import Approval, Choice, Decision, Grant, Kind
from approvals.selectors import batches
from approvals.selectors.access import permitted_approvals, visible_approvals
from approvals.selectors.batches import BatchSummary
from approvals.selectors.details import ApprovalDetail, approval_details
from approvals.selectors.listing import TABS, ApprovalFilter, counts_for, is_batch_id, listed
from approvals.terms import why_cannot_decide
from people.narrowing import viewer_of
from people.roles import Actor, Role
from people.signin import actor_of
from runs import clock
from runs.ids import is_id
from runs.selectors.published import visible_agents, visible_tools

# Rows are grouped by what is alike. What a whole group shares is said once, in its heading.

_T = TypeVar("_T")
_SAME_DEADLINE = 0.05
"""Deadlines count as one if they lie this close together, as a share of the time that is left."""


@dataclass(frozen=True)
class QueueRow:
    """One approval in the queue."""

    detail: ApprovalDetail
    warnings: list[str]
    """Their labels."""
    is_tickable: bool
    batch: BatchSummary | None = None
    """Set if the row stands for a whole batch."""

    @property
    def approval(self) -> Approval:
        return self.detail.approval

    @property
    def likeness(self) -> tuple[str, str, str, str]:
        return self.approval.kind, self.approval.tool, self.approval.run.agent, self.batch.id if self.batch else ""


@dataclass
class RowGroup:
    """Approvals of one kind, tool and agent. Each property is what they all have, or empty if they differ."""

    kind: str
    tool: str
    agent: str
    batch: str
    rows: list[QueueRow] = field(default_factory=list)

    @cached_property
    def requester(self) -> str | None:
        return self._shared(lambda row: row.detail.approval.run.requested_for)

    @cached_property
    def undoing(self) -> str | None:
        return self._shared(lambda row: row.detail.undoing)

    @cached_property
    def warnings(self) -> list[str]:
        first, *others = self.rows
        return [
            label
            for label in first.warnings
            if others and first.approval.pending and all(label in row.warnings for row in others)
        ]

    @cached_property
    def expires_at(self) -> datetime | None:
        """The first deadline, if the others follow it closely."""
        deadlines = [row.approval.expires_at for row in self.rows if row.approval.expires_at and row.approval.pending]
        if len(deadlines) < 2:
            return None
        first, last = min(deadlines), max(deadlines)
        return first if last - first <= abs(first - clock.now()) * _SAME_DEADLINE else None

    @property
    def ticks(self) -> int:
        return sum(row.is_tickable for row in self.rows)

    def _shared(self, trait: Callable[[QueueRow], _T]) -> _T | None:
        first, *others = map(trait, self.rows)
        return first if all(each == first for each in others) else None


def grouped(rows: Iterable[QueueRow]) -> list[RowGroup]:
    """Group rows by kind, tool and agent.

    Rows keep their order within a group, and each group stands where its first row did.
    """
    groups: dict[tuple[str, ...], RowGroup] = {}
    for row in rows:
        groups.setdefault(row.likeness, RowGroup(*row.likeness)).rows.append(row)
    return list(groups.values())


def grouped_in_order(rows: Iterable[QueueRow]) -> list[RowGroup]:
    """Group only neighbouring rows, so that a history keeps its order."""
    return [group for _, alike in groupby(rows, lambda row: row.likeness) for group in grouped(alike)]


# The views.

PAGE_SIZE = 25


@require_safe
def queue(request: HttpRequest) -> HttpResponse:
    """Show what waits for a person, the most urgent first, or answer the poll for what has changed since."""
    actor, asked = viewer_of(request), request.GET.copy()
    # Only the script shows what is open beside the list, so the links that are made from the address leave it out.
    opened = asked.pop("open", [""])[-1].partition("/")[0]
    request.GET = asked  # type: ignore[assignment]
    usual = _usual_tab(actor)
    tab = str(asked["show"]) if asked.get("show") in TABS else usual
    where = ApprovalFilter(**{name: asked.get(name, "") for name in ApprovalFilter.model_fields})
    counts = counts_for(request, actor)._asdict()
    newest = counts.pop("newest")
    # The page's title counts those of every team, so that narrowing hides none from a glance at the browser's tab.
    for_me = getattr(counts_for(request, actor_of(request)), usual)
    approvals = where.narrow(listed(actor, tab))
    if "had" in asked and tab in counts:
        count = approvals.count() if where.is_set else counts[tab]
        return _poll_response(
            request, tab, approvals, count, {"counts": counts, "for_me": for_me, "has_own_tab": usual == "mine"}
        )
    # A batch is one entry, except in the history and where someone is looking for one of its approvals.
    folds = counts.get(tab) and not (where.q.strip() or where.batch)
    entries = batches.Entries.folded(approvals) if folds else batches.Entries(approvals)
    known = counts[tab] - entries.hidden if tab in counts and not where.is_set else None
    page = _page_of_ids(entries.approvals, known, asked.get("page", ""))
    rows = _rows(actor, list(page), entries.batches)
    groups = grouped_in_order(rows) if tab == "closed" else grouped(rows)
    context = {
        "tab": tab,
        "tabs": [(name, title, counts.get(name)) for name, title in TABS.items() if name != "mine" or usual == "mine"],
        "page": page,
        "had": page.paginator.count + entries.hidden,
        "rows": rows,
        "groups": groups,
        "names_requesters": len(groups) == 1 or len({row.detail.approval.run.requested_for for row in rows}) > 1,
        "shown": ".".join(row.batch.id if row.batch else row.approval.id for row in rows),
        "opened": opened if is_id(opened) else None,
        "any_tickable": any(row.is_tickable for row in rows),
        "counts": counts,
        "for_me": for_me,
        "newest": newest,
        "any_grants": Grant.objects.exists() and visible_grants(actor_of(request)).exists(),
        "any_ever": bool(rows) or visible_approvals(actor_of(request)).exists(),
        "where": where,
        "agents": visible_agents(actor).values_list("name", flat=True),
        "tools": visible_tools(actor).values_list("name", flat=True),
    }
    return render(request, "approvals/queue.html", context)


@require_safe
def count_waiting(request: HttpRequest) -> HttpResponse:
    """Return the number for the installed app's icon, which is that of the tab on which the queue opens."""
    actor = actor_of(request)
    return JsonResponse({"waiting": listed(actor, _usual_tab(actor)).count()})


def _usual_tab(actor: Actor) -> str:
    return "mine" if actor.has(Role.APPROVER, Role.OPERATOR) else "waiting"


def _page_of_ids(approvals: QuerySet[Approval], count: int | None, number: str) -> "Page[str]":
    """Return a page of their ids. Sorting the whole queue with each row's run joined on takes much longer."""
    paginator = Paginator(approvals.values_list("id", flat=True), PAGE_SIZE)
    if count is None:  # Counting what a filter lets through costs as much as finding the page, so one query does both.
        wanted = max(1, int(number[:9])) if number.isdecimal() else 1
        start = (wanted - 1) * PAGE_SIZE
        if found := list(approvals.values_list("id", Window(Count("*")))[start : start + PAGE_SIZE]):
            paginator.count = found[0][1]
            return Page([id for id, _ in found], wanted, paginator)
        count = None if start else 0
    if count is not None:
        paginator.count = count
    return paginator.get_page(number)


def _rows(actor: Actor, ids: list[str], large: dict[str, BatchSummary]) -> list[QueueRow]:
    """Return the rows for these ids, which they may see. One stands for its batch if that is among the `large`."""
    approvals = (
        Approval.objects.filter(run__erased_at=None).select_related("run__requester").defer("words").in_bulk(ids)
    )
    found = approval_details(approvals[each] for each in ids if each in approvals)
    warnings = warnings_for(found)
    labels = {id: list(dict.fromkeys(warning.label for warning in each)) for id, each in warnings.items()}
    return [
        QueueRow(each, labels[each.approval.id], False, large[each.approval.batch])
        if each.approval.batch in large
        else QueueRow(each, labels[each.approval.id], _is_selectable(actor, each.approval))
        for each in found
    ]


def _is_selectable(actor: Actor, approval: Approval) -> bool:
    return approval.pending and approval.kind == Kind.ACTION and not why_cannot_decide(actor, approval)


def _poll_response(
    request: HttpRequest, tab: str, approvals: QuerySet[Approval], count: int, context: dict[str, Any]
) -> HttpResponse:
    """Answer the queue's poll with what has come and gone.

    The list is not redrawn, so no row moves under the pointer.
    """
    had, newest = request.GET["had"], request.GET.get("newest", "")
    had_count = int(had[:9]) if isinstance(had, str) and had.isdecimal() else 0
    new = approvals.filter(id__gt=newest if newest.isalnum() else "").count()
    if count and not had_count and "typing" not in request.GET:
        return HttpResponseClientRefresh()
    gone = had_count + new - count  # Below zero if an older one has come in, as by an escalation.
    settled = _departed_rows(actor_of(request), tab, request.GET.get("shown", "")) if gone > 0 else []
    by_others = gone - sum(each.is_own for each in settled)
    news: dict[str, Any] = {"new": new - min(0, gone), "gone": max(0, by_others), "settled": settled}
    news["emptied"] = _emptied_batches(actor_of(request), tab, request.GET.get("shown", "")) if gone > 0 else []
    return render(request, "approvals/news.html", context | news)


def _departed_rows(actor: Actor, tab: str, shown: str) -> list[Any]:
    """Return the rows on the page that have left the tab, each with `is_own` if this person decided it."""
    ids = [each for each in shown.split(".")[:PAGE_SIZE] if is_id(each)]
    left = set(ids) - set(listed(actor, tab).filter(id__in=ids).values_list("id", flat=True))
    own = Exists(Decision.objects.filter(approval=OuterRef("id"), user_id=actor.user_id or 0))
    sent_back = Exists(Decision.objects.filter(approval=OuterRef("id"), choice=Choice.REVISE))
    rows = permitted_approvals(actor).filter(id__in=left).select_related(None).only("state")
    return list(rows.annotate(is_own=own, is_sent_back=sent_back))


def _emptied_batches(actor: Actor, tab: str, shown: str) -> set[str]:
    """Return the ids of the batches on the page that have nothing left in the tab."""
    ids = set(filter(is_batch_id, shown.split(".")[:PAGE_SIZE]))
    left = listed(actor, tab).filter(batch__in=ids, batch__gt="").order_by().values_list("batch", flat=True)
    return ids - set(left.distinct())
