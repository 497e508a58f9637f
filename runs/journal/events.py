"""The kinds of event, and the type of each one's encrypted `data`.

The data of `Type.CHILD_ENDED` is a `ChildEnded`, and so on. Secrets are masked in every field that is shown, unless
it is marked `Safe`. Stored events are never rewritten, so a field that is added later must be `NotRequired`.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from runs.journal.values import (
    Checkpoint,
    ChildWrite,
    CopiedMessage,
    FirstCall,
    Fork,
    HeardSignal,
    IgnoredSignal,
    KeptWrite,
    Message,
    Mismatch,
    Origin,
    Part,
    Piece,
    RefusedAnswer,
    Safe,
    ShownFile,
    StoredGrant,
    StoredPreview,
    StoredSignature,
    StoredTerms,
    TextEdit,
    WriteToUndo,
)
from sayso.exceptions import Misconfigured

FORMAT = 1
COPIED = "step.copied"
"""The stored type of a fork's copy of an event, so that no query takes it for something that happened."""
UPGRADES: dict[int, Callable[[str, dict[str, Any]], dict[str, Any]]] = {}
"""For each past format, the function that turns its data into the next one's."""

Doubt = Literal["returned", "running"]
"""Why an attempt may have landed: it ended without a clear answer, or it has not been seen to end."""


class Type(StrEnum):
    CREATED = "run.created"
    CLAIMED = "run.claimed"
    INHERITED = "run.inherited"
    WORKSPACE_SET = "run.workspace_set"
    UNDO_REQUESTED = "run.undo_requested"
    UNDO_NOTED = "run.undo_noted"
    PARKED = "run.parked"
    RELEASED = "run.released"
    PAUSED = "run.paused"
    RESUMED = "run.resumed"
    COMPLETED = "run.completed"
    FAILED = "run.failed"
    CANCELLED = "run.cancelled"

    REPLIED = "model.replied"
    MODEL_FAILED = "model.failed"

    PROPOSED = "call.proposed"
    BATCHED = "call.batched"
    ALLOWED = "call.allowed"
    DELAYED = "call.delayed"
    INTENDED = "call.intended"
    PROGRESS = "call.progress"
    RETRYING = "call.retrying"
    UNKNOWN = "call.unknown"
    NOT_HAPPENED = "call.not_happened"
    LATE = "call.late"
    MASKED = "call.masked"
    FELL_BACK = "call.fell_back"
    SUCCEEDED = "call.succeeded"
    CALL_FAILED = "call.failed"
    REFUSED = "call.refused"
    REPLACED = "call.replaced"

    CHILD_STARTED = "child.started"
    CHILD_ENDED = "child.ended"
    SAID = "thread.said"

    SLEPT = "sleep.started"
    WOKE = "sleep.ended"
    LISTENING = "signal.awaited"

    OPENED = "approval.opened"
    DECIDED = "approval.decided"
    COMMENTED = "approval.commented"
    ESCALATED = "approval.escalated"
    CLOSED = "approval.closed"
    GRANT_REVOKED = "approval.grant_revoked"


class _Event(TypedDict, total=False):
    flags: Safe[Sequence[str]]
    """Flags that the run gains with this event."""


# Runs


class ScheduledBy(TypedDict, closed=True):
    """The schedule that started a run, as it was then, and the tick."""

    id: str
    cron: str
    tz: str
    tick: str
    by: str
    """The operator who pressed Run now, or nothing."""


class Allowance(TypedDict, closed=True):
    """The budget of the chat token that started a turn, which the turn and its descendants spend from."""

    tokens: int
    cost: float | None
    shared_with: list[str]
    """The turns that the token had started before."""


class Created(_Event, closed=True):
    """A run was asked for. This is always its first event."""

    input: Any
    context: dict[str, Any]
    labels: Safe[dict[str, str]]
    budget: Safe[dict[str, Any]]
    """The limits that its caller set in place of the agent's own."""
    via: NotRequired[Safe[str]]
    request: NotRequired[Safe[str]]
    """A hash of a request that had an idempotency key, which tells a repeat from another request."""
    message: NotRequired[Safe[str]]
    """A keyed hash of the front end's message that began it, by which that is known when it is sent again."""
    ceilings: NotRequired[Safe[list[dict[str, Any]]]]
    """For a child: the `tokens` and `cost` that each ancestor's budget allowed."""
    allowance: NotRequired[Safe[Allowance]]
    schedule: NotRequired[Safe[ScheduledBy]]
    fork: NotRequired[Fork]
    forkers: NotRequired[Safe[list[str]]]
    """Who forked it or a run that it descends from, or pressed Run now for one. They count as its requesters."""
    originals: NotRequired[Safe[list[str]]]
    """The conversations that it, or a run that it descends from, was forked from."""
    earlier: NotRequired[list[CopiedMessage]]
    files: NotRequired[list[Any]]
    """The files that came with the request. Each is read back as a `FileReference`."""


class Claimed(_Event, closed=True):
    """A worker took the run's lease."""

    worker: Safe[str]
    until: Safe[datetime]
    recovered: Safe[bool]
    """The lease was taken over from a worker that was lost."""
    version: Safe[str]
    budget: Safe[dict[str, Any]]


class Inherited(_Event, closed=True):
    """The run took on the flags of an earlier run of its conversation."""

    run: Safe[str]


class WorkspaceSet(_Event, closed=True):
    """The run got the files that it starts from, or a resume took back what the `rewound` steps did to them."""

    workspace: Checkpoint
    rewound: NotRequired[Safe[list[int]]]


class UndoRequested(_Event, closed=True):
    """The run is to undo these writes of another, in this order. It comes before any step."""

    writes: list[WriteToUndo]
    kept: list[KeptWrite]
    """The other run's writes that will still stand."""


class UndoNoted(_Event, closed=True):
    """The turn began after an operator had undone these calls of earlier turns, which its model is told."""

    calls: list[str]


class Parked(_Event, closed=True):
    """The run gave up its lease to wait. The fields are those of `Waiting`."""

    reason: Safe[str]
    until: Safe[datetime | None]
    awaits: Safe[str]
    awaits_seq: Safe[int]
    approval: Safe[str]
    foreign: NotRequired[Safe[bool]]


class Released(_Event, closed=True):
    """The run gave up its lease, and is next due at `until`."""

    until: Safe[datetime | None]


class Paused(_Event, closed=True):
    """The run stopped until an operator resumes it."""

    reason: Safe[str]
    detail: str
    unsettled: NotRequired[Safe[bool]]
    """A write may have landed, and a worker must still find out."""
    awaits: NotRequired[Safe[str]]
    """The ancestor whose resumption also resumes this run."""
    version: NotRequired[Safe[str]]
    """The version of its agent that can still finish it."""
    mismatch: NotRequired[Mismatch]


class Resumed(_Event, closed=True):
    """An operator resumed the run. The event's step, if it has one, is tried afresh."""

    budget: Safe[dict[str, Any]]
    note: str
    afresh: NotRequired[Safe[str]]
    """If it was resumed with today's call: the version of its agent that is to make that call."""


class Completed(_Event, closed=True):
    """The run ended with an output."""

    output: Any
    why: NotRequired[Safe[str]]
    """Why an outside agent's thread ended, in Sayso's own words."""


class Failed(_Event, closed=True):
    """The run ended with an error. The event's step, if it has one, was the cause."""

    error: str
    traceback: NotRequired[str]


class Cancelled(_Event, closed=True):
    """The run was cancelled, or interrupted."""

    reason: str
    unsettled: Safe[bool]
    interrupted_by: NotRequired[Safe[str]]
    """The later turn of its conversation that took over."""


# Calls to models


class _ModelCall(_Event):
    model: Safe[str]
    attempt: Safe[int]
    cache_read_tokens: NotRequired[Safe[int]]
    cache_write_tokens: NotRequired[Safe[int]]
    instructions: NotRequired[str]
    """What the agent's instructions function returned, stored once for each version of the agent."""
    instructions_version: NotRequired[Safe[str]]
    files_withheld: NotRequired[Safe[list[str]]]
    """The hashes of the files that this model is not sent, because its provider refused a request that had them."""


class _Reply(TypedDict):
    parts: list[Part]
    output: NotRequired[Any]
    correction: NotRequired[str]


class ModelCall(_ModelCall, closed=True):
    """What is recorded of a call to a model, however it ended."""


class JudgedReply(_Reply, closed=True):
    """A reply with its `output`, a `correction` for the model, or neither if it calls tools."""


class Replied(_ModelCall, _Reply, closed=True):
    """A model replied."""

    provider: Safe[str | None]
    provider_details: NotRequired[dict[str, Any]]
    left_out: NotRequired[Safe[int]]
    """How much of the conversation the model was not shown, to fit its `window`."""
    window: NotRequired[Safe[int]]
    notes_read: Safe[int]
    """How many operators' notes the model was shown for the first time."""


STOPPED = "stopped"
"""The `fault` of a call that was given up because its run was cancelled. It is no failure of the model's."""


class ModelFailed(_ModelCall, closed=True):
    """A call to a model failed, or its reply could not be used."""

    fault: Safe[str]
    error: str
    retry_at: Safe[datetime]
    words: NotRequired[str]
    """With the fault `stopped`: what it had streamed of its reply by then."""


# Calls to tools


class _ToolStep(_Event, total=False):
    asked: Any
    """On a step's first event: the arguments as the agent gave them."""
    site: Safe[str]
    """On the first event of a step that a workflow took after a failure: the place in the code that asked."""
    batch: Safe[int]
    """On the first event of a call of `ctx.call_all`: the number of its batch's first step."""
    patches: Safe[Sequence[str]]
    """On a step's first event: the names for which `ctx.patched` was true since the step before it."""
    args: Any
    """The validated arguments, if they differ from those that the step had."""
    effect: Safe[str]


class StepFields(_ToolStep, closed=True):
    """What any event of a tool step may carry."""


class _Authority(TypedDict, total=False):
    policy: Safe[str]
    policy_version: Safe[int]
    amounts: dict[str, float]
    """The numbers among the call's arguments, to compare later calls with."""
    approvers: Safe[list[str]]
    stood_in: Safe[dict[str, str]]
    """For each of `approvers` who was a stand-in, whom they decided for."""
    grant: Safe[str]
    """The grant that stood in for an approval. Its giver is the one name in `approvers`."""
    limited: Safe[bool]
    """The call draws on a policy's limit."""


class _Clearance(_Authority, total=False):
    summary: str
    business: Safe[str]
    """The digest of the business key that the step holds from now on."""
    delayed: Safe[int]
    """How many seconds of a policy's `delay` the call has waited out."""


class _Declaration(TypedDict, total=False):
    reversible: Safe[bool]
    taints: Safe[bool]
    """The tool returns untrusted text."""
    description: Safe[str]
    schema: Safe[dict[str, Any]]
    secret: Safe[list[str]]
    preview: StoredPreview | None


class Declaration(_Declaration, closed=True):
    """What an outside agent declares of a tool that runs in its own process."""

    effect: Safe[str]


class Authority(_Authority, closed=True):
    """What is recorded of a policy's verdict on a call."""


class Clearance(_Clearance, closed=True):
    """What is recorded of a call that may start."""


class Proposed(_ToolStep, _Clearance, _Declaration, closed=True):
    """A call was asked for, and there is nothing else to record of it yet. An outside agent's declares its tool."""

    action: NotRequired[Safe[str]]


class Batched(_ToolStep, closed=True):
    """A call was asked for together with the one before it. The run's budget of steps counts only a batch's first."""


class Allowed(_ToolStep, _Clearance, closed=True):
    """An outside agent may claim the call."""


class Delayed(_ToolStep, _Authority, closed=True):
    """The call is cleared, and waits until a time so that a person can stop it. It always has its `args`."""

    seconds: Safe[int]
    until: Safe[datetime]
    preview: StoredPreview | None


class Intended(_ToolStep, _Clearance, closed=True):
    """An attempt at a write is about to start. It is committed first, so that a crash cannot hide the attempt."""

    attempt: Safe[int]
    key: Safe[str]
    worker: Safe[str]
    timeout: Safe[float]
    claim: NotRequired[Safe[str]]
    """The digest of an outside agent's claim key."""


class Progress(_ToolStep, closed=True):
    """A running tool reported its progress."""

    text: str


class _FailedAttempt(_ToolStep):
    error: str
    attempt: NotRequired[Safe[int]]
    traceback: NotRequired[str]
    doubt: NotRequired[Safe[Doubt | None]]
    over: NotRequired[Safe[bool]]
    """Only the other side can still be working on it."""
    uncounted: NotRequired[Safe[bool]]
    """It never started, so it does not count against the tool's attempts."""


class FailedAttempt(_FailedAttempt, closed=True):
    """What is recorded of an attempt that failed, whatever follows from it."""


class Retrying(_FailedAttempt, closed=True):
    """An attempt failed, and the call will be tried again."""

    retry_at: Safe[datetime]


class Unknown(_FailedAttempt, closed=True):
    """An attempt may have landed, and nobody knows whether it did."""

    retry_at: NotRequired[Safe[datetime | None]]
    left: NotRequired[Checkpoint]
    """The workspace as the attempt left it, which counts only if the write turns out to have happened."""


class CallFailed(_FailedAttempt, closed=True):
    """The call failed for good, and had no effect."""

    invalid: NotRequired[Safe[bool]]
    """The tool does not exist, or does not take these arguments."""
    untrusted_error: NotRequired[Safe[bool]]
    timed_out: NotRequired[Safe[bool]]
    """It waited for a signal, and none came."""
    ignored: NotRequired[list[IgnoredSignal]]
    free: NotRequired[Safe[bool]]


class NotHappened(_ToolStep, closed=True):
    """An attempt that was in doubt is now known not to have landed."""

    source: Safe[Literal["person", "reconcile", "late"]]


class Late(_ToolStep, closed=True):
    """An attempt answered after the run had stopped waiting for it."""

    attempt: Safe[int]
    ending: Safe[str]
    result: Any
    error: str
    doubt: Safe[Doubt | None]


class Masked(_Event, closed=True):
    """Secrets to hide wherever the conversation is shown: the names of secret arguments, and their values."""

    names: Safe[list[str]]
    values: list[str]


class FellBack(_ToolStep, closed=True):
    """The tool is unavailable, so the call goes to its fallback."""

    to: Safe[str]
    business: Safe[str]


class Succeeded(_ToolStep, closed=True):
    """The call has a result."""

    result: Any
    source: Safe[str]
    """Who gave it: tool, late, reconcile, person, operator, duplicate, answer, signal, memory or excerpt."""
    attempt: NotRequired[Safe[int]]
    unverified: NotRequired[str]
    """Why the result cannot be relied on, although the call ran."""
    untrusted: NotRequired[Safe[bool]]
    max_age: NotRequired[Safe[float]]
    workspace: NotRequired[Checkpoint]
    """What it changed in the workspace, if anything."""
    unsaved: NotRequired[Safe[bool]]
    """It may have changed the workspace, and that was not kept."""
    first: NotRequired[FirstCall]
    withheld: NotRequired[Safe[bool]]
    """The call is a duplicate of one whose result it may not know."""
    signal: NotRequired[HeardSignal]
    ignored: NotRequired[list[IgnoredSignal]]


class Refused(_ToolStep, _Authority, closed=True):
    """The call was refused, and did not run."""

    cause: Safe[Literal["person", "repeat", "policy", "expired", "unstable", "withdrawn"]]
    reason: str
    revise: NotRequired[Safe[bool]]
    """The person asked for changes, so the agent may propose the call again."""
    stopped: NotRequired[Safe[bool]]
    """The person stopped it during its delay."""
    for_user: NotRequired[Safe[str]]
    """They stopped it as the stand-in of this person."""
    via: NotRequired[Safe[str]]
    """The way in by which they stopped it."""


class Replaced(_Event, closed=True):
    """An operator set aside a step that was never attempted, since the workflow's code no longer asks for it."""


# Children, outside agents, sleeps and signals


class ChildStarted(_ToolStep, closed=True):
    """The step delegated to a child run, or that child was resumed."""

    child: Safe[str]
    free: NotRequired[Safe[bool]]
    """The step is not the first of its `map`, so the run's budget does not count it."""


class ChildEnded(TypedDict, closed=True):
    """A child run ended. Its usage and its flags count for this run too."""

    child: Safe[str]
    state: Safe[str]
    output: Any
    error: str | None
    flags: Safe[Sequence[str]]
    writes: list[ChildWrite]
    last: Safe[bool]
    """No child of its batch is still live. Otherwise `next` is one that is."""
    next: Safe[str | None]
    workspace: NotRequired[Checkpoint]
    """This run's workspace, with the changes of a child that completed."""
    interrupted: NotRequired[Safe[bool]]


class Said(_Event, closed=True):
    """An outside agent sent along new or changed messages of its conversation."""

    messages: list[Message]
    heard_person: Safe[bool]
    id: NotRequired[Safe[str]]
    base: NotRequired[Safe[int]]
    order: NotRequired[Safe[list[Piece]]]
    """The whole conversation, as pieces of `messages` and of the conversation of the event `base`."""
    last: NotRequired[Safe[list[int]]]
    """The event and the index of the conversation's last message, if that is not among `messages`."""
    edits: NotRequired[Safe[list[TextEdit]]]


class Slept(_Event, closed=True):
    """A workflow began to sleep."""

    seconds: Safe[float]
    until: Safe[datetime]
    patches: NotRequired[Safe[Sequence[str]]]


class Woke(_Event, closed=True):
    """A workflow's sleep ended."""


class Listening(_ToolStep, closed=True):
    """The step began to wait for a signal with this key, sent from `since` to `until`."""

    key: str
    since: Safe[datetime]
    until: Safe[datetime]
    senders: Safe[list[str]]
    """The groups that it hears, besides the run's requester and operators."""


# Approvals


class Opened(_ToolStep, _Declaration, closed=True):
    """A person was asked to approve an action, to answer a question, or to say whether a call happened.

    It holds all that they are shown. Every kind has `args`, `effect` and `preview`.
    """

    kind: Safe[str]
    terms: NotRequired[StoredTerms]
    """For an action or a question."""
    files: NotRequired[list[ShownFile]]
    more_files: NotRequired[Safe[int]]
    """How many files the conversation had besides those."""

    # For an action:
    changed: NotRequired[str]
    """Why an earlier approval, the one that this `supersedes`, no longer covers the call."""
    supersedes: NotRequired[Safe[str | None]]
    follows: NotRequired[Safe[str]]
    """The approval of an earlier call, rejected or sent back for changes, at which this is another try."""
    edit_undone: NotRequired[Safe[bool]]
    business: NotRequired[Safe[str]]
    origins: NotRequired[list[Origin]]
    unusual: NotRequired[Safe[list[dict[str, Any]]]]
    """How each unusual amount compares with those of the tool's recent calls."""
    done_by_original: NotRequired[Safe[bool]]
    agent_version: NotRequired[Safe[str]]
    delay: NotRequired[Safe[int]]
    """How many seconds the call is to wait once it is approved."""

    # For a question with a type, which has that type's `schema`:
    refused: NotRequired[RefusedAnswer]

    # For an unknown outcome:
    cause: NotRequired[str]
    reconcile: NotRequired[str]
    """What the tool's own check found."""
    key: NotRequired[Safe[str]]


class _Vote(_Event):
    reason: str
    warnings: NotRequired[list[str] | None]
    bulk: NotRequired[Safe[bool]]
    edit: NotRequired[dict[str, Any]]
    """The complete new arguments, with their `preview` if the editor saw one."""
    preview: NotRequired[StoredPreview | None]
    answer: NotRequired[Any]
    grant: NotRequired[StoredGrant]
    signature: NotRequired[Safe[StoredSignature]]
    for_user: NotRequired[Safe[str]]
    """The person who was away, if they decided as a stand-in. `absence` is then the id of that absence."""
    absence: NotRequired[Safe[int]]


class Vote(_Vote, closed=True):
    """What a person gave with their decision."""

    via: NotRequired[Safe[str]]


class Decided(_Vote, closed=True):
    """A person decided on an approval, in place of any earlier decision of theirs."""

    decision: Safe[str]
    via: Safe[str]
    chain_seq: NotRequired[Safe[int]]
    """The head of the admin chain, which fixes the rights that they held."""


class Commented(_Event, closed=True):
    """A person commented on an approval."""

    text: str


class Escalated(_Event, closed=True):
    """More people may now decide an approval."""

    to: Safe[list[str]]


class GrantRevoked(_Event, closed=True):
    """A person ended the grant that was given with an approval."""

    via: Safe[str]


class _Closing(_Event, total=False):
    reason: str
    grant: Safe[str]
    """The grant that released it, in place of a decision. `granted_by` comes with it."""
    granted_by: Safe[str]
    approvers: Safe[list[str]]
    """Those who consent to the step's present arguments. `edited` comes with it."""
    edited: Safe[bool]
    taken_back_by: Safe[str]
    args: Any
    """The arguments from before an edit that is undone."""
    edit_undone: Safe[bool]
    agent_version: Safe[str]
    """The new version of the agent, for which it was withdrawn."""
    interrupted: Safe[bool]
    """It was withdrawn because a later turn interrupted its run."""


class Closing(_Closing, closed=True):
    """What is recorded of why an approval closed."""


class Closed(_Closing, closed=True):
    """An approval closed. An approved one closes again if an approver changes their mind before the call starts."""

    state: Safe[str]


Data = (
    WorkspaceSet |
    Created | Claimed | Inherited | Parked | Released | Paused | Resumed | Completed | Failed | Cancelled | Replied
    | ModelFailed | Proposed | Batched | Allowed | Intended | Progress | Retrying | Unknown | NotHappened | Late
    | Masked | FellBack | Succeeded | CallFailed | Refused | ChildStarted | ChildEnded | Said | Slept | Woke | Opened
    | Delayed | Decided | Commented | Escalated | Closed | Listening | Replaced
    | GrantRevoked | UndoRequested | UndoNoted
)  # fmt: skip
"""The data of any event."""


def signatory(name: str, for_user: str | None) -> str:
    """Return a voter's name as the record words it, with whom they stood in for."""
    return f"{name} for {for_user}" if for_user else name


def signatories(data: Mapping[str, Any]) -> list[str]:
    """Return the `approvers` of an event's data in those words."""
    return [signatory(name, data.get("stood_in", {}).get(name)) for name in data.get("approvers", [])]


def upgrade(version: int, type: str, data: dict[str, Any]) -> dict[str, Any]:
    """Return the data of an event that was stored in an older format, as today's format has it."""
    if version > FORMAT:
        raise Misconfigured(f"This run was written by a newer Sayso (event format {version}). Upgrade this process.")
    for old in range(version, FORMAT):
        data = UPGRADES[old](type, data)
    return data
