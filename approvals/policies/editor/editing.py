"""Adding or changing one rule, with its sentence and warnings kept up to date as it is typed."""

from contextlib import suppress
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.policies import catalogue, store
from approvals.policies.cautions import cautions, shadowed
from approvals.policies.changes import RuleChange
from approvals.policies.conditions.facts import NAMES
from approvals.policies.editor import review
from approvals.policies.editor.access import based_on, for_admins, rule_named
from approvals.policies.editor.form import LAST, RuleForm
from approvals.policies.identity import identify
from approvals.policies.merging import merged_options, rebase
from approvals.policies.rules import Rule
from approvals.policies.sentences import sentence
from people.pages.forms import repeatable
from people.refusals import Conflict

_BUILT_IN = [
    f"{name}.{field}" if field else name
    for name, fields in NAMES.items()
    if fields is not None
    for field in fields or [""]
]


@for_admins("GET", "POST")
def edit(request: HttpRequest) -> HttpResponse:
    """The form is read against the version that it was opened with, so that only what its user changed is a change."""
    known, posted = catalogue.load(), request.method == "POST"
    opened = store.at(based_on(request)) if posted else store.current()
    form = RuleForm(request.POST if posted else None, _editing(request, opened), opened.rules, known)
    if not form.is_valid():
        return _page(request, form, opened, known, status=422 if posted else 200)
    if request.POST.get("do", "save") == "save":
        with suppress(Conflict):
            return review.commit(request, form.placed())
    if (today := store.current()).version != opened.version:
        return _carried_over(request, form, opened, today, known)
    return _page(request, form, opened, known, review.evidence(request, form.placed(), today))


@repeatable
@for_admins("POST")
def check(request: HttpRequest) -> HttpResponse:
    opened, known = store.at(based_on(request)), catalogue.load()
    data = request.POST.copy()
    data["name"] = data.get("name", "").strip() or "this policy"  # The rest is worth checking before it has a name.
    form = RuleForm(data, _editing(request, opened), opened.rules, known)
    return render(request, "policies/edit.html#checked", _reading(form, opened, known) | {"live": True})


def _carried_over(
    request: HttpRequest, form: RuleForm, opened: store.PolicySet, today: store.PolicySet, known: catalogue.Catalogue
) -> HttpResponse:
    """Save nothing, and show the form again with the user's changes on top of the version that is in force now."""
    placed = identify(form.placed(), opened.rules)
    mine = next(rule for rule in placed if rule.name == form.rule.name)
    rebased = rebase(opened.rules, placed, today.rules, mine_wins=True)
    context = review.meanwhile(opened, today) | {"clashes": rebased.clashes, "latest": today}
    theirs = next((rule for rule in today.rules if form.editing and rule.key == mine.key), None)
    if form.editing and not theirs and request.POST.get("do") != "add_again":
        return _page(request, form, opened, known, context | {"is_removed": True}, status=409)
    if form.editing and theirs:
        mine = merged_options(form.editing, mine, theirs)[0]
    position = form.cleaned_data["position"]
    if position or not theirs:
        later = {rule.key for rule in placed[[rule.key for rule in placed].index(mine.key) + 1 :]}
        position = next((f"before {rule.name}" for rule in today.rules if rule.key in later), LAST)
    carried = RuleForm.showing(mine, position, theirs, today.rules, known)
    if request.POST.get("do") == "add_again" and carried.is_valid():
        return review.show(request, carried.placed(), today, "")
    return _page(request, carried, today, known, context, status=409)


def _page(
    request: HttpRequest,
    form: RuleForm,
    opened: store.PolicySet,
    known: catalogue.Catalogue,
    more: dict[str, Any] | None = None,
    status: int = 200,
) -> HttpResponse:
    context = {"editing": form.editing, "known": known, "today": opened, **_reading(form, opened, known)}
    return render(request, "policies/edit.html", context | (more or {}), status=status)


def _editing(request: HttpRequest, opened: store.PolicySet) -> Rule | None:
    """None for a new rule."""
    name = request.POST.get("editing", "") if request.method == "POST" else request.GET.get("name", "")
    return rule_named(opened, name) if name else None


def _reading(form: RuleForm, today: store.PolicySet, known: catalogue.Catalogue) -> dict[str, Any]:
    editing = form.editing
    rule, rules = (form.rule, form.placed()) if form.is_valid() else (None if form.is_bound else editing, today.rules)
    typed = [*(form["tools"].value() or ()), *(form["more_tools"].value() or "").replace(",", " ").split()]
    tools = known.tools_for(tuple(typed[:200])) if typed else []
    reading: dict[str, Any] = {
        "form": form,
        "arguments": {a.reference: a for tool in tools for a in tool.arguments.values()}.values(),
        "built_in": _BUILT_IN,
    }
    if rule:
        at = list(rules).index(rule)
        reading["sentence"], reading["cautions"] = sentence(rule), cautions(rule, rules[:at], known)
        reading["cautions"] += [
            f"“{later.name}”: {caution}" for later in rules[at + 1 :] for caution in shadowed(later, [rule])
        ]
        if RuleChange(rule.name, editing, rule).restarts_limit:
            reading["cautions"].append("Its limit counts something else now, so its totals start from zero.")
    return reading
