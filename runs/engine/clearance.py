"""Decides whether a call may start now.

It validates the arguments, asks the policies, looks for a duplicate, takes a preview, and checks that an approval still
covers the call. All of that is done again before every attempt. A call that is not cleared fails, is refused, takes a
duplicate's result, passes to its fallback, is put to a person or waits out a delay.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal, InvalidOperation
from itertools import chain
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from runs import clock
from runs.conversations import latest_first
from runs.engine import business_keys, delays
from runs.engine.attempts import AttemptResult, Ending
from runs.engine.business_keys import KeyUse
from runs.engine.writer import Writer, for_step
from runs.gate import ActionFacts, Proposal, Verdict
from runs.journal import Change, Entry, Journal, Type, events
from runs.journal.values import StoredPreview
from runs.models import Run
from runs.steps import Step
from sayso import Preview, Tool, codec, diffs, files, sizes
from sayso.exceptions import InvalidValue, suggest
from sayso.schema_dialects import standardized
from sayso.tools import NOT_WRITES, Effect

MAX_ASKS = 5
_RECENT_STEPS = 50

Previewer = Callable[[dict[str, Any]], StoredPreview | None]


class Cleared(NamedTuple):
    """A call that may start now."""

    tool: Tool
    args: dict[str, Any]
    verdict: Verdict
    business: KeyUse | None
    summary: str | None
    delayed: int = 0
    """The seconds of the window that it has waited out."""

    @property
    def basis(self) -> events.Clearance:
        """What the journal records of why the call was allowed."""
        basis: events.Clearance = {**self.verdict.basis}
        if self.summary:
            basis["summary"] = self.summary
        if self.business:
            basis["business"] = self.business.digest
        if self.delayed:
            basis["delayed"] = self.delayed
        return basis


class ValidCall(NamedTuple):
    """A call whose arguments fit its tool."""

    proposal: Proposal
    business_key: str
    """The digest of its business key. Empty if the tool has none."""
    edit_undone: str
    """Why an approver's edit could not be used, if it could not."""


def clear(writer: Writer, step: Step, tool: Tool, take_preview: Previewer, *, early: bool = False) -> Cleared | None:
    """Check whether a call may start now. Return `Cleared`, or else commit what happens to it and return None.

    `early` is for a call whose turn has not come. It may be refused or put to a person, but it takes no business key,
    and nothing else is committed for it but the start of its delay. Raises `MustWait` while that lasts.
    """
    if early and step.delay:
        return None
    delays.await_end(step)
    if (call := validate(writer, step, tool)) is None:
        return None
    answer = _judge(writer, call, take_preview, early)
    if isinstance(answer, Cleared):
        return answer
    if answer.entries:
        is_turned_away = step.is_released and answer.entries[0].type is not Type.DELAYED
        writer.commit(writer.gate.give_back(writer.run, step) + answer if is_turned_away else answer)
    return None


def validate(writer: Writer, step: Step, tool: Tool) -> ValidCall | None:
    """Return the call if it has an attempt left and valid arguments. Otherwise commit its failure and return None."""
    if spent := _out_of_attempts(step, tool):
        writer.commit(_stop(step, for_step(step, Entry(Type.CALL_FAILED, {"error": spent}), tool)))
        return None
    try:
        args, undone = _validated(step, tool)
        _check_files(writer, step, tool, args)
        digest = business_keys.digest(tool, args)
    except InvalidValue as invalid:
        writer.commit(
            _stop(step, for_step(step, Entry(Type.CALL_FAILED, {"error": str(invalid), "invalid": True}), tool))
        )
        return None
    writer.hide(tool, args)
    return ValidCall(Proposal(writer.run, writer.history, step, tool, args, writer.journal.authority), digest, undone)


def _judge(writer: Writer, call: ValidCall, take_preview: Previewer, early: bool) -> Cleared | Change:
    """Return `Cleared`, or the events to record in place of an attempt."""
    proposal, digest, undone = call
    step, tool, args = proposal.step, proposal.tool, proposal.args
    verdict = _not_its_own(writer, tool) or writer.gate.judge(proposal)
    if verdict.then == "deny":
        refusal = for_step(
            step, Entry(Type.REFUSED, {"reason": verdict.reason, "cause": "policy", **verdict.basis}), tool, args
        )
        return _stop(step, refusal)

    business = business_keys.look_up(writer, step, tool, digest) if digest else None
    if business and business.first:
        return Change() if early else business_keys.settle_duplicate(writer, step, tool, args, business)
    if verdict.then == "ask" and (earlier := writer.gate.earlier_rejection(proposal)):
        refusal = for_step(step, Entry(Type.REFUSED, {"reason": earlier.data["reason"], "cause": "repeat"}), tool, args)
        return _stop(step, replace(refusal, actor=earlier.actor))
    # Only now, so that an outage lets through no call that is denied, rejected or done already.
    if fallback := fallback_for(writer, step, tool):
        fell_back = for_step(step, Entry(Type.FELL_BACK, {"to": fallback.name, "business": digest}), tool)
        return Change() if early else business_keys.reserve(writer.run, step, business) + fell_back
    if early and verdict.then == "allow" and not step.consent and not verdict.delay:
        return Change()

    needs_preview = verdict.then == "ask" or step.consent or (tool.effect not in NOT_WRITES and not step.attempts)
    preview = take_preview(args) if needs_preview or (verdict.delay and not step.has_begun) else None
    changed = undone or _what_changed(step, tool, args, preview)
    if verdict.then == "allow" and not changed:
        if delays.is_due_one(step, verdict, preview):
            return delays.begin(writer, proposal, verdict, preview)
        waited = step.delay.data["seconds"] if step.delay else 0
        return Cleared(tool, args, verdict, business, (preview or {}).get("summary"), waited)
    shown: ActionFacts = {"preview": preview, "changed": changed, "edit_undone": bool(undone), "business": digest}
    return _ask(writer, proposal, verdict, shown, None if early else business)


def no_such_tool(step: Step, known: Iterable[str]) -> Change:
    """Return the failure of a call to a tool that is not among the `known` ones."""
    error = f"There is no tool {step.tool[:80]!r}. {suggest(step.tool, known)}"
    return _stop(step, for_step(step, Entry(Type.CALL_FAILED, {"error": error, "invalid": True})))


def intent(run: Run, step: Step, cleared: Cleared, *, worker: str, timeout: float, claim: str | None = None) -> Change:
    """Return the event that says a call is about to be made. It commits only if the run and the rules are unchanged."""
    claimed: _Claim = {} if claim is None else {"claim": claim}
    data: events.Intended = {
        "worker": worker,
        "timeout": timeout,
        **claimed,
        "attempt": step.attempts + 1,
        "key": step.key(run),
        **cleared.basis,
    }
    intended = Entry(Type.INTENDED, data, approval=step.consent.approval if step.consent else data.get("grant", ""))
    return reservations(run, step, cleared) + for_step(step, intended, cleared.tool, cleared.args)


class _Claim(TypedDict, total=False, closed=True):
    claim: str


def reservations(run: Run, step: Step, cleared: Cleared) -> Change:
    """Return the change that takes the call's business key and its share of any limit or grant."""
    return business_keys.reserve(run, step, cleared.business) + cleared.verdict.reserve


def _not_its_own(writer: Writer, tool: Tool) -> Verdict | None:
    if tool.agent in (None, writer.run.agent):
        return None
    return Verdict("deny", f"Only the agent {tool.agent!r} may call {tool.name}. Delegate to it.")


def _ask(writer: Writer, proposal: Proposal, verdict: Verdict, shown: ActionFacts, business: KeyUse | None) -> Change:
    """Return the change that puts a call to a person, or refuses one that is in doubt or was asked too often."""
    step, tool, args = proposal.step, proposal.tool, proposal.args
    why = shown["changed"] or verdict.reason
    if step.doubts or (len(step.asks) >= MAX_ASKS and not (step.consent and step.consent.edited)):
        reason = f"{why or 'It now needs an approval.'} " + ("" if step.doubts else f"It was asked {MAX_ASKS} times.")
        return _stop(
            step, for_step(step, Entry(Type.REFUSED, {"reason": reason.strip(), "cause": "unstable"}), tool, args)
        )
    return business_keys.reserve(writer.run, step, business) + opened(
        writer.gate.ask(proposal, verdict, shown), proposal
    )


def opened(asking: Change, proposal: Proposal) -> Change:
    """Return the gate's change that opens an approval, with the step's own details added to its first event."""
    first = for_step(proposal.step, asking.entries[0], proposal.tool, proposal.args)
    return Change((first, *asking.entries[1:]), asking.writes)


def _stop(step: Step, ending: Entry) -> Change:
    """End a step that will not be tried again. If an earlier attempt may have landed, "it did not run" is unproven."""
    if step.doubts:
        why = ending.data.get("error") or ending.data.get("reason")
        ending = for_step(
            step, Entry(Type.UNKNOWN, {"error": f"An earlier attempt may have landed, and it is not retried. {why}"})
        )
    return Change.of(ending)


def _out_of_attempts(step: Step, tool: Tool) -> str | None:
    """Return why the call may not be attempted again, or None if it may."""
    if step.doubts:
        first = min(doubt.began for doubt in step.doubts.values())
        if tool.effect is not Effect.IDEMPOTENT or clock.now() > first + timedelta(seconds=tool.dedupe_window):
            return "The other side may no longer drop a repeat."
    if step.tries >= tool.retry.attempts:
        return f"It did not happen, and it has had all {tool.retry.attempts} of its attempts."
    return None


def _validated(step: Step, tool: Tool) -> tuple[dict[str, Any], str]:
    """Return the arguments to go on with, and why an edit had to be undone, if it had."""
    try:
        if not isinstance(step.args, dict):
            raise InvalidValue({"": "the arguments are not a well-formed JSON object"})
        return tool.signature.validate(step.args), ""
    except InvalidValue as invalid:
        if not (step.edit and step.consent and step.consent.edited):
            raise
        # The console can check an edit only against the schema. The tool's own validators have the last word.
        undone = f"The edit by {step.edit.actor} was not used, because the tool refuses it ({invalid})."
        return tool.signature.validate(step.asks[-1].data["args"]), undone


def _check_files(writer: Writer, step: Step, tool: Tool, args: dict[str, Any]) -> None:
    """Raise `InvalidValue` unless each file in the arguments is one that the run has been given, under its own name.

    A model could otherwise show an approver one file's name, and give the tool another's bytes.
    """
    named = [] if codec.is_flat(args) or writer.run.outside else list(files.facts_in(args))
    if not named or files.DESCRIPTION.encode() not in codec.encode(tool.schema):
        return
    seen = (file for run in chain([writer.run], latest_first(writer.run)) for file in Journal(run).files())
    # The file is mostly in a recent result, and finding it there spares reading the journal.
    recent = (file for each in writer.history.steps[-_RECENT_STEPS:] for file in files.references_in(each.outcome))
    for known in chain(files.references_in(step.asked), recent, seen):
        if not (named := [each for each in named if each != known]):
            return
    raise InvalidValue({"": f"there is no such file as {named[0]['name'][:80]!r} here; copy its reference exactly"})


def fallback_for(writer: Writer, step: Step, tool: Tool) -> Tool | None:
    """Return the tool's fallback, while its breaker is open and if no attempt of this call was ever in doubt."""
    is_safe = tool.fallback and not step.doubts and not step.was_unknown
    return tool.fallback if is_safe and writer.breakers.open_until(circuit_of(tool)) else None


def circuit_of(tool: Tool) -> str:
    """Return the name under which the state of a tool's breaker is stored."""
    return f"tool {tool.name}"


def stored_preview(outcome: AttemptResult) -> StoredPreview:
    """Return what a preview hook gave, as the journal keeps it: `{"error": ...}` if it failed."""
    preview = Preview(outcome.result) if isinstance(outcome.result, str) and outcome.result.strip() else outcome.result
    if outcome.ending is not Ending.RETURNED:
        return {"error": outcome.error}
    if not isinstance(preview, Preview):
        return {"error": f"The preview hook returned a {type(preview).__name__}, not a Preview."}
    changes = {str(label): list(pair) for label, pair in (preview.changes or {}).items()}
    text = {**vars(preview), "changes": changes, "attachments": []}
    if (diff := text.pop("diff")) is not None:
        text |= diffs.as_stored(diff)
    if sizes.exceeds(text, sizes.MAX_RESULT_BYTES):
        return {
            "error": f"The preview is larger than {sizes.MAX_RESULT_BYTES >> 20} MB. Attach what is long as a file."
        }
    stored: StoredPreview = codec.as_stored(text | {"attachments": [*preview.attachments]})
    return stored


def _what_changed(step: Step, tool: Tool, args: dict[str, Any], preview: StoredPreview | None) -> str:
    """Return why the step's approval no longer covers this call. Empty if it does, or if there is no approval."""
    if step.consent is None:
        return ""
    if step.consent.taken_back_by:
        return f"{step.consent.taken_back_by} took back their approval."
    shown = step.asks[-1].data
    if (standardized(shown["schema"]), shown["effect"]) != (tool.schema, tool.effect):
        return "The tool itself has changed since this was approved."
    if not _same(step.args, args):
        return "The tool adjusts the approved values, so these are the ones that it would use."
    # An editor who reviewed the edit's own preview consented to that one.
    reviewed = step.edit.data.get("preview") if step.edit and step.consent.edited else None
    before = reviewed if reviewed and "error" not in reviewed else shown["preview"] or {}
    # Its own first attempt may be what changed the facts, and the other side will drop the repeat.
    if step.doubts or (before.get("basis") is None and "diff_digest" not in before):
        return ""
    if preview and "error" in preview:
        return "The facts that the approval rested on could not be checked again."
    now, edited = preview or {}, step.consent.edited
    if "diff_digest" in before and before["diff_digest"] != now.get("diff_digest"):
        if edited and before is not reviewed:
            return "With the edit, the diff is not the one that was shown."
        return f"The diff has changed since this was approved{diffs.where_they_differ(before, now)}."
    if before.get("basis") is not None and codec.fingerprint(before["basis"]) != codec.fingerprint(now.get("basis")):
        return "The edit changes what it rests on." if edited else "The facts have changed since this was approved."
    return ""


def _same(approved: Any, validated: Any) -> bool:
    """Check whether two values differ at most in spelling, as 12.5 and "12.5" do, or a set in another order."""
    if isinstance(approved, dict) and isinstance(validated, dict):
        return approved.keys() == validated.keys() and all(_same(approved[key], validated[key]) for key in approved)
    if isinstance(approved, list) and isinstance(validated, list) and len(approved) == len(validated):
        reordered = sorted(map(codec.fingerprint, approved)) == sorted(map(codec.fingerprint, validated))
        return reordered or all(map(_same, approved, validated))
    if isinstance(approved, int | float) and isinstance(validated, str):
        try:
            return Decimal(str(approved)) == Decimal(validated)
        except InvalidOperation:
            return False
    return bool(approved == validated)
