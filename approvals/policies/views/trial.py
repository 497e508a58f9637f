"""Tries a call against the policies in force or against a draft. Nothing runs and nothing is reserved.

The call is typed into the tool's own form, or taken from a past run. Its secrets then stay on the server: a field that
is left as it was shown keeps its real value.
"""

import copy
import json
import re
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, cast

from django import forms
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from approvals.edit_form import EditForm
from approvals.policies import catalogue, limits, store
from approvals.policies.catalogue import Catalogue, KnownTool
from approvals.policies.composed_urls import urls_in
from approvals.policies.conditions.library import InvalidCondition
from approvals.policies.conditions.syntax import ORDERINGS, Node, tree
from approvals.policies.history.backtest import PastCall, calls_in
from approvals.policies.matching import covers, explain, is_for_tool
from approvals.policies.rules import ORIGINS, CallFacts, Match, Rule
from approvals.policies.sentences import ORIGIN_WORDS, sentence
from approvals.policies.views.review import for_admins
from people.accounts import find_user
from people.forms import repeatable
from people.roles import Actor
from people.signin import actor_of
from runs import ids
from runs.journal import events
from runs.models import Run
from runs.redaction.masking import Mask, mask_of
from runs.selectors.access import visible_runs
from sayso import codec
from sayso.exceptions import Invalid, InvalidValue, NotFound, suggest
from sayso.numbers import read_number
from sayso.problems import json_problem
from sayso.schemas import Schema
from sayso.text import label
from sayso.tools import NOT_WRITES

PAST_RUNS = 50
PAST_CALLS = 20
"""So many of the latest calls are offered, from so many of the latest runs. An older run is found by its id."""


class _JsonObjectField(forms.CharField):
    def __init__(self, label: str, rows: int, hint: str = "") -> None:
        widget = forms.Textarea({"rows": rows, "class": "mono", "spellcheck": "false", "autocapitalize": "none"})
        super().__init__(label=label, help_text=hint, required=False, widget=widget)

    def clean(self, value: Any) -> dict[str, Any]:
        try:
            found = codec.loads(super().clean(value) or "{}")
        except (ValueError, RecursionError) as error:
            raise forms.ValidationError(f"This {json_problem(error)}.") from None
        if not isinstance(found, dict):
            raise forms.ValidationError('Write an object, such as {"name": "value"}.')
        return found


@dataclass(frozen=True)
class Verdict:
    match: Match
    sentence: str
    passed: list[tuple[Rule, str]]
    """Each earlier rule, with why it did not decide."""


class TrialForm(forms.Form):
    """Describes one call. Its fields' names differ from those of `RuleForm`, so that one page can send both."""

    tool = forms.ChoiceField(label="Tool to try")
    agent = forms.ChoiceField(required=False)
    requester = forms.CharField(required=False, help_text="A username. Their groups count as they are now.")
    tainted = forms.BooleanField(
        label="The run has read untrusted text",
        required=False,
        help_text="Any URL in the arguments then counts as one that the agent made up.",
    )
    past_run = forms.CharField(label="An older run’s id or address", required=False)

    def __init__(
        self, posted: QueryDict, actor: Actor, known: Catalogue, rules: Sequence[Rule], draft: Rule | None = None
    ) -> None:
        self._actor, self._rules, self._draft = actor, rules, draft
        ranked = sorted(known.tools, key=lambda tool: (not self._is_wanted(tool.name), tool.effect in NOT_WRITES))
        tools = {tool.name: tool for tool in ranked}
        self.source = str(posted.get("use_past", posted.get("past", "")))
        self.past, self.mask = self._find_past(tools)
        self._is_fresh = "use_past" in posted or "tool" not in posted
        chosen = self.past.call.tool if self.past and self._is_fresh else str(posted.get("tool"))
        self.chosen = tools.get(chosen, ranked[0])
        if self.past and self.past.call.tool != self.chosen.name:
            self.past, self.mask, self.source = None, Mask(), ""
        data = posted.copy()
        super().__init__(data)
        agents = sorted(known.agents, key=lambda agent: bool(draft and not covers(draft.agents, agent)))
        agents += [self.past.call.agent] if self.past and self.past.call.agent not in agents else []
        for key, names in (("tool", tools), ("agent", agents)):
            self.fields[key].choices = [(name, name) for name in names]  # type: ignore[attr-defined]
        self._facts = _facts_read_by([rule for rule in rules if is_for_tool(rule, self.chosen.name)])
        self._add_arguments(posted)
        for name, value in self._starting_values().items():
            if self._is_fresh or (name not in data and name != "tainted"):
                data[name] = value
        is_redrawn = posted.get("drawn_for", self.chosen.name) != self.chosen.name or posted.get("do", "try") != "try"
        is_blank = not self.past if self._is_fresh else is_redrawn
        self.is_asked = not is_blank and not (self.arguments and self.arguments.is_reshaping)
        """Whether it was sent to be answered, and not merely to be drawn with other fields."""
        self.verdict = self._decide() if self.is_asked else None
        if not self.is_asked:
            self.errors.clear()
            for node in self.arguments.root.walk() if self.arguments else ():
                node.error = ""

    def _is_wanted(self, tool: str) -> bool:
        return not self._draft or is_for_tool(self._draft, tool)

    def _find_past(self, tools: dict[str, KnownTool]) -> tuple[PastCall | None, Mask]:
        run_id, _, number = self.source.partition("-")
        runs = visible_runs(self._actor).filter(id=run_id if ids.is_id(run_id) else "")
        for at, past in enumerate(calls_in(runs) if self.source else ()):
            if str(at) == number and past.call.tool in tools:
                return past, mask_of(runs.get())
        return None, Mask()

    @cached_property
    def _past_runs(self) -> dict[str, int]:
        """The runs whose calls there are to choose from, each with its number of events."""
        runs = visible_runs(self._actor).filter(tool_calls__gt=0)
        if typed := self._typed_run:
            runs = runs.filter(id__in=re.findall(ids.PATTERN, typed[:500]))
        return dict(runs.order_by("-id").values_list("id", "head_seq")[:PAST_RUNS])

    @property
    def _typed_run(self) -> str:
        return str(self.data.get("past_run", "")).strip()

    @property
    def past_events(self) -> int:
        """How many events `past_calls` reads."""
        return sum(self._past_runs.values())

    @cached_property
    def past_calls(self) -> list[tuple[str, PastCall]]:
        """The calls to choose from, newest first, each with its value in the form."""
        found, counts = deque[tuple[str, PastCall]](maxlen=PAST_CALLS * (10 if self._typed_run else 1)), Counter[str]()
        for past in calls_in(Run.objects.filter(id__in=self._past_runs, erased_at=None)):
            if self._is_wanted(past.call.tool):
                found.appendleft((f"{past.call.run_id}-{counts[past.call.run_id]}", past))
            counts[past.call.run_id] += 1
        return list(found)

    def _add_arguments(self, posted: QueryDict) -> None:
        """Add a field for each argument and its origin, or boxes of JSON for a tool that does not describe them."""
        schema, self.arguments = Schema(self.chosen.schema), None
        self._origins: dict[str, str] = {}
        start = self.past.call.args if self.past else schema.with_defaults({})
        if not self.past and (not self.chosen.arguments or ("args" in posted and "drawn_for" not in posted)):
            self.fields["args"] = _JsonObjectField("Arguments", 4, "As JSON, since the tool does not describe them.")
            hint = f'Such as {{"to": "request"}}. The origins are {", ".join(ORIGINS)}.'
            self.fields["origins"] = _JsonObjectField("Where the arguments came from", 1, hint)
        else:
            secret = sorted(self.mask.names)
            shown = cast(events.Opened, {"schema": schema.document, "terms": {"editable": None}, "secret": secret})
            self.arguments = EditForm(shown, start, self.mask, None if self._is_fresh else posted)
            choices = [("", "Not stated"), *((key, each[0].upper() + each[1:]) for key, each in ORIGIN_WORDS.items())]
            for at, name in enumerate({**self.chosen.arguments, **start}):
                self._origins[key := f"origin-{name if name in self.chosen.arguments else at}"] = name
                words = f"“{label(self.mask.value(name))}” came from"
                self.fields[key] = forms.ChoiceField(label=words, required=False, choices=choices)
        for path in self._facts:
            what = "label" if path[1] == "labels" else "context"
            self.fields[".".join(path)] = forms.CharField(
                label=f"The run’s {what}: {' › '.join(path[2:])}", required=False
            )

    @property
    def origin_fields(self) -> list[forms.BoundField]:
        return [self[key] for key in self._origins]

    @property
    def reads_origins(self) -> bool:
        return any("origin" in (rule.when or "") for rule in self._rules if is_for_tool(rule, self.chosen.name))

    @property
    def fact_fields(self) -> list[forms.BoundField]:
        return [self[".".join(path)] for path in self._facts]

    def _starting_values(self) -> dict[str, str]:
        start = {"tool": self.chosen.name, "tainted": "", "requester": ""}
        start |= dict.fromkeys([*self._origins, *map(".".join, self._facts)], "")
        if not self.past:
            return start
        call = self.past.call
        start |= {"agent": call.agent, "requester": call.requester or "", "tainted": "on" * ("tainted" in call.flags)}
        start |= {key: call.origin_of(name) for key, name in self._origins.items() if name in call.args}
        shown = {"context": self.mask.value(call.context), "labels": self.mask.value(call.labels)}
        for path in self._facts:
            value: Any = shown
            for name in path[1:]:
                value = value.get(name) if isinstance(value, dict) else None
            start[".".join(path)] = "" if value is None else value if isinstance(value, str) else json.dumps(value)
        return start

    def clean_origins(self) -> dict[str, str]:
        origins: dict[str, str] = self.cleaned_data["origins"]
        for name, origin in origins.items():
            if "args" in self.cleaned_data and name not in (args := self.cleaned_data["args"]):
                raise forms.ValidationError(f"The arguments above have no {name[:60]!r}. {suggest(name, args)}")
            if origin not in ORIGINS:
                raise forms.ValidationError(f"{str(origin)[:60]!r} is not an origin. {suggest(str(origin), ORIGINS)}")
        return origins

    def clean_requester(self) -> tuple[str | None, tuple[str, ...]]:
        name = self.cleaned_data["requester"]
        if self.past and name == self.past.call.requester:
            return name, self.past.call.requester_groups
        try:
            person = find_user(name).as_actor() if name else None
        except NotFound as error:
            raise forms.ValidationError(str(error)) from None
        return (person.name, tuple(sorted(person.groups))) if person else (None, ())

    def _decide(self) -> Verdict | None:
        if not self.is_valid():
            return None
        try:
            call = self._call()
        except InvalidValue as error:
            if self.arguments:
                self.arguments.show({place: self.mask.value(why) for place, why in error.problems.items()})
            refusal = f"{self.chosen.name} would refuse these before any policy is asked: {error}"
            self.add_error(None if self.arguments else "args", self.mask.value(refusal))
        except Invalid:
            self.add_error(None, "The call was not tried. Correct what is marked.")
        if self.errors:
            return None
        found, passed = explain(self._rules, call, lambda draw: limits.fits(draw, ""))
        return Verdict(found, sentence(found.rule), passed)

    def _call(self) -> CallFacts:
        given, tool = self.cleaned_data, self.chosen
        typed = self.arguments.args if self.arguments else given["args"]
        args, defaults = Schema(tool.schema).validate(typed), Schema(tool.schema).with_defaults({})
        origins = {name: "default" if defaults.get(name, ...) == args[name] else "nowhere" for name in args}
        origins |= given.get("origins") or {name: given[key] for key, name in self._origins.items() if given[key]}
        is_tainted = given["tainted"] or "untrusted" in origins.values()
        call = self.past.call if self.past else CallFacts(agent="", tool=tool.name, effect="", args={})
        is_as_it_was = self.past and args == call.args and is_tainted == ("tainted" in call.flags)
        has_url = is_tainted and tool.effect in NOT_WRITES and bool(urls_in(args, tool.schema))
        return replace(
            call,
            agent=given["agent"],
            effect=tool.effect,
            reversible=tool.reversible,
            schema=tool.schema,
            args=args,
            flags=(*(flag for flag in call.flags if flag != "tainted"), *["tainted"] * is_tainted),
            run_id=call.run_id or ids.new_id(),
            origin_of=origins.__getitem__,
            requester=given["requester"][0],
            requester_groups=given["requester"][1],
            composed_url=call.composed_url if is_as_it_was else has_url,
            **self._typed_facts(call),
        )

    def _typed_facts(self, call: CallFacts) -> dict[str, Any]:
        """Return the context and the labels, with each value that the person changed."""
        facts, start = copy.deepcopy({"context": call.context, "labels": call.labels}), self._starting_values()
        for path, kind in self._facts.items():
            key, holder = ".".join(path), cast(dict[str, Any], facts)
            if (text := self.cleaned_data[key]) == start[key].strip():
                continue
            for name in path[1:-1]:
                holder[name] = holder = holder[name] if isinstance(holder.get(name), dict) else {}
            holder.pop(path[-1], None)
            try:
                holder |= {path[-1]: _fact(text, str if path[1] == "labels" else kind)} if text else {}
            except Invalid as refusal:
                self.add_error(key, str(refusal))
        return facts


def _fact(text: str, kind: type) -> Any:
    if kind is Decimal:
        return read_number(text)
    if kind is bool:
        if text.lower() not in ("yes", "true", "no", "false"):
            raise Invalid("Write yes or no.")
        return text.lower() in ("yes", "true")
    if text[0] in "[{" and kind is not str:
        try:
            return codec.loads(text)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"This {json_problem(error)}.") from None
    return text


def _facts_read_by(rules: Sequence[Rule]) -> dict[tuple[str, ...], type]:
    """Return each value of the context and each label that the rules read, with the type that they compare it to."""
    found: dict[tuple[str, ...], type] = {}
    for rule in rules:
        for source in filter(None, (rule.when, *((rule.limit.sum, rule.limit.per) if rule.limit else ()))):
            try:
                nodes = list(tree(source).walk())
            except InvalidCondition:
                continue
            for node in nodes:
                for part in filter(_is_fact, (node, *node.parts)):
                    kinds = [
                        type(each.value) for each in node.walk() if each.kind == "literal" and each not in part.walk()
                    ]
                    kinds += [Decimal] * (node.kind == "call" and node.value in ORDERINGS)
                    is_compared = node.kind == "call" and node.value not in ("_&&_", "_||_") and part is not node
                    kind = next((each for each in kinds if is_compared and each in (str, Decimal, bool)), None)
                    found[part.path] = kind or found.get(part.path, object)
    return {path: kind for path, kind in found.items() if not any(path == other[:-1] for other in found)}


def _is_fact(node: Node) -> bool:
    return len(node.path) > 2 and node.path[:2] in (("run", "context"), ("run", "labels"))


@repeatable
@for_admins("GET", "POST")
def trial(request: HttpRequest) -> HttpResponse:
    """Show which of the policies in force decides a call, and why the earlier ones do not."""
    today, known = store.current(), catalogue.load()
    if not known.tools:
        return render(request, "policies/trial.html")
    form = TrialForm(request.POST, actor_of(request), known, today.rules)
    return render(request, "policies/trial.html", {"trial": form, "today": today}, status=422 if form.errors else 200)
