"""Trying a call: which rule decides it, and why the earlier ones do not. Nothing runs and nothing is reserved."""

import json
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.evidence.urls import urls_in
from approvals.policies import catalogue, limits, store
from approvals.policies.editor.access import for_admins
from approvals.policies.matching import explain
from approvals.policies.rules import Call
from approvals.policies.sentences import sentence
from people.accounts import find_user
from people.pages.forms import repeatable
from people.refusals import NotFound
from people.roles import Actor
from sayso.errors import InvalidValue
from sayso.problems import json_problem
from sayso.schemas import Schema

_BLANKS = {"number": 0, "text": "", "true or false": False, "list": [], "object": {}}


class _Object(forms.CharField):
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
    args = _Object("Arguments", 6, "As JSON.")
    context = _Object("The run’s context", 2, 'Such as {"customer": "c-17"}.')
    labels = _Object("The run’s labels", 1)
    requester = forms.CharField(required=False, help_text="A username.")
    tainted = forms.BooleanField(
        label="The run has read untrusted text",
        required=False,
        help_text="Any URL in the arguments then counts as one that the agent made up.",
    )

    def clean_requester(self) -> Actor | None:
        try:
            return find_user(name).as_actor() if (name := self.cleaned_data["requester"]) else None
        except NotFound as error:
            raise forms.ValidationError(str(error)) from None


@repeatable
@for_admins("GET", "POST")
def trial(request: HttpRequest) -> HttpResponse:
    today, known = store.current(), catalogue.load()
    tools = {tool.name: tool for tool in sorted(known.tools, key=lambda tool: tool.effect == "read")}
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


def _call(given: dict[str, Any], tool: catalogue.KnownTool) -> Call:
    requester, args = given["requester"], Schema(tool.schema).validate(given["args"])
    is_tainted_read = given["tainted"] and tool.effect == "read"
    return Call(
        agent=given["agent"],
        tool=tool.name,
        effect=tool.effect,
        reversible=tool.reversible,
        schema=tool.schema,
        args=args,
        context=given["context"],
        labels=given["labels"],
        flags=("tainted",) if given["tainted"] else (),
        requester=requester.name if requester else None,
        requester_groups=tuple(sorted(requester.groups)) if requester else (),
        composed_url=is_tainted_read and bool(urls_in(args, tool.schema)),
    )


def _blank_arguments(tool: catalogue.KnownTool) -> str:
    needed = [each for each in tool.arguments.values() if each.name in tool.schema.get("required", ())]
    blank = {each.name: each.choices[0] if each.choices else _BLANKS.get(each.kind) for each in needed}
    return json.dumps(Schema(tool.schema).with_defaults(blank), indent=2, ensure_ascii=False)
