"""Lists the writes of a run and its children, says which of them can be undone, and checks a choice among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from runs.engine import business_keys
from runs.history import History
from runs.journal import Journal, Type, events
from runs.journal.values import KeptWrite, WriteToUndo
from runs.models import BusinessKey, PublishedAgent, PublishedTool, Run
from runs.states import ENDED, StepState
from runs.steps import Step
from runs.teams import RunTeams
from sayso import sizes
from sayso.exceptions import Conflict, Invalid
from sayso.options import UNDO_SUFFIX
from sayso.tools import Effect

MAX_WRITES = 2000
MAX_BYTES = 32 * 2**20
"""For the arguments and results of all the writes that one run undoes. Every replay of it reads them."""
_PER_QUERY = 500


class Standing(StrEnum):
    """Where a write stands with its undo."""

    READY = "ready"
    NO_UNDO = "no_undo"  # Its tool has no undo today, or its agent no longer has the tool.
    UNKNOWN = "unknown"  # Nobody knows whether the write happened.
    UNDOING = "undoing"
    UNDO_UNKNOWN = "undo_unknown"  # Nobody knows whether its undo happened.
    UNDONE = "undone"


WHY_NOT = {
    Standing.NO_UNDO: "has no undo",
    Standing.UNKNOWN: "may or may not have happened, which someone must settle first",
    Standing.UNDOING: "is being undone already",
    Standing.UNDO_UNKNOWN: "has an undo with an unknown outcome, which someone must settle first",
    Standing.UNDONE: "has been undone already",
}


@dataclass
class PastWrite:
    """A write that happened, or may have."""

    path: str
    """Its step's number. A child's write has the step that delegated before it, as in `3.1`."""
    run: Run
    step: Step
    standing: Standing = Standing.NO_UNDO
    undo_run: str = ""
    """The run that undid it, or is about to."""
    description: str = ""
    """What its undo does, in the words of the hook's docstring."""

    @property
    def key(self) -> str:
        """Its operation key. A fork's copy has the original's, since it is the same write."""
        assert self.step.intent
        return self.step.intent.data["key"]

    @property
    def summary(self) -> str:
        return next((each.data["summary"] for each in reversed(self.step.intents) if "summary" in each.data), "")

    @property
    def has_lost_result(self) -> bool:
        """Whether it is known to have happened, but not what it returned."""
        outcome = self.step.outcome
        return outcome.get("result") is None and (
            outcome.get("source") in ("person", "reconcile") or "unverified" in outcome
        )


def writes_of(run: Run, history: History) -> list[PastWrite]:
    """Return the writes of a run and of all the runs below it, newest first, with where each stands."""
    found = list(_writes(run, history, ""))
    # Steps are not in the order of time: the calls of a batch, and the children of a map, each go their own way.
    writes = sorted(found, key=lambda each: each.step.intents[-1].at)[::-1]
    _find_undos(writes)
    _find_requests(writes, {run.conversation, *history.originals})
    _find_holders(writes)
    return writes


def _writes(run: Run, history: History, above: str) -> Iterator[PastWrite]:
    children = Run.objects.filter(undoes=None, erased_at=None, steps__gt=0).in_bulk(
        [step.child for step in history.steps if step.child]
    )
    for step in history.steps:
        if child := children.get(step.child):
            yield from _writes(child, History.of(child), f"{above}{step.number}.")
        elif step.effect in (Effect.WRITE, Effect.IDEMPOTENT) and (step.doubts or has_happened(step)):
            yield PastWrite(f"{above}{step.number}", run, step, Standing.UNKNOWN if step.doubts else Standing.NO_UNDO)


def has_happened(step: Step) -> bool:
    """Check whether a step made a write itself. One that took an operator's or a duplicate's result did not."""
    is_own = step.outcome.get("source") not in ("operator", "duplicate")
    return bool(step.intent) and step.state is StepState.DONE and is_own


def undone_steps(steps: Sequence[Step]) -> set[int]:
    """Return the numbers of those of these steps whose writes have been undone."""
    made = {step.intent.data["key"]: step for step in steps if step.intent and has_happened(step)}
    return {made[key].number for key in business_keys.undone_among((step.tool, key) for key, step in made.items())}


def _find_undos(writes: list[PastWrite]) -> None:
    undos = PublishedTool.objects.in_bulk({each.step.tool + UNDO_SUFFIX for each in writes})
    agents = PublishedAgent.objects.in_bulk({each.run.agent for each in writes})
    for each in writes:
        undo, agent = undos.get(each.step.tool + UNDO_SUFFIX), agents.get(each.run.agent)
        if undo and agent and each.step.asked_tool in agent.tools and each.standing is Standing.NO_UNDO:
            each.standing, each.description = Standing.READY, undo.description


def _find_requests(writes: list[PastWrite], conversations: set[str]) -> None:
    """Mark the writes that an unfinished undo has yet to come to, and so has taken no business key for."""
    by_key = {each.key: each for each in writes}
    for undo in Run.objects.filter(undoes__conversation__in=conversations).exclude(state__in=ENDED).order_by("-id"):
        for wanted in request_of(undo)["writes"]:
            if write := by_key.get(wanted["key"]):
                write.standing, write.undo_run = Standing.UNDOING, undo.id


def _find_holders(writes: list[PastWrite]) -> None:
    """Mark the writes whose undo holds a business key, whichever run or fork it was asked of."""
    by_digest = {business_keys.undo_digest(each.step.tool, each.key): each for each in writes}
    digests, history_of = list(by_digest), cache(History.of)
    for start in range(0, len(digests), _PER_QUERY):
        for holder in BusinessKey.objects.filter(digest__in=digests[start : start + _PER_QUERY]).select_related("run"):
            write, undo = by_digest[holder.digest], business_keys.step_holding(holder, history_of)
            if undo and business_keys.done_at(undo):
                write.standing, write.undo_run = Standing.UNDONE, holder.run_id
            elif undo and not undo.settled:
                write.standing = Standing.UNDO_UNKNOWN if undo.state is StepState.UNKNOWN else Standing.UNDOING
                write.undo_run = holder.run_id


def request_of(undo: Run) -> events.UndoRequested:
    """Return what an undo run was asked to undo."""
    [record] = Journal(undo).select(type=Type.UNDO_REQUESTED)
    assert record.type is Type.UNDO_REQUESTED
    return record.data


def choose(writes: list[PastWrite], steps: Sequence[int | str] | None) -> list[PastWrite]:
    """Return the writes that `steps` names, or else all, less those that have no undo or are undone.

    A step that delegated stands for all of its child's writes. A write that is named by itself must have an undo.
    """
    named = {str(each).strip() for each in steps or ()}
    if steps is not None and not 0 < len(named) <= MAX_WRITES:
        raise Invalid.at({"steps": f"must name from 1 to {MAX_WRITES:,} steps"})
    for path in sorted(named - {path for each in writes for path in _paths_to(each)}):
        raise Invalid.at({"steps": f"step {path[:40]} is not a write that this run made"})
    chosen = [each for each in writes if steps is None or not named.isdisjoint(_paths_to(each))]
    for each in chosen:
        if each.standing is Standing.UNKNOWN or (each.standing is Standing.NO_UNDO and each.path in named):
            raise refusal_of(each)
    return [each for each in chosen if each.standing not in (Standing.NO_UNDO, Standing.UNDONE)]


def _paths_to(write: PastWrite) -> list[str]:
    numbers = write.path.split(".")
    return [".".join(numbers[: end + 1]) for end in range(len(numbers))]


def refusal_of(write: PastWrite) -> Conflict | Invalid:
    """Return the exception that says why a write cannot be undone now."""
    where = f" See run {write.undo_run}." if write.undo_run else ""
    message = f"Nothing was undone. Step {write.path} ({write.step.tool}) {WHY_NOT[write.standing]}.{where}"
    return Invalid(message, {"steps": "no undo"}) if write.standing is Standing.NO_UNDO else Conflict(message)


def request_for(chosen: list[PastWrite], among: list[PastWrite], asker: Run) -> events.UndoRequested:
    """Return the event's data that asks for these writes to be undone. It holds all that their hooks are given.

    Of another team's write it holds only where to find that, since the team of `asker` reads this event.
    """
    writes, teams = [_copy_of(each) for each in chosen], RunTeams()
    if len(writes) > MAX_WRITES or sizes.exceeds(writes, MAX_BYTES):
        most = f"{MAX_WRITES:,} writes, with {MAX_BYTES >> 20} MB of arguments and results"
        raise Invalid.at({"steps": f"one undo takes at most {most}. Name some of the steps, the newest first"})
    for write, each in zip(writes, chosen, strict=True):
        if not teams.may_tell(each.run, asker):
            write.update({"args": {}, "result": None, "summary": ""})
            write.update({"run": each.run.id, "through": teams.agent_giving_team(each.run)})
    left = {each.path for each in among if each.standing is not Standing.UNDONE} - {each.path for each in chosen}
    return {
        "writes": writes,
        "kept": [KeptWrite(step=each.path, tool=each.step.tool) for each in among if each.path in left],
    }


def _copy_of(write: PastWrite) -> WriteToUndo:
    return WriteToUndo(
        step=write.path,
        key=write.key,
        agent=write.run.agent,
        tool=write.step.tool,
        args=write.step.args,
        result=write.step.outcome.get("result"),
        lost_result=write.has_lost_result,
        summary=write.summary,
    )


def copied_in_full(writes: list[WriteToUndo]) -> list[WriteToUndo]:
    """Return these writes with all that `request_for` left out, for an undo run of their own team."""
    runs, history_of = Run.objects.in_bulk({each["run"] for each in writes if "run" in each}), cache(History.of)

    def read(path: str, run: Run) -> WriteToUndo:
        return _copy_of(PastWrite(path, run, history_of(run).steps[int(path.rpartition(".")[2]) - 1]))

    return [read(each["step"], runs[each["run"]]) if "run" in each else each for each in writes]
