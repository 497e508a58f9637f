"""The views that show how the policies are doing, and suggest new ones."""

from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.policies import catalogue, store
from approvals.policies.history.backtest import past_calls
from approvals.policies.history.suggestions import (
    LEAST_DECISIONS,
    LEAST_EVIDENCE,
    ApprovalEnding,
    PolicyHealth,
    measure_health,
    suggestions,
)
from approvals.policies.rules import Then
from approvals.policies.sentences import sentence
from approvals.policies.views import review
from approvals.policies.views.review import for_admins
from runs import clock

PERIODS = {"1": "24 hours", "7": "7 days", "30": "30 days", "90": "90 days"}


@for_admins("GET")
def health(request: HttpRequest) -> HttpResponse:
    """Show how people have answered each policy."""
    days = given if (given := request.GET.get("days", "")) in PERIODS else "30"
    rules = store.current().rules
    asking = [rule.name for rule in rules if rule.then is Then.ASK]
    overall, policies = measure_health(clock.now() - timedelta(days=int(days)), asking)
    in_force = {rule.name for rule in rules}
    context = {
        "days": days,
        "period": PERIODS[days],
        "periods": PERIODS.items(),
        "overall": overall,
        "shares": dict(_shares(overall)),
        "rows": [(each, _shares(each), each.policy in in_force) for each in policies],
        "least": LEAST_DECISIONS,
    }
    return render(request, "policies/health.html", context)


def _shares(health: PolicyHealth) -> list[tuple[str, str]]:
    return [(ending.value, _percent(health.share(ending))) for ending in ApprovalEnding]


def _percent(share: float | None) -> str:
    """Format a share, never as none or all by rounding: one rejection in a thousand is what the reader looks for."""
    if share is None:
        return "–"
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


@for_admins("GET")
def suggested(request: HttpRequest) -> HttpResponse:
    """Show suggested policies. None takes effect until an admin has reviewed and saved it."""
    if review.is_history_put_off(request):
        return render(request, "policies/suggestions.html", {"is_put_off": True})
    today = store.current()
    found = suggestions(today.rules, catalogue.load().tools, lambda: past_calls(review.RECENT_CALLS))
    context = {
        "today": today,
        "rows": [(each, sentence(each.rule), review.encode_draft(each.rules, today)) for each in found],
        "least": LEAST_EVIDENCE,
        "recent": review.RECENT_CALLS,
    }
    return render(request, "policies/suggestions.html", context)
