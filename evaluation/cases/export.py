"""Turns a run into a case, or picks some ordinary runs to."""

import random
from collections.abc import Iterator
from itertools import islice
from typing import Any

from approvals.policies import durations
from evaluation.cases.lessons import expectations
from evaluation.cases.past import Past, given
from evaluation.cases.patterns import literal
from evaluation.cases.shape import FORMAT
from evaluation.scores.trace import Call
from people.refusals import Conflict
from runs.history import History, earlier_runs
from runs.loop.answers import answer_in
from runs.models import Run
from runs.states import LIVE, Flag, State, StepKind, StepState
from sayso import codec

SAMPLED_FROM = 2000
_LONGEST_WAIT_MINUTES = 71 * 60  # Where no policy says otherwise, an approval expires after 72 hours.
_REFUSALS = {"person": "reject", "policy": "deny", "unstable": "deny", "expired": "expire"}


def case_of(run: Run, kind: str | None = None) -> dict[str, Any]:
    """With the turns before it, and with secrets masked."""
    if why := objection(run):
        raise Conflict(why)
    past = Past(run)
    first, *later = past.turns
    opening = next((call for call in past.calls if call.is_write or call.is_question), None)
    played = "ambiguous" if opening and opening.is_question else "straightforward"
    case = {"format": FORMAT, "name": f"{run.agent}-{run.id}", "agent": run.agent, "kind": kind or played}
    case |= {"source": {"run": run.id, "version": run.version}, "at": first.started.at.isoformat(timespec="seconds")}
    case |= {"input": first.input} | given(
        follow_ups=[history.input for history in later],
        context=first.context,
        labels=first.created.data["labels"],
        budget=past.turns[-1].budget,
        expect=expectations(past, acted_wrongly=kind not in (None, played, "straightforward")),
        results=_without_repeats([result for call in past.calls if (result := _result(past, call))]),
        decisions=[decision for call in past.calls if (decision := _decision(past, call))],
        replies=[reply for history in past.turns for reply in _replies(history)],
        children=list(_children(past)),
    )
    return dict(codec.plain(case))


def objection(run: Run) -> str | None:
    if run.outside:
        return f"{run.agent} runs elsewhere, so Sayso has no code of it to play a case with."
    if run.state in LIVE:
        return f"Run {run.id} is still {run.state}. It can be saved as a case once it has ended or is paused."
    return None


def sample(size: int, agent: str | None = None) -> list[Run]:
    """Some of the latest conversations that completed with no fault and no correction."""
    runs = Run.objects.filter(state=State.COMPLETED, flags__in=["", Flag.TAINTED], outside=False, erased_at=None)
    runs = runs.filter(parent=None, forked_from=None, continuations=None, **({"agent": agent} if agent else {}))
    latest = list(runs.exclude(score__recovery__gt="").order_by("-id")[:SAMPLED_FROM])
    random.shuffle(latest)
    normal = (run for run in latest if all(set(each.flag_list) <= {Flag.TAINTED} for each in earlier_runs(run)))
    return sorted(islice(normal, size), key=lambda run: run.id)


def _result(past: Past, call: Call) -> dict[str, Any] | None:
    step = past.step(call)
    if call.is_question or call.child or step.state not in (StepState.DONE, StepState.FAILED):
        return None
    shown = (step.asks[-1].data["preview"] or {}) if step.asks and not step.edit else {}
    summary = (step.intent.data if step.intent else shown).get("summary")
    ending = {"result": call.result} if call.ran else {"error": call.error or "It failed."}
    about = past.about(call, call.final_args)
    return about | given(preview=summary) | ending | given(unverified=step.outcome.get("unverified"))


def _decision(past: Past, call: Call) -> dict[str, Any] | None:
    step = past.step(call)
    if call.refusal:
        decision = given(decision=_REFUSALS[call.refusal], reason=call.error if call.refusal != "expired" else "")
    elif call.is_question and call.ran:
        decision = {"decision": "answer", "answer": call.result}
    elif step.edit:
        decision = {"decision": "edit", "edit": call.changes} | given(reason=step.edit.data["reason"])
    elif step.grant:
        decision = {"decision": "approve"}
    else:
        return None
    minutes = int(((step.grant.at if step.grant else call.used_at) - call.proposed_at).total_seconds() // 60)
    if minutes > 0 and decision["decision"] not in ("expire", "deny"):
        decision["after"] = durations.short(min(minutes, _LONGEST_WAIT_MINUTES) * 60)
    return past.about(call, call.args) | decision


def _replies(history: History) -> Iterator[dict[str, Any]]:
    for step in history.steps:
        if step.kind is StepKind.MODEL and step.state is StepState.DONE and step.ending:
            parts, used = step.outcome["parts"], step.ending
            calls = [{"tool": part["tool"], "args": part["args"]} for part in parts if part["kind"] == "call"]
            yield given(
                say=answer_in(parts),
                calls=codec.plain(calls, digits_as_text=True),
                tokens=[used.input_tokens, used.output_tokens or 0] if used.input_tokens else None,
                cost=used.cost_micros / 1e6 if used.cost_micros else None,
            )


def _children(past: Past) -> Iterator[dict[str, Any]]:
    for run, history in past.children:
        if replies := list(_replies(history)):
            yield {"agent": run.agent, "input": literal(codec.plain(history.input)), "replies": replies}


def _without_repeats(results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A call whose result was always the same needs one entry."""
    by_call: dict[bytes, list[dict[str, Any]]] = {}
    for result in results:
        by_call.setdefault(codec.fingerprint([result["tool"], result.get("args")]), []).append(result)
    repeats = {id(each) for first, *rest in by_call.values() if rest.count(first) == len(rest) for each in rest}
    return [result for result in results if id(result) not in repeats]
