"""The page that says whether the gate is healthy."""

from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.policies import store
from approvals.policies.editor.access import for_admins
from approvals.policies.history.health import LEAST_EVIDENCE, Ending, Health, measure
from approvals.policies.rules import Then
from runs import clock

PERIODS = {"1": "24 hours", "7": "7 days", "30": "30 days", "90": "90 days"}


@for_admins("GET")
def health(request: HttpRequest) -> HttpResponse:
    days = given if (given := request.GET.get("days", "")) in PERIODS else "30"
    rules = store.current().rules
    asking = [rule.name for rule in rules if rule.then is Then.ASK]
    overall, policies = measure(clock.now() - timedelta(days=int(days)), asking)
    in_force = {rule.name for rule in rules}
    context = {
        "days": days,
        "period": PERIODS[days],
        "periods": PERIODS.items(),
        "overall": overall,
        "shares": dict(_shares(overall)),
        "rows": [(each, _shares(each), each.policy in in_force) for each in policies],
        "least": LEAST_EVIDENCE,
    }
    return render(request, "policies/health.html", context)


def _shares(health: Health) -> list[tuple[str, str]]:
    return [(ending.value, _percent(health.share(ending))) for ending in Ending]


def _percent(share: float | None) -> str:
    """Never rounds to none or all, since one rejection in a thousand is what the reader is looking for."""
    if share is None:
        return "–"
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
