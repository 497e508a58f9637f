"""The views that try a call, show how the policies are doing, and suggest new ones."""

import json
from datetime import timedelta
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.policies import catalogue, limits, store
from approvals.policies.composed_urls import urls_in
from approvals.policies.history.backtest import past_calls
from approvals.policies.history.suggestions import (
    LEAST_DECISIONS,
    LEAST_EVIDENCE,
    ApprovalEnding,
    PolicyHealth,
    measure_health,
    suggestions,
)
from approvals.policies.matching import explain
from approvals.policies.rules import ORIGINS, CallFacts, Then
from approvals.policies.sentences import sentence
from approvals.policies.views import review
from approvals.policies.views.review import for_admins
from people.accounts import find_user
from people.forms import repeatable
from people.roles import Actor
from runs import clock
from runs.ids import new_id
from sayso.exceptions import InvalidValue, NotFound, suggest
from sayso.problems import json_problem
from sayso.schemas import Schema
from sayso.tools import NOT_WRITES

_BLANKS = {"number": 0, "text": "", "true or false": False, "list": [], "object": {}}


class _JsonObjectField(forms.CharField):
    def __init__(self, label: str, rows: int, hint: str = "") -> None:
        widget = forms.Textarea({"rows": rows, "class": "mono", "spellcheck": "false", "autocapitalize": "none"})
        super().__init__(label=label, help_text=hint, required=False, widget=widget)

    def clean(self, value: Any) -> dict[str, Any]:
        try:
            found = json.loads(super().clean(value) or "{}")
        except (ValueError, RecursionError) as error:
            raise forms.ValidationError(f"This {json_problem(error)}.") from None
        if not isinstance(found, dict):
            raise forms.ValidationError('Write an object, such as {"name": "value"}.')
        return found


class TrialForm(forms.Form):
    tool = forms.ChoiceField(
        widget=forms.Select({"hx-get": "", "hx-target": "#args", "hx-select": "#args", "hx-swap": "outerHTML"})
    )
    agent = forms.ChoiceField(required=False)
    args = _JsonObjectField("Arguments", 6, "As JSON.")
    origins = _JsonObjectField(
        "Where the arguments came from",
        1,
        f'Such as {{"to": "request"}}. The origins are {", ".join(ORIGINS)}. One that you leave out comes from '
        "nowhere, unless the tool’s default fills it in.",
    )
    context = _JsonObjectField("The run’s context", 2, 'Such as {"customer": "c-17"}.')
    labels = _JsonObjectField("The run’s labels", 1)
    requester = forms.CharField(required=False, help_text="A username.")
    tainted = forms.BooleanField(
        label="The run has read untrusted text",
        required=False,
        help_text="Any URL in the arguments then counts as one that the agent made up.",
    )

    def clean_origins(self) -> dict[str, str]:
        origins: dict[str, str] = self.cleaned_data["origins"]
        for name, origin in origins.items():
            if "args" in self.cleaned_data and name not in (args := self.cleaned_data["args"]):
                raise forms.ValidationError(f"The arguments above have no {name[:60]!r}. {suggest(name, args)}")
            if origin not in ORIGINS:
                raise forms.ValidationError(f"{str(origin)[:60]!r} is not an origin. {suggest(str(origin), ORIGINS)}")
        return origins

    def clean_requester(self) -> Actor | None:
        try:
            return find_user(name).as_actor() if (name := self.cleaned_data["requester"]) else None
        except NotFound as error:
            raise forms.ValidationError(str(error)) from None


@repeatable
@for_admins("GET", "POST")
def trial(request: HttpRequest) -> HttpResponse:
    """Show which rule decides a call, and why the earlier ones do not. Nothing runs and nothing is reserved."""
    today, known = store.current(), catalogue.load()
    tools = {tool.name: tool for tool in sorted(known.tools, key=lambda tool: tool.effect in NOT_WRITES)}
    if not tools:
        return render(request, "policies/trial.html")
    tool = tools.get((request.POST or request.GET).get("tool", ""), next(iter(tools.values())))
    form = TrialForm(request.POST or None, initial={"tool": tool.name, "args": _blank_arguments(tool)})
    for key, names in (("tool", tools), ("agent", known.agents)):
        form.fields[key].choices = [(name, name) for name in names]  # type: ignore[attr-defined]
    context: dict[str, Any] = {"form": form, "today": today}
    if form.is_valid():
        try:
            found, passed = explain(today.rules, _call(form.cleaned_data, tool), lambda draw: limits.fits(draw, ""))
            context |= {"match": found, "sentence": sentence(found.rule), "passed": passed}
        except InvalidValue as error:
            form.add_error("args", f"{tool.name} would refuse these before any policy is asked: {error}")
    return render(request, "policies/trial.html", context, status=422 if form.errors else 200)


def _call(given: dict[str, Any], tool: catalogue.KnownTool) -> CallFacts:
    requester, args = given["requester"], Schema(tool.schema).validate(given["args"])
    origins = {name: "nowhere" if name in given["args"] else "default" for name in args} | given["origins"]
    is_tainted = given["tainted"] or "untrusted" in origins.values()
    is_tainted_read = is_tainted and tool.effect in NOT_WRITES
    return CallFacts(
        agent=given["agent"],
        tool=tool.name,
        effect=tool.effect,
        reversible=tool.reversible,
        schema=tool.schema,
        args=args,
        context=given["context"],
        labels=given["labels"],
        flags=("tainted",) if is_tainted else (),
        run_id=new_id(),
        origin_of=origins.__getitem__,
        requester=requester.name if requester else None,
        requester_groups=tuple(sorted(requester.groups)) if requester else (),
        composed_url=is_tainted_read and bool(urls_in(args, tool.schema)),
    )


def _blank_arguments(tool: catalogue.KnownTool) -> str:
    needed = [each for each in tool.arguments.values() if each.name in tool.schema.get("required", ())]
    blank = {each.name: each.choices[0] if each.choices else _BLANKS.get(each.kind) for each in needed}
    return json.dumps(Schema(tool.schema).with_defaults(blank), indent=2, ensure_ascii=False)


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
    today = store.current()
    found = suggestions(today.rules, catalogue.load().tools, lambda: past_calls(review.RECENT_CALLS))
    context = {
        "today": today,
        "rows": [(each, sentence(each.rule), review.encode_draft(each.rules, today)) for each in found],
        "least": LEAST_EVIDENCE,
        "recent": review.RECENT_CALLS,
    }
    return render(request, "policies/suggestions.html", context)
