"""The review of a new list of policies before it is saved, and the guard and lookups that all policy views share."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals.policies import catalogue, store
from approvals.policies.cautions import all_cautions
from approvals.policies.changes import changes, identify, rebase, summary
from approvals.policies.history.backtest import backtest, count_calls, past_calls
from approvals.policies.options import OptionError, as_options, read_rules
from approvals.policies.rules import Rule
from approvals.policies.store import PolicySet
from people.roles import Role
from people.signin import actor_of
from runs.models import Event
from runs.views.base import EVENTS_AT_ONCE, is_put_off
from sayso.exceptions import Conflict, Invalid, NotFound

View = Callable[..., HttpResponse]


def for_admins(*methods: str, and_auditors: bool = False) -> Callable[[View], View]:
    """Decorate a view so that it takes only these HTTP methods, and only admins, or auditors too if it only reads."""
    role, doing = (Role.AUDITOR, "see policies") if and_auditors else (Role.ADMIN, "change or try policies")

    def guard(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, **parts: Any) -> HttpResponse:
            actor_of(request).require(role, doing)
            return require_http_methods(list(methods))(view)(request, **parts)

        return guarded

    return guard


def based_on(request: HttpRequest) -> int:
    """Return the version that the submitted form was drawn from."""
    text = request.POST.get("based_on", "")
    if not (text.isdecimal() and len(text) < 10):
        raise Invalid("This form does not say which version it changes. Reload the page and try again.")
    return int(text)


def rule_named(policies: PolicySet, name: str) -> Rule:
    for rule in policies.rules:
        if rule.name == name:
            return rule
    raise NotFound(f"There is no policy called {name[:100]!r}. It may have been renamed or removed.")


RECENT_CALLS = 10_000
"""A page reads no more than this unless asked to, so that it opens in seconds."""


def is_history_put_off(request: HttpRequest) -> bool:
    """Check whether a page should answer before it has read the past calls."""
    return is_put_off(request, Event.objects.all()[: EVENTS_AT_ONCE + 1].count())


def backtest_context(request: HttpRequest, rules: Sequence[Rule], today: store.PolicySet) -> dict[str, Any]:
    """Return the template context of a backtest of `rules`."""
    latest = None if request.POST.get("do") == "test_all" else RECENT_CALLS
    total = count_calls()
    result = backtest(rules, today.rules, past_calls(latest))
    return {"backtest": result, "all_calls": total if latest and total > latest else None}


def newer_versions_context(opened: store.PolicySet, today: store.PolicySet) -> dict[str, Any]:
    """Return the context for `policies/meanwhile.html`, which shows the versions that were saved after `opened`."""
    return {"authors": store.authors_since(opened, today), "their_changes": changes(opened.rules, today.rules)}


def encode_draft(rules: Sequence[Rule], today: store.PolicySet) -> str:
    """Encode the rules for a hidden field. One that is in force unchanged is only its key.

    The result is ASCII on one line, since a browser rewrites line breaks.
    """
    in_force = {rule.key: rule for rule in today.rules}
    items = [
        rule.key if in_force.get(rule.key) == rule else as_options(rule) | {"id": rule.public_id}
        for rule in identify(rules, today.rules)
    ]
    return json.dumps(items, default="{:f}".format)


def render_review(
    request: HttpRequest, rules: Sequence[Rule], opened: store.PolicySet, note: str, *, is_file: bool = False
) -> HttpResponse:
    """Review `rules`, which were made from `opened`. Whatever has been saved since then is kept, and pointed out."""
    today, rules = store.current(), identify(rules, opened.rules)
    is_stale = today.version != opened.version
    context: dict[str, Any] = {"note": note, "today": today, "next_version": today.version + 1, "is_file": is_file}
    if is_stale:
        merged = rebase(opened.rules, rules, today.rules, mine_wins=False)
        insisting = rebase(opened.rules, rules, today.rules, mine_wins=True).rules
        context |= newer_versions_context(opened, today) | {
            "clashes": merged.clashes,
            "insisting": encode_draft(insisting, today) if merged.clashes else "",
            "whole_file": encode_draft(rules, today) if is_file and rules != merged.rules else "",
        }
        rules = merged.rules
    context |= {
        "draft": encode_draft(rules, today),
        "changes": changes(today.rules, rules),
        "cautions": all_cautions(rules, catalogue.load()),
        **({"is_put_off": True} if is_history_put_off(request) else backtest_context(request, rules, today)),
    }
    return render(request, "policies/review.html", context, status=409 if is_stale and not is_file else 200)


def save_and_redirect(request: HttpRequest, rules: Sequence[Rule], note: str = "") -> HttpResponse:
    """Save the rules and redirect. Raise `Conflict` if someone else has saved since the page was drawn."""
    before = store.current()
    if before.version == based_on(request) and before.rules == identify(rules, before.rules):
        messages.info(request, "Nothing has changed, so no new version was saved.")
    else:
        saved = store.save(actor_of(request), rules, based_on=based_on(request), note=note)
        messages.success(request, f"Saved version {saved.version}. {summary(before.rules, saved.rules)}.")
    return redirect("policies")


@for_admins("POST")
def review(request: HttpRequest) -> HttpResponse:
    """Save a draft, or show its review again.

    The buttons that put the user's own version before a colleague's each carry another draft, as `instead`.
    """
    opened = store.get_version(based_on(request))
    rules = _read_draft(request.POST.get("instead") or request.POST.get("draft", ""), opened)
    note = " ".join(request.POST.get("note", "").split())[:200]
    if request.POST.get("do") == "save":
        with suppress(Conflict):
            return save_and_redirect(request, rules, note)
    return render_review(request, rules, opened, note)


def _read_draft(text: str, opened: store.PolicySet) -> tuple[Rule, ...]:
    in_force = {rule.key: rule for rule in opened.rules}
    try:
        items = json.loads(text)
        if isinstance(items, list):
            items = [in_force.get(item) if isinstance(item, str) else item for item in items]
        return read_rules(items, store.group_names())
    except (ValueError, RecursionError, OptionError) as error:
        raise Invalid(f"These policies cannot be saved. {error} Go back, reload and try again.") from None
