"""Adding or changing one rule, with its sentence and warnings kept up to date as it is typed."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.policies import catalogue, store
from approvals.policies.cautions import cautions, shadowed
from approvals.policies.changes import changes
from approvals.policies.conditions.facts import NAMES
from approvals.policies.editor import review
from approvals.policies.editor.access import based_on, for_admins, rule_named
from approvals.policies.editor.form import RuleForm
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
    today, known = store.current(), catalogue.load()
    posted = request.method == "POST"
    seen = store.at(based_on(request)) if posted else today
    editing = _editing(request, seen, today)
    form = RuleForm(request.POST if posted else None, editing, today.rules, known)
    context: dict[str, Any] = {"form": form, "editing": editing, "known": known}
    status = 422 if posted and not form.is_valid() else 200
    if form.is_valid() and request.POST.get("do", "save") == "save":
        try:
            return review.commit(request, form.placed())
        except Conflict:
            today = store.current()
    elif form.is_valid():
        context |= review.evidence(request, form.placed(), today)
    if seen.version != today.version:
        # The form comes back against the new version, so a second save is made in the knowledge of this one.
        context |= {"conflict": store.versions(today.version, 1)[0], "changes": changes(seen.rules, today.rules)}
        status = 409
    context |= _reading(form, editing, today, known)
    return render(request, "policies/edit.html", context | {"today": today}, status=status)


@repeatable
@for_admins("POST")
def check(request: HttpRequest) -> HttpResponse:
    today, known = store.current(), catalogue.load()
    editing = _editing(request, store.at(based_on(request)), today)
    data = request.POST.copy()
    data["name"] = data.get("name", "").strip() or "this policy"  # The rest is worth checking before it has a name.
    form = RuleForm(data, editing, today.rules, known)
    return render(request, "policies/edit.html#checked", _reading(form, editing, today, known) | {"live": True})


def _editing(request: HttpRequest, seen: store.PolicySet, today: store.PolicySet) -> Rule | None:
    """None for a new rule, which is also what one becomes if someone else has removed it."""
    name = request.POST.get("editing", "") if request.method == "POST" else request.GET.get("name", "")
    if not name:
        return None
    rule_named(seen, name)
    return next((rule for rule in today.rules if rule.name == name), None)


def _reading(
    form: RuleForm, editing: Rule | None, today: store.PolicySet, known: catalogue.Catalogue
) -> dict[str, Any]:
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
    return reading
