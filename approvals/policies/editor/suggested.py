"""The page of suggestions. Nothing on it takes effect until an admin has reviewed and saved it."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.policies import catalogue, store
from approvals.policies.editor import review
from approvals.policies.editor.access import for_admins
from approvals.policies.history.calls import past_calls
from approvals.policies.history.suggestions import LEAST_EVIDENCE, suggestions
from approvals.policies.sentences import sentence


@for_admins("GET")
def suggested(request: HttpRequest) -> HttpResponse:
    today = store.current()
    found = suggestions(today.rules, catalogue.load().tools, lambda: past_calls(review.RECENT_CALLS))
    context = {
        "today": today,
        "rows": [(each, sentence(each.rule), review.draft(each.rules, today)) for each in found],
        "least": LEAST_EVIDENCE,
        "recent": review.RECENT_CALLS,
    }
    return render(request, "policies/suggestions.html", context)
