"""The look at a whole new list before it is saved: what changes, what to watch for, and the backtest."""

import json
from collections.abc import Sequence
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from approvals.policies import catalogue, store
from approvals.policies.cautions import all_cautions
from approvals.policies.changes import changes, summary
from approvals.policies.editor.access import based_on, for_admins
from approvals.policies.history.backtest import backtest
from approvals.policies.history.calls import count_calls, past_calls
from approvals.policies.options import as_options, read_rules
from approvals.policies.read import Mistake
from approvals.policies.rules import Rule
from people.refusals import Conflict, Invalid
from people.signin import actor_of

RECENT_CALLS = 10_000
"""A page reads no more than this unless asked to, so that it opens in seconds."""


def evidence(request: HttpRequest, rules: Sequence[Rule], today: store.PolicySet) -> dict[str, Any]:
    latest = None if request.POST.get("do") == "test_all" else RECENT_CALLS
    total = count_calls()
    result = backtest(rules, today.rules, past_calls(latest))
    return {"backtest": result, "all_calls": total if latest and total > latest else None}


def draft(rules: Sequence[Rule]) -> str:
    """The rules for a hidden field. As ASCII on one line, since a browser rewrites line breaks."""
    return json.dumps([as_options(rule) for rule in rules], default="{:f}".format)


def show(
    request: HttpRequest, rules: Sequence[Rule], today: store.PolicySet, note: str, conflict: str = ""
) -> HttpResponse:
    context = {
        "note": note,
        "draft": draft(rules),
        "today": today,
        "next_version": today.version + 1,
        "changes": changes(today.rules, rules),
        "cautions": all_cautions(rules, catalogue.load()),
        "conflict": conflict,
        **evidence(request, rules, today),
    }
    return render(request, "policies/review.html", context, status=409 if conflict else 200)


def commit(request: HttpRequest, rules: Sequence[Rule], note: str = "") -> HttpResponse:
    """Raises `Conflict` if someone else has saved since the page was drawn."""
    before = store.current()
    if before.version == based_on(request) and before.rules == tuple(rules):
        messages.info(request, "Nothing has changed, so no new version was saved.")
    else:
        saved = store.save(actor_of(request), rules, based_on=based_on(request), note=note)
        messages.success(request, f"Saved version {saved.version}. {summary(before.rules, saved.rules)}.")
    return redirect("policies")


@for_admins("POST")
def review(request: HttpRequest) -> HttpResponse:
    try:
        rules = read_rules(json.loads(request.POST.get("draft", "")), store.group_names())
    except (ValueError, RecursionError, Mistake) as error:
        raise Invalid(f"These policies cannot be saved. {error} Go back, reload and try again.") from None
    note, today = " ".join(request.POST.get("note", "").split())[:200], store.current()
    if request.POST.get("do") == "save":
        try:
            return commit(request, rules, note)
        except Conflict:
            today = store.current()
    conflict = ""
    if today.version != based_on(request):
        conflict = (
            f"Someone saved version {today.version} in the meantime, so nothing of yours was saved. "
            "The changes below are now against their version: check that they undo nothing that you want to keep."
        )
    return show(request, rules, today, note, conflict)
