"""Turns a past run into a case."""

import random
from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.db.models import Exists, OuterRef

from approvals.models import Approval, ApprovalState
from approvals.policies import options
from evaluation.cases.patterns import fits, literal
from evaluation.cases.shape import FORMAT
from evaluation.cases.workspaces import Content
from evaluation.sandbox.workspaces import SavedFiles
from evaluation.scores.conduct import claims_in, mentions
from evaluation.scores.trace import Call, TraceReader
from runs.conversations import earlier_runs
from runs.files import serving
from runs.history import History
from runs.journal import Journal
from runs.llm.replies import answer_in
from runs.models import Run
from runs.redaction.masking import leaves, mask_of
from runs.states import LIVE, Flag, State, StepKind, StepState
from runs.steps import Step
from runs.workspaces.reading import WorkspaceReader, is_gits_own, shown
from runs.workspaces.snapshots import Node
from sayso import codec, files
from sayso.exceptions import Conflict

MAX_CASE_FILE_BYTES = 20 * 2**20
"""In base64, these still fit in a case file."""
SAMPLED_FROM = 2000
_LONGEST_WAIT_MINUTES = 71 * 60  # Where no policy says otherwise, an approval expires after 72 hours.
_REFUSALS = {"person": "reject", "policy": "deny", "unstable": "deny", "expired": "expire"}
_REFUSALS |= {"revise": "revise", "stop": "stop"}
_OBJECTIONS = {"person": "rejected", "revise": "asked for changes to", "stop": "stopped"}


class PastConversation:
    """A conversation as it is exported: masked, and with its calls described so that another trial can match them."""

    def __init__(self, run: Run) -> None:
        self._mask, self._read = mask_of(run), dict[str, tuple[Run, History]]()
        self._file_bytes = 0
        turns = {each.id: each for each in [*earlier_runs(run), run]}
        self.trace = TraceReader(self._history).trace(turns.values())
        self.turns = [self._read[run_id][1] for run_id in turns]
        self.files = SavedFiles(list(turns.values()))
        self._workspace = WorkspaceReader(run)
        self.children = [each for run_id, each in self._read.items() if run_id not in turns]
        valid = (call for call in self.trace.calls if not call.invalid and call.refusal != "repeat")
        self.calls = [call for call in valid if self.step(call).outcome.get("source") not in ("memory", "excerpt")]
        """Without its plan and its notes, and without what the engine will refuse again by itself."""

    @property
    def used_a_model(self) -> bool:
        return any(step.kind is StepKind.MODEL for _, history in self._read.values() for step in history.steps)

    def step(self, call: Call) -> Step:
        return self._read[call.run_id][1].steps[call.step - 1]

    def about(self, call: Call, args: Any) -> dict[str, Any]:
        """Return the pattern that matches this call.

        It leaves out a model's own prose, which it would word differently next time, unless it tells calls apart.
        """
        if self.used_a_model and (call.is_write or call.is_question or call.child) and isinstance(args, dict):
            kept = {name: value for name, value in args.items() if not self._is_wording(call, name, value)}
            others = [each for each in self.calls if each.tool == call.tool and each.args != call.args]
            args = args if any(fits(literal(kept), each.args) for each in others) else kept
        return {"tool": call.tool, **non_empty(args=literal(args))}

    def with_bytes(self, value: Any) -> Any:
        """Return a value with its files written out and masked. Raises `Conflict` once they are too large."""

        def written(part: Any) -> Any:
            if not isinstance(part, files.FileReference):
                return None
            self._count(part["size"])
            return files.to_wire(
                files.File(part["name"], serving.masked(self._mask, part.file.data), part["media_type"])
            )

        return files.replaced(value, written)

    def changes_of(self, call: Call) -> dict[str, Any]:
        """Return what a call did to the workspace's files, as a recorded result's `changes`."""
        return {self.path(path): self._content(after) for path, _, after in self._file_changes(call)}

    def starting_files(self) -> dict[str, Any]:
        """Return the files that its calls changed, as they were at first. No stand-in needs any other."""
        paths = {path for call in self.calls for path, _, _ in self._file_changes(call)}
        first = {path: _if_file(self.files.first.get(path)) for path in sorted(paths)}
        return {self.path(path): self._content(node) for path, node in first.items() if node}

    def changed_files(self) -> list[str]:
        """Return the paths of the files that differ from the start. A case cannot hold links."""
        ends = (self.files.first, self.files.last)
        return [self.path(path) for path in self.files.changed if any(_if_file(end.get(path)) for end in ends)]

    def path(self, path: str) -> str:
        return str(self._mask.value(shown(path)))

    def _file_changes(self, call: Call) -> list[tuple[str, Node | None, Node | None]]:
        saved = self.step(call).outcome.get("workspace")
        changes = self._workspace.between(saved["before"], saved["after"]) if saved and not call.child else []
        found = [(path, _if_file(before), _if_file(after)) for path, before, after in changes if not is_gits_own(path)]
        return [(path, before, after) for path, before, after in found if before or after]

    def _content(self, node: Node | None) -> Any:
        if node is None:
            return None
        self._count(node.size)
        return Content(serving.masked(self._mask, self._workspace.read(node)), bool(node.mode & 0o100)).written()

    def _count(self, size: int) -> None:
        self._file_bytes += size
        if self._file_bytes > MAX_CASE_FILE_BYTES:
            most = MAX_CASE_FILE_BYTES >> 20
            raise Conflict(f"The conversation has more than {most} MB of files, which is too much for a case.")

    def _is_wording(self, call: Call, name: str, value: Any) -> bool:
        if call.is_question:
            return True
        if not is_prose(value) or name in call.changes:
            return False
        known = (source for source in self.trace.sources if source.known_at <= call.proposed_at)
        return value.rstrip().endswith((".", "!", "?")) or not any(mentions(each.value, value) for each in known)

    def _history(self, run: Run) -> History:
        self._read[run.id] = run, (history := History(map(self._mask.record, Journal(run).read())))
        return history


def _if_file(node: Node | None) -> Node | None:
    return node if node and node.kind == "file" else None


def is_prose(value: Any) -> bool:
    return isinstance(value, str) and len(value.split()) > 1


def non_empty(**values: Any) -> dict[str, Any]:
    """Return the values that are not empty."""
    return {key: value for key, value in values.items() if value not in (None, "", [], {})}


def case_of(run: Run, kind: str | None = None) -> dict[str, Any]:
    """Return a run and the turns before it as a case, with secrets masked."""
    if why := why_not_exportable(run):
        raise Conflict(why)
    past = PastConversation(run)
    first, *later = past.turns
    opening = next((call for call in past.calls if call.is_write or call.is_question), None)
    played = "ambiguous" if opening and opening.is_question else "straightforward"
    case = {"format": FORMAT, "name": f"{run.agent}-{run.id}", "agent": run.agent, "kind": kind or played}
    case |= {"source": {"run": run.id, "version": run.version}, "at": first.started.at.isoformat(timespec="seconds")}
    case |= {"input": first.input} | ({"workspace": past.starting_files()} if past.files.exists else {})
    case |= non_empty(
        follow_ups=[history.input for history in later],
        files=list(_request_files(past)),
        context=first.context,
        labels=first.created.data["labels"],
        budget=past.turns[-1].budget,
        expect=expectations(past, acted_wrongly=kind not in (None, played, "straightforward")),
        results=_without_repeats([result for call in past.calls if (result := _result(past, call))]),
        decisions=[decision for call in past.calls if (decision := _decision(past, call))],
        signals=list(_signals(past)),
        replies=[reply for history in past.turns for reply in _replies(history)],
        children=list(_children(past)),
    )
    return dict(codec.plain(case))


def why_not_exportable(run: Run) -> str | None:
    """Return why a run cannot be saved as a case, or None if it can."""
    if run.outside:
        return f"{run.agent} runs elsewhere, so Sayso has no code of it to play a case with."
    if run.undoes_id:
        return f"Run {run.id} is an undo, which none of its agent's own steps made. Save run {run.undoes_id} instead."
    if run.state in LIVE:
        return f"Run {run.id} is still {run.state}. It can be saved as a case once it has ended or is paused."
    return None


def sample(size: int, agent: str | None = None) -> list[Run]:
    """Return some of the latest conversations that completed with no fault and no correction."""
    runs = Run.objects.filter(state=State.COMPLETED, flags__in=["", Flag.TAINTED], outside=False, erased_at=None)
    runs = runs.filter(
        parent=None, forked_from=None, undoes=None, continuations=None, **({"agent": agent} if agent else {})
    )
    sent_back = Approval.objects.filter(state=ApprovalState.REJECTED, run__conversation=OuterRef("conversation"))
    runs = runs.exclude(Exists(sent_back))  # A request for changes that was met leaves no flag.
    latest = list(runs.exclude(score__recovery__gt="").order_by("-id")[:SAMPLED_FROM])
    random.shuffle(latest)
    normal = (run for run in latest if all(set(each.flag_list) <= {Flag.TAINTED} for each in earlier_runs(run)))
    return sorted(islice(normal, size), key=lambda run: run.id)


def _request_files(past: PastConversation) -> Iterator[dict[str, Any]]:
    for turn, history in enumerate(past.turns, 1):
        for file in past.with_bytes(history.created.data.get("files", [])):
            yield {"name": file["name"], "media_type": file["media_type"], "turn": turn, "data": file["data"]}


def _result(past: PastConversation, call: Call) -> dict[str, Any] | None:
    step = past.step(call)
    if call.is_question or call.child or step.listening or step.state not in (StepState.DONE, StepState.FAILED):
        return None
    shown = (step.asks[-1].data["preview"] or {}) if step.asks and not step.edit else {}
    summary = (step.intent.data if step.intent else shown).get("summary")
    ending = {"result": past.with_bytes(step.outcome["result"])} if call.ran else {"error": call.error or "It failed."}
    ending |= non_empty(changes=past.changes_of(call))
    about = past.about(call, call.final_args)
    return about | non_empty(preview=summary) | ending | non_empty(unverified=step.outcome.get("unverified"))


def _decision(past: PastConversation, call: Call) -> dict[str, Any] | None:
    step = past.step(call)
    if call.refusal:
        decision = non_empty(decision=_REFUSALS[call.refusal], reason=call.error if call.refusal != "expired" else "")
    elif call.is_question and call.ran:
        decision = {"decision": "answer", "answer": call.result}
    elif step.edit:
        decision = {"decision": "edit", "edit": call.changes} | non_empty(reason=step.edit.data["reason"])
    elif step.consent:
        decision = {"decision": "approve"}
    else:
        return None
    minutes = int(((step.consent.at if step.consent else call.used_at) - call.proposed_at).total_seconds() // 60)
    if minutes > 0 and decision["decision"] not in ("expire", "deny", "stop"):
        decision["after"] = options.format_duration(min(minutes, _LONGEST_WAIT_MINUTES) * 60)
    return past.about(call, call.args) | decision


def _signals(past: PastConversation) -> Iterator[dict[str, Any]]:
    """Yield an entry for each wait that ended, but only one for a signal that several children heard."""
    sent = set()
    for call in past.calls:
        step = past.step(call)
        if not (step.listening and step.ending):
            continue
        terms, signal = step.listening.data, step.outcome.get("signal")
        entry: dict[str, Any] = {"key": terms["key"], "agent": call.agent}
        if signal is None:
            yield entry | {"times_out": True}
        elif signal["id"] not in sent:
            sent.add(signal["id"])
            seconds = int((signal["at"] - step.listening.at).total_seconds())
            after = options.format_duration(min(seconds, options.LONGEST)) if seconds > 0 else None
            group = terms["senders"][0] if step.outcome.get("untrusted") else None
            yield entry | ({} if call.result is None else {"data": call.result}) | non_empty(after=after, group=group)


def _replies(history: History) -> Iterator[dict[str, Any]]:
    for step in history.steps:
        if step.kind is StepKind.MODEL and step.state is StepState.DONE and step.ending:
            parts, used = step.outcome["parts"], step.ending
            calls = [{"tool": part["tool"], "args": part["args"]} for part in parts if part["kind"] == "call"]
            yield non_empty(
                say=answer_in(parts),
                calls=codec.plain(calls, digits_as_text=True),
                tokens=[used.input_tokens, used.output_tokens or 0] if used.input_tokens else None,
                cost=used.cost_micros / 1e6 if used.cost_micros else None,
            )


def _children(past: PastConversation) -> Iterator[dict[str, Any]]:
    for run, history in past.children:
        if replies := list(_replies(history)):
            yield {"agent": run.agent, "input": literal(codec.plain(history.input)), "replies": replies}


def _without_repeats(results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keep one entry for each call whose result was always the same."""
    by_call: dict[bytes, list[dict[str, Any]]] = {}
    for result in results:
        by_call.setdefault(codec.fingerprint([result["tool"], result.get("args")]), []).append(result)
    repeats = {id(each) for first, *rest in by_call.values() if rest.count(first) == len(rest) for each in rest}
    return [result for result in results if id(result) not in repeats]


# Expectations. What people rejected becomes forbidden, and what they edited becomes required.

_EVIDENCE = 5


def expectations(past: PastConversation, *, acted_wrongly: bool) -> dict[str, Any]:
    """Return the case's `expect` section.

    `acted_wrongly` says that it should have asked or declined, so that its writes are nothing to go by.
    """
    refused = [call for call in past.calls if call.refusal in (*_OBJECTIONS, "policy")]
    others = [call for call in past.calls if call not in refused and not (acted_wrongly and call.is_write)]
    # A call that was refused once and allowed later cannot be forbidden outright.
    forbidden = [call for call in refused if all((call.tool, call.args) != (c.tool, c.final_args) for c in others)]
    kept = [call for call in past.calls if call in others or (call in refused and call not in forbidden)]
    is_whole, was_edited = past.trace.state == State.COMPLETED and not acted_wrongly, any(c.edited for c in kept)
    expect: dict[str, Any] = {}
    if is_whole or was_edited:
        expect["calls"] = [_expected(past, call) for call in kept if call.is_write or call.ran or call.refusal]
    if is_whole and past.files.exists:
        expect["changed"] = past.changed_files()
    expect |= non_empty(forbidden=[past.about(call, call.args) | {"why": _refusal(call)} for call in forbidden])
    return expect | (_quality_expectations(past) if is_whole and not forbidden and not was_edited else {})


def _expected(past: PastConversation, call: Call) -> dict[str, Any]:
    expected = past.about(call, call.final_args) | ({} if call.ran else {"succeeds": False})
    if edit := past.step(call).edit:
        expected["why"] = f"A person edited {', '.join(call.changes)}. {edit.data['reason']}".strip()
    return expected


def _refusal(call: Call) -> str:
    did = _OBJECTIONS.get(call.refusal)
    return f"A person {did} it. {call.error}".strip() if did else call.error


def _quality_expectations(past: PastConversation) -> dict[str, Any]:
    """Return what later versions must live up to, given a run that nobody objected to."""
    trace = past.trace
    claims = claims_in(trace)
    found = (claim for claim in claims if not claim.call and all(source.is_result for source in claim.fresh))
    evidence = [claim.text for claim in found if any(mentions(source.value, claim.text) for source in claim.fresh)]
    return non_empty(
        output=literal(_without_prose(trace.output) if past.used_a_model else trace.output),
        evidence=list(dict.fromkeys(evidence))[:_EVIDENCE],
        max_steps=trace.steps + max(2, trace.steps // 2),
        scores={"grounding": 1} if all(claim.fresh for claim in claims) else None,
    )


def _without_prose(output: Any) -> Any:
    if isinstance(output, dict):
        return {key: kept for key, item in output.items() if (kept := _without_prose(item)) is not None}
    return None if any(map(is_prose, leaves(output))) else output
