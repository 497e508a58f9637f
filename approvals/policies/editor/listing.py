"""The list of policies in force, and moving or removing one."""

from contextlib import suppress

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.policies import catalogue, store
from approvals.policies.cautions import cautions
from approvals.policies.editor import review
from approvals.policies.editor.access import based_on, for_admins, rule_named
from approvals.policies.rules import ALLOW_READS, ASK_ANYONE, Rule
from approvals.policies.sentences import sentence
from people.refusals import Conflict
from sayso.options import NAME


@for_admins("GET")
def policies(request: HttpRequest) -> HttpResponse:
    today, known = store.current(), catalogue.load()
    context = {
        "today": today,
        "saved": next(iter(store.versions(today.version, 1)), None),
        "rows": [
            (rule, sentence(rule), cautions(rule, today.rules[:at], known)) for at, rule in enumerate(today.rules)
        ],
        "defaults": [sentence(ALLOW_READS), sentence(ASK_ANYONE)],
    }
    return render(request, "policies/list.html", context)


@for_admins("POST")
def move(request: HttpRequest) -> HttpResponse:
    seen = store.at(based_on(request))
    rule = rule_named(seen, request.POST.get("up") or request.POST.get("down", ""))
    rules = [other for other in seen.rules if other is not rule]
    rules.insert(max(seen.rules.index(rule) + (-1 if request.POST.get("up") else 1), 0), rule)
    swapped = [new for new, old in zip(rules, seen.rules, strict=True) if new is not old]
    if not (swapped and _may_overlap(*swapped)):
        with suppress(Conflict):
            return review.commit(request, rules)
    return review.show(request, rules, seen, "")


def _may_overlap(first: Rule, second: Rule) -> bool:
    """Two policies that name different tools can change places without changing any verdict."""
    named = first.tools + second.tools
    return not (first.tools and second.tools) or len(set(named)) < len(named) or not all(map(NAME.fullmatch, named))


@for_admins("GET")
def remove(request: HttpRequest) -> HttpResponse:
    today = store.current()
    rule = rule_named(today, request.GET.get("name", ""))
    return review.show(request, [other for other in today.rules if other is not rule], today, "")
