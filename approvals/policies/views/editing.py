"""The views that list, edit, import, export and restore policies."""

from contextlib import suppress
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.policies import catalogue, files, store
from approvals.policies.cautions import cautions, shadowed
from approvals.policies.changes import RuleChange, changes, identify, merged_options, rebase, summary
from approvals.policies.conditions.values import NAMES
from approvals.policies.files import MAX_BYTES
from approvals.policies.rules import ALLOW_READS, ASK_ANYONE, Rule
from approvals.policies.sentences import sentence
from approvals.policies.views import review
from approvals.policies.views.form import LAST, RuleForm
from approvals.policies.views.review import based_on, for_admins, rule_named
from approvals.policies.views.trial import TrialForm
from people.forms import repeatable
from people.signin import actor_of
from sayso.exceptions import Conflict, Invalid
from sayso.options import NAME


@for_admins("GET", and_auditors=True)
def policies(request: HttpRequest) -> HttpResponse:
    """Show the policies in force."""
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
    """Move a policy up or down. If that could change a result, show the review first."""
    seen = store.get_version(based_on(request))
    rule = rule_named(seen, request.POST.get("up") or request.POST.get("down", ""))
    rules = [other for other in seen.rules if other is not rule]
    rules.insert(max(seen.rules.index(rule) + (-1 if request.POST.get("up") else 1), 0), rule)
    swapped = [new for new, old in zip(rules, seen.rules, strict=True) if new is not old]
    if not (swapped and _may_overlap(*swapped)):
        with suppress(Conflict):
            return review.save_and_redirect(request, rules)
    return review.render_review(request, rules, seen, "")


def _may_overlap(first: Rule, second: Rule) -> bool:
    """Check whether two policies could match the same call. If not, their order makes no difference."""
    named = first.tools + second.tools
    return not (first.tools and second.tools) or len(set(named)) < len(named) or not all(map(NAME.fullmatch, named))


@for_admins("GET")
def remove(request: HttpRequest) -> HttpResponse:
    today = store.current()
    rule = rule_named(today, request.GET.get("name", ""))
    return review.render_review(request, [other for other in today.rules if other is not rule], today, "")


_BUILT_IN = [
    f"{name}.{field}" if field else name
    for name, fields in NAMES.items()
    if fields is not None
    for field in fields or [""]
]


@for_admins("GET", "POST")
def edit(request: HttpRequest) -> HttpResponse:
    """Add or change one rule.

    The form is read against the version that it was opened with, so that only what its user changed is a change.
    """
    known, posted = catalogue.load(), request.method == "POST"
    opened = store.get_version(based_on(request)) if posted else store.current()
    form = RuleForm(request.POST if posted else None, _edited_rule(request, opened), opened.rules, known)
    if posted and _only_redraws(request):
        return _redrawn_page(request, form, opened, known)
    if not form.is_valid():
        form.condition.is_strict = True
        return _page(request, form, opened, known, status=422 if posted else 200)
    if request.POST.get("do", "save") == "save":
        with suppress(Conflict):
            return review.save_and_redirect(request, form.placed())
    if (today := store.current()).version != opened.version:
        return _render_merged_form(request, form, opened, today, known)
    return _page(request, form, opened, known, review.backtest_context(request, form.placed(), today))


def _only_redraws(request: HttpRequest) -> bool:
    """Check whether the button that was pressed changes the form, such as by adding a row, and asks for no saving."""
    is_for_rule = request.POST.get("do", "save") in ("save", "test", "test_all", "add_again")
    return not is_for_rule or any(button in request.POST for button in _REDRAWING)


_REDRAWING = ("remove_row", "place", "use_past", "add", "remove")


def _redrawn_page(
    request: HttpRequest, form: RuleForm, opened: store.PolicySet, known: catalogue.Catalogue
) -> HttpResponse:
    """Show the form again as it was typed. What it still lacks is no mistake yet."""
    if place := request.POST.get("place"):
        data = request.POST.copy()
        data["position"] = place
        form = RuleForm(data, form.editing, opened.rules, known)
    form.errors.clear()
    return _page(request, form, opened, known)


@repeatable
@for_admins("POST")
def check(request: HttpRequest) -> HttpResponse:
    """Render what follows from a rule as it is typed: its sentence, warnings and choices, and the call being tried."""
    opened, known = store.get_version(based_on(request)), catalogue.load()
    form = RuleForm(request.POST, _edited_rule(request, opened), opened.rules, known)
    part = "tried" if request.headers.get("HX-Target") == "trial" else "checked"
    return render(request, f"policies/edit.html#{part}", _rule_context(request, form, opened, known))


def _render_merged_form(
    request: HttpRequest, form: RuleForm, opened: store.PolicySet, today: store.PolicySet, known: catalogue.Catalogue
) -> HttpResponse:
    """Save nothing, and show the form again with the user's changes on top of the version that is in force now."""
    placed = identify(form.placed(), opened.rules)
    mine = next(rule for rule in placed if rule.name == form.rule.name)
    rebased = rebase(opened.rules, placed, today.rules, mine_wins=True)
    context = review.newer_versions_context(opened, today) | {"clashes": rebased.clashes, "latest": today}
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
        return review.render_review(request, carried.placed(), today, "")
    return _page(request, carried, today, known, context, status=409)


def _page(
    request: HttpRequest,
    form: RuleForm,
    opened: store.PolicySet,
    known: catalogue.Catalogue,
    more: dict[str, Any] | None = None,
    status: int = 200,
) -> HttpResponse:
    context = {"editing": form.editing, "today": opened, **_rule_context(request, form, opened, known)}
    return render(request, "policies/edit.html", context | (more or {}), status=status)


def _edited_rule(request: HttpRequest, opened: store.PolicySet) -> Rule | None:
    """Return the rule that is being edited, or None for a new one."""
    name = request.POST.get("editing", "") if request.method == "POST" else request.GET.get("name", "")
    return rule_named(opened, name) if name else None


def _rule_context(
    request: HttpRequest, form: RuleForm, today: store.PolicySet, known: catalogue.Catalogue
) -> dict[str, Any]:
    """Return the template context for the form's rule: its sentence, its warnings and the call being tried."""
    editing, draft = form.editing, form.as_draft()
    is_sound = draft.is_valid()
    rule, rules = (draft.rule, draft.placed()) if is_sound else (None if form.is_bound else editing, today.rules)
    reading: dict[str, Any] = {
        "form": form,
        "draft": draft,
        "known": known,
        "arguments": {a.reference: a for tool in form.chosen_tools for a in tool.arguments.values()}.values(),
        "built_in": _BUILT_IN,
    }
    if rule:
        at = list(rules).index(rule)
        reading["sentence"], reading["cautions"] = sentence(rule), cautions(rule, rules[:at], known)
        reading["cautions"] += [
            f"“{later.name}”: {caution}" for later in rules[at + 1 :] for caution in shadowed(later, [rule])
        ]
        reading["hidden_by"] = next((other for other in rules[:at] if any(shadowed(rule, [other]))), None)
        if RuleChange(rule.name, editing, rule).restarts_limit:
            reading["cautions"].append("Its limit counts something else now, so its totals start from zero.")
    if known.tools and (request.POST.get("do") == "try" or "drawn_for" in request.POST):
        reading["trial"] = TrialForm(request.POST, actor_of(request), known, rules, rule)
        reading["is_unfinished"] = not is_sound
    return reading


@repeatable
@for_admins("GET", "POST")
def import_file(request: HttpRequest) -> HttpResponse:
    """Read an uploaded or pasted file, and show its review."""
    if request.method == "GET":
        return render(request, "policies/import.html")
    upload, pasted = request.FILES.get("file"), request.POST.get("text", "")
    try:
        if bool(upload) == bool(pasted.strip()):
            raise Invalid("Choose a file or paste its text" + (", not both." if upload else "."))
        data, source = (upload.read(MAX_BYTES + 1), str(upload.name)) if upload else (pasted, "The text")
        planned = store.plan_import(files.parse_file(data, source, store.group_names()))
    except Invalid as error:
        return render(request, "policies/import.html", {"error": str(error), "pasted": pasted}, status=422)
    return review.render_review(
        request, planned.rules, planned.opened, f"Imported {source}" if upload else "Imported", is_file=True
    )


@for_admins("GET", and_auditors=True)
def export(request: HttpRequest, number: int | None = None) -> HttpResponse:
    """Download a version. An earlier one carries today's stamp too, so that importing it goes back to it."""
    today = store.current()
    chosen = today if number is None else store.get_version(number)
    headers = {"Content-Disposition": f'attachment; filename="policies-v{chosen.version}.yaml"'}
    return HttpResponse(
        files.export(chosen.rules, today.stamp), content_type="application/yaml; charset=utf-8", headers=headers
    )


_PER_PAGE = 20


@for_admins("GET", and_auditors=True)
def versions(request: HttpRequest) -> HttpResponse:
    """List the versions, with who changed what."""
    today = store.current()
    page = Paginator(range(today.version, 0, -1), _PER_PAGE).get_page(request.GET.get("page"))
    saves = store.versions(page[0], _PER_PAGE) if today.version else []
    rows = [
        (saved, summary(store.get_version(saved.number - 1).rules, store.get_version(saved.number).rules))
        for saved in saves
    ]
    return render(request, "policies/versions.html", {"today": today, "rows": rows, "page": page})


@for_admins("GET", and_auditors=True)
def version(request: HttpRequest, number: int) -> HttpResponse:
    shown = store.get_version(number)
    context = {
        "today": store.current(),
        "shown": shown,
        "saved": next(iter(store.versions(number, 1)), None),
        "changes": changes(store.get_version(max(number - 1, 0)).rules, shown.rules),
        "rows": [(rule, sentence(rule)) for rule in shown.rules],
        "defaults": [sentence(ALLOW_READS), sentence(ASK_ANYONE)],
    }
    return render(request, "policies/version.html", context)


@for_admins("GET")
def restore(request: HttpRequest, number: int) -> HttpResponse:
    """Show the review for going back to a version."""
    return review.render_review(request, store.get_version(number).rules, store.current(), f"Restored version {number}")
