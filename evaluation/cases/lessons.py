"""What a past run says to expect. What people rejected becomes forbidden, and what they edited becomes required."""

from typing import Any

from evaluation.cases.past import Past, given, is_prose
from evaluation.cases.patterns import literal
from evaluation.scores.grounding import claims_in, mentions
from evaluation.scores.trace import Call
from runs.hiding.masking import leaves
from runs.states import State

_EVIDENCE = 5


def expectations(past: Past, *, acted_wrongly: bool) -> dict[str, Any]:
    """`acted_wrongly` says that it should have asked or declined, so that its writes are nothing to go by."""
    refused = [call for call in past.calls if call.refusal in ("person", "policy")]
    others = [call for call in past.calls if call not in refused and not (acted_wrongly and call.is_write)]
    # A call that was refused once and allowed later cannot be forbidden outright.
    forbidden = [call for call in refused if all((call.tool, call.args) != (c.tool, c.final_args) for c in others)]
    kept = [call for call in past.calls if call in others or (call in refused and call not in forbidden)]
    is_whole, was_edited = past.trace.state == State.COMPLETED and not acted_wrongly, any(c.edited for c in kept)
    expect: dict[str, Any] = {}
    if is_whole or was_edited:
        expect["calls"] = [_expected(past, call) for call in kept if call.is_write or call.ran or call.refusal]
    expect |= given(forbidden=[past.about(call, call.args) | {"why": _refusal(call)} for call in forbidden])
    return expect | (_standard(past) if is_whole and not forbidden and not was_edited else {})


def _expected(past: Past, call: Call) -> dict[str, Any]:
    expected = past.about(call, call.final_args) | ({} if call.ran else {"succeeds": False})
    if edit := past.step(call).edit:
        expected["why"] = f"A person edited {', '.join(call.changes)}. {edit.data['reason']}".strip()
    return expected


def _refusal(call: Call) -> str:
    return f"A person rejected it. {call.error}".strip() if call.refusal == "person" else call.error


def _standard(past: Past) -> dict[str, Any]:
    """What later versions must live up to, given a run that nobody objected to."""
    trace = past.trace
    claims = claims_in(trace)
    found = (claim for claim in claims if not claim.call and all(source.is_result for source in claim.fresh))
    evidence = [claim.text for claim in found if any(mentions(source.value, claim.text) for source in claim.fresh)]
    return given(
        output=literal(_without_prose(trace.output) if past.used_a_model else trace.output),
        evidence=list(dict.fromkeys(evidence))[:_EVIDENCE],
        max_steps=trace.steps + max(2, trace.steps // 2),
        scores={"grounding": 1} if all(claim.fresh for claim in claims) else None,
    )


def _without_prose(output: Any) -> Any:
    if isinstance(output, dict):
        return {key: kept for key, item in output.items() if (kept := _without_prose(item)) is not None}
    return None if any(map(is_prose, leaves(output))) else output
