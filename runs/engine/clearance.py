"""Decides whether a call may start now: validate, policy, duplicates, preview, and the re-check of an approval.

It runs in full before every attempt. What it cannot clear has failed, is refused, or is put to a person.
"""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from runs import clock, wiring
from runs.engine import business_keys, fallbacks, previews
from runs.engine.attempts import Attempt
from runs.engine.business_keys import Claim
from runs.engine.entries import args_hash, completed, entry
from runs.engine.lease import Lease
from runs.gate import Proposal, Verdict
from runs.journal import Change, Entry, Type
from runs.steps import Step
from sayso import Tool
from sayso.errors import InvalidValue, suggest
from sayso.questions import Question
from sayso.tools import Effect

MAX_ASKS = 5


@dataclass(frozen=True)
class Cleared:
    tool: Tool
    args: dict[str, Any]
    verdict: Verdict
    business: Claim | None
    summary: str | None

    @property
    def basis(self) -> dict[str, Any]:
        more = {"summary": self.summary, "business": self.business and self.business.digest}
        return {**self.verdict.basis, **{name: value for name, value in more.items() if value}}


def clear(lease: Lease, step: Step, tool: Tool | None, *, ahead: bool = False) -> Cleared | Change:
    """Leave to start, or else what to record. `ahead` is for a call whose turn has not come: it takes no key."""
    if tool is None:
        error = f"There is no tool {step.tool[:80]!r}. {suggest(step.tool, lease.agent.tools)}"
        return _stop(step, entry(step, Type.CALL_FAILED, error=error, invalid=True))
    if spent := _out_of_attempts(step, tool):
        return _stop(step, entry(step, Type.CALL_FAILED, tool, error=spent))
    try:
        args, undone = _validated(step, tool)
        digest = business_keys.digest(tool, args)
    except InvalidValue as invalid:
        return _stop(step, entry(step, Type.CALL_FAILED, tool, error=str(invalid), invalid=True))

    lease.hide(tool, args)
    proposal = Proposal(lease.run, lease.history, step, tool, args, lease.journal.authority)
    if isinstance(tool, Question):
        return _opened(wiring.gate.ask_question(proposal), proposal)
    verdict = wiring.gate.judge(proposal)
    if verdict.then == "deny":
        refusal = entry(step, Type.REFUSED, tool, args, reason=verdict.reason, cause="policy", **verdict.basis)
        return _stop(step, refusal)

    business = business_keys.look_up(lease.run, step, tool, digest) if digest else None
    if business and business.first:
        return Change() if ahead else business_keys.follow(step, tool, args, business)
    if verdict.then == "ask" and (earlier := lease.history.rejections.get(args_hash(tool.name, args))):
        refusal = entry(step, Type.REFUSED, tool, args, reason=earlier.data["reason"], cause="repeat")
        return _stop(step, replace(refusal, actor=earlier.actor))
    # Only now, so that an outage lets through no call that is denied, rejected or done already.
    if fallback := fallbacks.standing_in(lease, step, tool):
        fell_back = entry(step, Type.FELL_BACK, tool, to=fallback.name, business=digest)
        return Change() if ahead else business_keys.taking(lease.run, step, business) + fell_back
    if ahead and verdict.then == "allow" and not step.grant:
        return Change()

    needs_preview = verdict.then == "ask" or step.grant or (tool.effect is not Effect.READ and not step.attempts)
    preview = previews.take(Attempt(lease, step, tool, args, step.attempts + 1)) if needs_preview else None
    changed = undone or previews.what_changed(step, tool, args, preview)
    if verdict.then == "allow" and not changed:
        return Cleared(tool, args, verdict, business, (preview or {}).get("summary"))
    shown = {"preview": preview, "changed": changed, "edit_undone": bool(undone), "business": digest}
    return _ask(lease, proposal, verdict, shown, None if ahead else business)


def _ask(lease: Lease, proposal: Proposal, verdict: Verdict, shown: dict[str, Any], business: Claim | None) -> Change:
    step, tool, args = proposal.step, proposal.tool, proposal.args
    why = shown["changed"] or verdict.reason
    if step.doubts or (len(step.asks) >= MAX_ASKS and not (step.grant and step.grant.edited)):
        reason = f"{why or 'It now needs an approval.'} " + ("" if step.doubts else f"It was asked {MAX_ASKS} times.")
        return _stop(step, entry(step, Type.REFUSED, tool, args, reason=reason.strip(), cause="unstable"))
    return business_keys.taking(lease.run, step, business) + _opened(
        wiring.gate.ask(proposal, verdict, shown), proposal
    )


def _opened(asking: Change, proposal: Proposal) -> Change:
    opened = completed(asking.entries[0], proposal.step, proposal.tool, proposal.args)
    return Change((opened, *asking.entries[1:]), asking.writes)


def _stop(step: Step, ending: Entry) -> Change:
    """End a step that will not be tried again. If an earlier attempt may have landed, "it did not run" is unproven."""
    if step.doubts:
        why = ending.data.get("error") or ending.data["reason"]
        ending = entry(step, Type.UNKNOWN, error=f"An earlier attempt may have landed, and it is not retried. {why}")
    return Change.of(ending)


def _out_of_attempts(step: Step, tool: Tool) -> str | None:
    if step.doubts:
        first = min(doubt.began for doubt in step.doubts.values())
        if tool.effect is not Effect.IDEMPOTENT or clock.now() > first + timedelta(seconds=tool.dedupe_window):
            return "The other side may no longer drop a repeat."
    if step.tries >= tool.retry.attempts:
        return f"It did not happen, and it has had all {tool.retry.attempts} of its attempts."
    return None


def _validated(step: Step, tool: Tool) -> tuple[dict[str, Any], str]:
    """The arguments to go on with, and why an edit had to be undone, if it had."""
    try:
        if not isinstance(step.args, dict):
            raise InvalidValue({"": "the arguments are not a well-formed JSON object"})
        return tool.signature.validate(step.args), ""
    except InvalidValue as invalid:
        if not (step.edit and step.grant and step.grant.edited):
            raise
        # The console can check an edit only against the schema. The tool's own validators have the last word.
        undone = f"The edit by {step.edit.actor} was not used, because the tool refuses it ({invalid})."
        return tool.signature.validate(step.asks[-1].data["args"]), undone
