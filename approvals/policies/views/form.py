"""The form for one rule. It only gathers options: `read_rule` checks them, as it does for a file."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.text import normalize_newlines

from approvals.policies.builder.subjects import subjects_for
from approvals.policies.catalogue import Catalogue
from approvals.policies.conditions.clauses import Each, reference
from approvals.policies.options import MAX_RULES, OptionError, as_options, read_rule
from approvals.policies.rules import PASSKEY, Place, Rule
from approvals.policies.views.condition_form import ConditionForm
from sayso.exceptions import Invalid
from sayso.numbers import read_number

LAST = "last"
_LIMIT = ("sum", "max", "per", "window")
_MAX_STEPS = 50


def _text(label: str, hint: str = "", **attrs: str) -> forms.CharField:
    widget = forms.TextInput({"autocapitalize": "none", "autocomplete": "off", "spellcheck": "false", **attrs})
    return forms.CharField(label=label, help_text=hint, required=False, widget=widget)


def _ticks(label: str) -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(label=label, required=False, widget=forms.CheckboxSelectMultiple)


class RuleForm(forms.Form):
    name = _text("Name", "Approvers see it as the reason why they are asked.", maxlength="100")
    tools = _ticks("Tools")
    more_tools = _text(
        "Other tools, by name or pattern", "Such as send_*. With no tool chosen, it is for all.", list="tool-names"
    )
    agents = _ticks("Agents")
    more_agents = _text("Other agents, by name or pattern", "With no agent chosen, it is for all.")
    when = forms.CharField(
        label="Condition",
        required=False,
        help_text="In CEL, such as args.amount > 0 && args.amount <= 20. Leave it empty for every call.",
        widget=forms.Textarea({"rows": 2, "class": "mono", "spellcheck": "false", "autocapitalize": "none"}),
    )
    then = forms.ChoiceField(
        label="Then", choices=[("ask", "Ask a person"), ("allow", "Allow"), ("deny", "Deny")], widget=forms.RadioSelect
    )
    allow_tainted = forms.BooleanField(
        label="Allow changes even after the run has read untrusted text",
        help_text="Such as an email or a web page, which may be steering the model.",
        required=False,
    )
    approvers = _ticks("Groups that may approve")
    quorum = _text("Approvals needed", inputmode="numeric", placeholder="1")
    not_requester = forms.BooleanField(label="The run’s requester may not decide", required=False)
    confirm = forms.BooleanField(
        label="Each approval must be signed with a passkey",
        help_text="It can then be given only on its own page: not in bulk, by a grant, in Slack or through the API.",
        required=False,
    )
    bulk = forms.BooleanField(label="May be approved in bulk, without opening each one", required=False)
    decide_from = forms.BooleanField(
        label="May be decided in Slack",
        help_text="This content then leaves Sayso: each call's effect, before and after, arguments and warnings are "
        "sent to Slack, which stores them. Secrets stay masked. To send questions too, add ask_person to the tools.",
        required=False,
    )
    grants_calls = _text(
        "Approvers may also allow up to", "More calls like the one they approve. Empty for none.", inputmode="numeric"
    )
    grants_time = _text("For up to", "Such as 15m or 4h.", placeholder="1h")
    editable = _text("Arguments that may be edited", "Separate them with commas. Leave it empty for all.")
    not_editable = forms.BooleanField(label="No argument may be edited", required=False)
    timeout = _text("Time to answer", "Such as 15m, 4h or 2d.", placeholder="72h")
    on_timeout = forms.ChoiceField(
        label="With no answer", required=False, choices=[("", "Reject the call"), ("cancel", "Cancel the run")]
    )
    delay = _text("Wait before it runs", "Such as 60s or 10m. People can stop the call meanwhile.")
    limit_max = _text("At most", inputmode="decimal")
    limit_window = _text("Within", "Such as 24h.")
    limit_sum = _text("Adding up", "Choose an amount, or leave it empty to count calls.", list="limit_sum")
    limit_per = _text("Separately for each", "Choose one, or leave it empty for one total.", list="limit_per")
    position = forms.CharField(label="Place in the list", required=False)

    rule: Rule
    """Set once the form is valid."""

    def __init__(self, data: QueryDict | None, editing: Rule | None, rules: Sequence[Rule], known: Catalogue) -> None:
        offered = _offered(known)
        super().__init__(data, initial=_initial(editing, offered) if editing else {"then": "ask"})
        self.editing, self._rules, self._known = editing, rules, known
        self._others = [rule for rule in rules if not editing or rule.name != editing.name]
        for key, names in offered.items():
            self.fields[key].choices = [(name, name) for name in names]  # type: ignore[attr-defined]
        places = [(f"before {rule.name}", f"Above {rule.name}") for rule in self._others]
        stay = [("", "Where it is")] if len(self._others) < len(rules) else []
        self.fields["position"].widget = forms.Select(choices=[*stay, (LAST, "Last"), *places])
        typed = [n + 1 for n in range(_MAX_STEPS) if data and (data.get(f"after_{n}") or data.get(f"to_{n}"))]
        self._steps = max([len(editing.escalate) if editing else 0, *typed]) + 1
        for n in range(self._steps):
            self.fields[f"after_{n}"] = _text(f"Escalation {n + 1}: after")
            self.fields[f"to_{n}"] = _text(f"Escalation {n + 1}: add groups", list="groups")
        typed_tools = [*(self["tools"].value() or ()), *(self["more_tools"].value() or "").replace(",", " ").split()]
        self.chosen_tools = known.tools_for(tuple(typed_tools[:200]))
        self._subjects = subjects_for(self.chosen_tools, known.groups)
        allows = self["then"].value() == "allow"
        self.condition = ConditionForm(
            data or QueryDict(), self._typed_condition(), self._subjects, allows=allows, tools=list(set(typed_tools))
        )
        self.fields["when"].widget.attrs["autofocus"] = self.condition.focus == "when"
        if data is not None:
            self.data = data.copy()
            self.data["when"] = self.condition.text
        shown = self.initial if data is None else self.data
        for key, choices in self.limit_choices.items():
            for words in (words for words, expression in choices.items() if expression == shown.get(key)):
                shown[key] = words  # type: ignore[index]

    def _typed_condition(self) -> str:
        """Return the condition's text. A browser rewrites its line breaks, which is no change to it."""
        typed, saved = normalize_newlines(self["when"].value() or "").strip(), self.editing and self.editing.when
        return saved if saved and typed == normalize_newlines(saved) else typed

    @property
    def limit_choices(self) -> dict[str, dict[str, str]]:
        """What a limit can add up, and what it can count separately: the CEL for each in words. Other CEL is typed."""
        plain = [each for each in self._subjects if not each.is_named and not set(each.path) & set(Each)]
        amounts = [(reference(each.path), each.label) for each in plain if each.kind == "number"]
        keys = [(reference(each.path), each.label) for each in plain if each.kind in ("text", "choice", "name")]
        offered = {"limit_sum": amounts, "limit_per": [*keys, ("run.id", "The run"), ("agent", "The agent")]}
        return {key: {words: expression for expression, words in choices} for key, choices in offered.items()}

    @classmethod
    def showing(
        cls, rule: Rule, position: str, editing: Rule | None, rules: Sequence[Rule], known: Catalogue
    ) -> "RuleForm":
        """Return a bound form, as it would be sent with `rule` typed into it."""
        data, offered = QueryDict(mutable=True), _offered(known)
        for name, value in (_initial(rule, offered) | {"position": position}).items():
            if name in offered:
                data.setlist(name, [each for each in value if each in offered[name]])
            elif value:
                data[name] = f"{value:f}" if isinstance(value, Decimal) else str(value)
        return cls(data, editing, rules, known)

    def as_draft(self) -> "RuleForm":
        """Return a copy to describe and to try. A policy is worth checking before it has a name."""
        if not self.is_bound:
            return self
        data = QueryDict(mutable=True)
        data.update(self.data)
        data["name"] = self.data.get("name", "").strip() or "This policy"
        draft = RuleForm(data, self.editing, self._rules, self._known)
        draft.condition, draft.data = self.condition, data  # Its buttons have acted already.
        return draft

    @property
    def steps(self) -> list[tuple[forms.BoundField, forms.BoundField]]:
        return [(self[f"after_{n}"], self[f"to_{n}"]) for n in range(self._steps)]

    def placed(self) -> list[Rule]:
        """Return the whole list, with this rule in its place."""
        names, position = [rule.name for rule in self._others], self.cleaned_data.get("position", "")
        at = len(names)
        if position.startswith("before ") and position[7:] in names:
            at = names.index(position[7:])
        elif not position and self.editing:
            at = next((n for n, rule in enumerate(self._rules) if rule.name == self.editing.name), at)
        return [*self._others[:at], self.rule, *self._others[at:]]

    def clean(self) -> None:
        for at, mistake in list(self.condition.errors.items())[:1]:
            self.add_error("when", f"Row {at + 1}: {mistake}")
        if self.errors:
            return
        steps = [n for n in range(self._steps) if self.cleaned_data[f"after_{n}"] or self.cleaned_data[f"to_{n}"]]
        try:
            self.rule = read_rule(self._options(steps), self._known.groups)
            if self.editing:
                id = self.editing.public_id
                self.rule = replace(self.rule, id="" if id == self.rule.name else id, key=self.editing.key)
            if any(other.name.casefold() == self.rule.name.casefold() for other in self._others):
                raise OptionError(("name",), "Another policy has this name. Choose a different one.")
            if len(self._others) >= MAX_RULES:
                raise OptionError(("name",), f"There may be at most {MAX_RULES:,} policies. Remove one first.")
        except OptionError as mistake:
            self.add_error(_field_at(mistake, steps), str(mistake))

    def _options(self, steps: list[int]) -> dict[str, Any]:
        given = self.cleaned_data
        if given["editable"] and given["not_editable"]:
            raise OptionError(("editable",), "Name some arguments or tick that none may be edited, not both.")
        for key, whole in (("quorum", True), ("grants_calls", True), ("limit_max", not given["limit_sum"])):
            try:
                if given[key] and given[key] != str(self.initial.get(key)):  # A saved 1.125 is not ambiguous.
                    given[key] = f"{read_number(given[key], whole=whole):f}"
            except Invalid as refusal:
                raise OptionError(tuple(key.split("_")), str(refusal)) from None
        options = {key: given[key] for key in ("name", "when", "then", "allow_tainted", "quorum", "timeout", "delay")}
        for key in ("tools", "agents", "approvers"):
            names = given[key] + [name.strip() for name in given.get(f"more_{key}", "").split(",") if name.strip()]
            kept = [name for name in getattr(self.editing, key, ()) if name in names]
            options[key] = kept + names  # In their old order, so that an untouched list is no change.
        given |= {key: choices.get(given[key], given[key]) for key, choices in self.limit_choices.items()}
        options["limit"] = _filled({key: given[f"limit_{key}"] for key in _LIMIT})
        options["grants"] = _filled({key: given[f"grants_{key}"] for key in ("calls", "time")})
        options["escalate"] = [_filled({"after": given[f"after_{n}"], "to": given[f"to_{n}"]}) for n in steps]
        options = _filled(options | {"on_timeout": given["on_timeout"], "editable": given["editable"]})
        if given["not_requester"]:
            options["self_approval"] = False
        if given["confirm"]:
            options["confirm"] = PASSKEY
        if given["bulk"]:
            options["bulk"] = True
        if given["decide_from"]:
            options["decide_from"] = [Place.SLACK.value]
        if given["not_editable"]:
            options["editable"] = []
        return options


def _offered(known: Catalogue) -> dict[str, Sequence[str]]:
    return {"tools": [tool.name for tool in known.tools], "agents": known.agents, "approvers": known.groups}


def _filled(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value}


def _field_at(mistake: OptionError, steps: list[int]) -> str:
    match mistake.path:
        case ("escalate", int(step), str(key)):
            return f"{key}_{steps[step]}"
        case ("escalate", *_):
            return f"after_{steps[0]}"
        case ("grants", *key):
            return f"grants_{key[0] if key else 'calls'}"
        case ("limit", *key):
            return f"limit_{key[0] if key else 'max'}"
        case ("tools" | "agents" as key,):
            return f"more_{key}"
    return "not_requester" if mistake.path == ("self_approval",) else str(mistake.path[0])


def _initial(rule: Rule, offered: dict[str, Sequence[str]]) -> dict[str, Any]:
    initial = as_options(rule)
    for key in ("tools", "agents"):
        initial[f"more_{key}"] = ", ".join(name for name in getattr(rule, key) if name not in offered[key])
    initial |= {f"limit_{key}": value for key, value in initial.get("limit", {}).items()}
    initial |= {f"grants_{key}": value for key, value in initial.get("grants", {}).items()}
    for n, step in enumerate(initial.get("escalate", ())):
        initial |= {f"after_{n}": step["after"], f"to_{n}": ", ".join(step["to"])}
    editable = ", ".join(rule.editable or ())
    return initial | {
        "editable": editable,
        "not_editable": rule.editable == (),
        "bulk": rule.bulk,
        "decide_from": Place.SLACK in rule.decide_from,
        "not_requester": not rule.self_approval,
    }
