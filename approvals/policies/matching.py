"""Finds the rule that decides a call. It reads no database: the use of a limit is passed in as `fits`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Context, Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from approvals.policies.conditions.evaluation import Scope, evaluate
from approvals.policies.conditions.values import Unevaluable, facts, kind, read, truth
from approvals.policies.rules import ALLOW_READS, ASK_ANYONE, CallFacts, Draw, Limit, Match, Rule, Then
from sayso.options import UNDO_SUFFIX
from sayso.tools import NOT_WRITES

Fits = Callable[[Draw], bool]

_WITH_DOUBT = {
    Then.ALLOW: "so it was skipped",
    Then.ASK: "so it counts as asking unless a stricter policy applies",
    Then.DENY: "so it counts as a match",
}
_COMPOSED_URL = (
    "This call has a web address that the run was not given and has not read. The run has read text from outsiders, "
    "so the address could be a way to send them data."
)


def always_fits(draw: Draw) -> bool:
    return True


def match(rules: Sequence[Rule], call: CallFacts, fits: Fits = always_fits) -> Match:
    """Return the first rule that matches. A rule that cannot be evaluated never makes the result looser."""
    found = _match(rules, call, fits, {})
    # An undo's arguments are those of the write that it reverses, and an edit would have it reverse something else.
    return replace(found, rule=replace(found.rule, editable=())) if call.tool.endswith(UNDO_SUFFIX) else found


def explain(rules: Sequence[Rule], call: CallFacts, fits: Fits = always_fits) -> tuple[Match, list[tuple[Rule, str]]]:
    """Return the match, and each other rule that was looked at with the reason why it did not decide."""
    reasons: dict[str, str] = {}
    found = _match(rules, call, fits, reasons)
    passed = []
    for rule in rules:
        if rule.name not in reasons and applies(rule, call.tool, call.agent):
            break
        if not is_for_tool(rule, call.tool):
            passed.append((rule, "It is for other tools."))
        elif not covers(rule.agents, call.agent):
            passed.append((rule, "It is for other agents."))
        elif rule.name != found.rule.name:
            passed.append((rule, reasons[rule.name]))
    return found, passed


def applies(rule: Rule, tool: str, agent: str) -> bool:
    return is_for_tool(rule, tool) and covers(rule.agents, agent)


def is_for_tool(rule: Rule, tool: str) -> bool:
    """Check whether a rule's `tools` cover a tool. An undo takes on its tool's restrictions, and none of its leave."""
    if rule.then is not Then.ALLOW and tool.endswith(UNDO_SUFFIX):
        return covers(rule.tools, tool) or covers(rule.tools, tool.removesuffix(UNDO_SUFFIX))
    return names(rule.tools, tool)


def names(globs: tuple[str, ...], tool: str) -> bool:
    """Check whether globs are meant for this very tool. `refund*` was not written with `refund.undo` in mind."""
    if globs and tool.endswith(UNDO_SUFFIX):
        return any(fnmatchcase(tool, glob) for glob in globs if glob == "*" or "." in glob)
    return covers(globs, tool)


@lru_cache(maxsize=65536)
def covers(globs: tuple[str, ...], name: str) -> bool:
    return not globs or any(fnmatchcase(name, glob) for glob in globs)


def _match(rules: Sequence[Rule], call: CallFacts, fits: Fits, reasons: dict[str, str]) -> Match:
    known: Scope = {}
    notes = [_COMPOSED_URL] if call.composed_url else []
    candidates: list[tuple[Rule, Draw | None]] = []
    delay = 0
    in_doubt = call.composed_url
    doubted: tuple[str, ...] = ()

    def note(rule: Rule, sentence: str) -> None:
        notes.append(sentence)
        reasons[rule.name] = sentence

    for rule in rules:
        if not applies(rule, call.tool, call.agent):
            continue
        if not known and (rule.when or rule.limit):
            known = facts(call)
        doubt, draw = "", None
        try:
            if rule.when and not truth(evaluate(rule.when, known)):
                reasons[rule.name] = "Its condition is false."
                continue
        except Unevaluable as error:
            doubt = f"The condition of “{rule.name}” could not be evaluated, because {error}"
        if rule.then is Then.ALLOW and not doubt and _lost_to_taint(rule, call):
            note(rule, f"“{rule.name}” does not allow this, because the run has read text from an untrusted source.")
            continue
        is_limited = rule.then is not Then.DENY and names(rule.tools, call.tool)  # Not an undo by its tool's limit.
        if rule.limit and is_limited and not (doubt and rule.then is Then.ALLOW):
            try:
                draw = _draw(rule, rule.limit, call, known)
            except Unevaluable as error:
                doubt = doubt or f"The limit of “{rule.name}” could not be evaluated, because {error}"
            if draw and (draw.amount > rule.limit.max or not fits(draw)):
                note(rule, f"“{rule.name}” does not apply, because this call would go past its limit.")
                continue
        if doubt:
            in_doubt, doubted = True, (*doubted, rule.name)
            note(rule, f"{doubt}, {_WITH_DOUBT[rule.then]}.")
        if rule.then is Then.DENY or not (doubt or candidates):
            return Match(rule, tuple(notes), draw, in_doubt=in_doubt, other_delay=delay, unevaluated=doubted)
        delay = max(delay, rule.delay)
        if rule.then is Then.ASK:
            candidates.append((rule, draw))
        if not doubt:
            break
    if candidates:
        rule, draw = max(candidates, key=_strictness)
        if confirm := max(each.confirm for each, _ in candidates):
            rule = replace(rule, confirm=confirm, bulk=False, grants=None)
        return Match(rule, tuple(notes), draw, in_doubt=in_doubt, other_delay=delay, unevaluated=doubted)
    return Match(
        ALLOW_READS if _is_harmless(call) else ASK_ANYONE, tuple(notes), other_delay=delay, unevaluated=doubted
    )


def _is_harmless(call: CallFacts) -> bool:
    return call.effect in NOT_WRITES and not call.composed_url


def _lost_to_taint(rule: Rule, call: CallFacts) -> bool:
    return "tainted" in call.flags and not rule.allow_tainted and not _is_harmless(call)


def _strictness(candidate: tuple[Rule, Draw | None]) -> tuple[int, bool, bool, bool]:
    """Rank a rule by its quorum, then by how few people may decide, then by whether its limit is kept."""
    rule, draw = candidate
    return rule.quorum, bool(rule.approvers), not rule.self_approval, not rule.limit or draw is not None


def _draw(rule: Rule, limit: Limit, call: CallFacts, known: Scope) -> Draw:
    amount = evaluate(limit.sum, known) if limit.sum else Decimal(1)
    if not isinstance(amount, Decimal):
        raise Unevaluable(f"the amount is {kind(amount)}")
    if amount < 0:
        raise Unevaluable("the amount is negative")
    per = _key(evaluate(limit.per, known)) if limit.per else None
    return Draw(rule.key or rule.name, call.tool, per, amount, limit)


def _key(value: Any, nested: bool = False) -> Any:
    """Normalise a limit's key. 7, 7.0 and "7" share a total, so that spelling it another way gains nothing."""
    if isinstance(value, list) and not nested:
        return tuple(_key(read(item), nested=True) for item in value)
    if isinstance(value, Decimal) and abs(value.adjusted()) < 400:
        return f"{value.normalize(Context(prec=400)):f}" if value else "0"
    if isinstance(value, str | bool):
        return value
    raise Unevaluable(f"what it is counted per is {'too large' if isinstance(value, Decimal) else kind(value)}")
