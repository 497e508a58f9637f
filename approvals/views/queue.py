"""The queue of what waits for a person, and deciding several approvals at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import Any, TypeVar

from django.core.paginator import Paginator
from django.db.models import Exists, Max, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from approvals.answering import deciding
from approvals.evidence.warnings import warnings_for
from approvals.models import Approval, Choice, Decision, Kind
from approvals.selectors.access import permitted_approvals, visible_approvals
from approvals.selectors.details import ApprovalDetail, approval_details
from approvals.selectors.listing import TABS, ApprovalFilter, count_listed, count_pending, listed
from approvals.terms import why_cannot_decide
from approvals.views import evidence
from people.roles import Actor, Role
from people.signin import actor_of
from runs import clock
from runs.ids import is_id
from runs.models import PublishedAgent, PublishedTool
from runs.selectors.listing import one_of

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

    @property
    def approval(self) -> Approval:
        return self.detail.approval

    @property
    def likeness(self) -> tuple[str, str, str]:
        return self.approval.kind, self.approval.tool, self.approval.run.agent

    @property
    def requester(self) -> str:
        return self.approval.run.requested_for

    @property
    def undoing(self) -> str:
        """Whether the action can be undone, in words. Empty unless it is an action that waits."""
        if self.approval.kind != Kind.ACTION or not self.approval.pending:
            return ""
        if self.detail.shown["effect"] == "read":
            return "Changes nothing"
        return "Can be undone" if self.detail.shown["reversible"] else "Cannot be undone"


@dataclass
class RowGroup:
    """Approvals of one kind, tool and agent. Each property is what they all have, or empty if they differ."""

    kind: str
    tool: str
    agent: str
    rows: list[QueueRow] = field(default_factory=list)

    @cached_property
    def requester(self) -> str | None:
        return self._shared(lambda row: row.requester)

    @cached_property
    def undoing(self) -> str | None:
        return self._shared(lambda row: row.undoing)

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
    groups: dict[tuple[str, str, str], RowGroup] = {}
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
    actor, asked = actor_of(request), request.GET.copy()
    # Only the script shows what is open beside the list, so the links that are made from the address leave it out.
    opened = asked.pop("open", [""])[-1].partition("/")[0]
    request.GET = asked  # type: ignore[assignment]
    usual = "mine" if actor.has(Role.APPROVER, Role.OPERATOR) else "waiting"
    tab = str(asked["show"]) if asked.get("show") in TABS else usual
    where = ApprovalFilter(agent=asked.get("agent", ""), tool=asked.get("tool", ""), q=asked.get("q", ""))
    counts = count_pending(actor)._asdict()
    count = None if tab not in counts else count_listed(actor, tab, where) if where.is_set else counts[tab]
    if "had" in asked and count is not None:
        return _poll_response(
            request, tab, where, count, {"counts": counts, "for_me": counts[usual], "has_own_tab": usual == "mine"}
        )
    approvals = where.narrow(listed(actor, tab))
    newest = Approval.objects.aggregate(newest=Max("id"))["newest"] or ""
    # Ids first: sorting the whole queue with each row's run joined on takes several times as long.
    paginator = Paginator(approvals.values_list("id", flat=True), PAGE_SIZE)
    if count is not None:
        paginator.count = count
    page = paginator.get_page(asked.get("page"))
    rows = _rows(actor, list(page))
    groups = grouped_in_order(rows) if tab == "closed" else grouped(rows)
    context = {
        "tab": tab,
        "tabs": [(name, title, counts.get(name)) for name, title in TABS.items() if name != "mine" or usual == "mine"],
        "page": page,
        "rows": rows,
        "groups": groups,
        "names_requesters": len(groups) == 1 or len({row.requester for row in rows}) > 1,
        "shown": ".".join(row.approval.id for row in rows),
        "opened": opened if is_id(opened) else None,
        "any_tickable": any(row.is_tickable for row in rows),
        "counts": counts,
        "for_me": counts[usual],
        "newest": newest,
        "any_ever": bool(rows) or visible_approvals(actor).exists(),
        "where": where,
        "agents": PublishedAgent.objects.order_by("name").values_list("name", flat=True),
        "tools": PublishedTool.objects.order_by("name").values_list("name", flat=True),
    }
    return render(request, "approvals/queue.html", context)


def _rows(actor: Actor, ids: list[str]) -> list[QueueRow]:
    approvals = visible_approvals(actor).in_bulk(ids)
    found = approval_details(approvals[each] for each in ids if each in approvals)
    warnings = warnings_for(found)
    labels = {id: list(dict.fromkeys(warning.label for warning in each)) for id, each in warnings.items()}
    return [QueueRow(each, labels[each.approval.id], _is_selectable(actor, each.approval)) for each in found]


def _is_selectable(actor: Actor, approval: Approval) -> bool:
    return approval.pending and approval.kind == Kind.ACTION and not why_cannot_decide(actor, approval)


def _poll_response(
    request: HttpRequest, tab: str, where: ApprovalFilter, count: int, context: dict[str, Any]
) -> HttpResponse:
    """Answer the queue's poll with what has come and gone.

    The list is not redrawn, so no row moves under the pointer.
    """
    had, newest = request.GET["had"], request.GET.get("newest", "")
    had_count = int(had[:9]) if isinstance(had, str) and had.isdecimal() else 0
    new = count_listed(actor_of(request), tab, where, newest if newest.isalnum() else "")
    if count and not had_count and "typing" not in request.GET:
        return HttpResponseClientRefresh()
    gone = had_count + new - count  # Below zero if an older one has come in, as by an escalation.
    settled = _departed_rows(actor_of(request), tab, request.GET.get("shown", "")) if gone > 0 else []
    by_others = gone - sum(each.is_own for each in settled)
    news = {"new": new - min(0, gone), "gone": max(0, by_others), "settled": settled}
    return render(request, "approvals/news.html", context | news)


def _departed_rows(actor: Actor, tab: str, shown: str) -> list[Any]:
    """Return the rows on the page that have left the tab, each with `is_own` if this person decided it."""
    ids = [each for each in shown.split(".")[:PAGE_SIZE] if is_id(each)]
    left = set(ids) - set(listed(actor, tab).filter(id__in=ids).values_list("id", flat=True))
    own = Exists(Decision.objects.filter(approval=OuterRef("id"), user_id=actor.user_id or 0))
    return list(permitted_approvals(actor).filter(id__in=left).select_related(None).only("state").annotate(is_own=own))


@require_POST
def bulk_decide(request: HttpRequest) -> HttpResponse:
    """Show exactly the ticked approvals for confirmation, and then decide them and show a result for each."""
    actor, posted = actor_of(request), request.POST
    ids = deciding.checked_ids(actor, posted.getlist("id"))
    decision = one_of("bulk decision", posted.get("decision", ""), [Choice.APPROVE, Choice.REJECT])
    found = {
        each.approval.id: each for each in approval_details(visible_approvals(actor).filter(id__in=filter(is_id, ids)))
    }
    if "confirmed" in posted:
        shown = {each: evidence.read_receipt(request, each) for each in found}
        texts, seen = {id: each.warnings for id, each in shown.items()}, {id: each.seen for id, each in shown.items()}
        results = deciding.decide_many(actor, ids, decision, posted.get("reason", ""), texts, seen)
        context = {"results": [(found.get(result.id), result) for result in results], "decision": decision}
        done = sum(result.refusal is None for result in results)
        return render(request, "approvals/bulk_results.html", {**context, "done": done})
    ticked = [found[each] for each in ids if each in found]
    warnings = warnings_for(ticked, actor)
    able = [
        each
        for each in ticked
        if each.approval.pending and (decision == Choice.REJECT or (each.terms and each.terms.bulk))
    ]
    rows = [
        (each, warnings[each.approval.id], evidence.sign_receipt(each.approval.id, warnings[each.approval.id]))
        for each in able
    ]
    left_out = [each for each in ticked if each not in able]
    return render(request, "approvals/bulk.html", {"rows": rows, "left_out": left_out, "decision": decision})
