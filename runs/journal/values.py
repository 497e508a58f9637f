"""The types of the values inside events' data, and the mark for a field that is safe to show."""

from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired, TypeVar

from typing_extensions import TypedDict

_T = TypeVar("_T")
SAFE = "safe to show"
Safe = Annotated[_T, SAFE]
"""Marks a field that is shown as it is stored, such as an id, a code, a count or a name from the agent's code.

Every other field has secrets and redaction patterns hidden in it before anyone sees it. A field whose type is one of
this module's, or a list of them, is masked by the marks on that type's own fields.
"""


class AnswerCall(TypedDict, total=False, closed=True):
    """What it takes to send a final answer back to the model as the tool call that it came as."""

    id: Safe[str]
    provider: dict[str, Any]


class Part(TypedDict, closed=True):
    """A piece of a model's reply. A call has `id`, `tool` and `args`, and the other kinds have `text`."""

    kind: Safe[Literal["text", "thinking", "call"]]
    text: NotRequired[str]
    id: NotRequired[Safe[str]]
    tool: NotRequired[Safe[str]]
    args: NotRequired[Any]
    provider: NotRequired[dict[str, Any]]
    """What the provider needs to be sent back with this part, such as a signature of its reasoning."""
    call: NotRequired[AnswerCall]


class KeptWrite(TypedDict, closed=True):
    """Names a write of a run. A child's has the step that delegated before its own, as in `3.1`."""

    step: Safe[str]
    tool: Safe[str]


class WriteToUndo(TypedDict, closed=True):
    """A write as it really ran, copied for its undo."""

    step: Safe[str]
    key: Safe[str]
    agent: Safe[str]
    tool: Safe[str]
    args: dict[str, Any]
    result: Any
    lost_result: Safe[bool]
    summary: str
    run: NotRequired[Safe[str]]
    through: NotRequired[Safe[str]]
    """For another team's write, which is not copied: the run that made it, and the agent that gives that its team."""


class CopiedMessage(TypedDict, closed=True):
    """A message that a fork copied from the runs that its original continued."""

    kind: Safe[str]
    text: NotRequired[str]
    parts: NotRequired[list[Part]]
    provider: NotRequired[Safe[str | None]]
    results: NotRequired[list[str]]
    files: NotRequired[Any]
    """The files of a request, or a list of them for each result."""


class Message(TypedDict, closed=True):
    """A message of an outside agent's own conversation."""

    role: Safe[str]
    content: str


Piece = int | list[int]
"""A part of a sequence: so many new items, or `[start, end]` of an earlier sequence. See `runs.journal.splices`."""


class TextEdit(TypedDict, closed=True):
    """Says that the message with the index `at` is stored as only what differs from an earlier one."""

    at: int
    of: list[int]
    """The earlier message's event, and its index there."""
    pieces: list[Piece]


class Fork(TypedDict, total=False, closed=True):
    """How a fork differs from its original."""

    step: Safe[int]
    """The first step that it does afresh."""
    began: Safe[datetime]
    """When the original began."""
    by: Safe[str]
    instructions: str
    model: Safe[str]


class ChildWrite(TypedDict, closed=True):
    """A write that a child run, or one of its descendants, made or may have made."""

    run_id: Safe[str]
    tool: Safe[str]
    args: Any
    result: Any
    status: Safe[str]
    """done, unverified or unknown."""


class Checkpoint(TypedDict, closed=True):
    """How an event moved a workspace from one snapshot to another. An empty id is that of the empty workspace."""

    origin: Safe[str]
    """The snapshot that the conversation began with."""
    before: Safe[str]
    after: Safe[str]
    added: Safe[int]
    """How many files, folders and links it added."""
    changed: Safe[int]
    removed: Safe[int]


class FirstCall(TypedDict, closed=True):
    """The earlier call with the same business key, whose result a duplicate takes."""

    run: Safe[str]
    step: Safe[int]
    args: Any
    own: NotRequired[Safe[bool]]
    """It was made for the same requester and context. Otherwise none of this is shown."""


class HeardSignal(TypedDict, closed=True):
    """Which signal a step's result is the data of, and who sent it when."""

    id: Safe[str]
    by: Safe[str]
    via: Safe[str]
    at: Safe[datetime]


class IgnoredSignal(TypedDict, closed=True):
    """A signal that had the right key, from a sender whom the run does not hear."""

    by: Safe[str]
    at: Safe[datetime]


class PreviewFile(TypedDict, closed=True):
    """A file attached to a preview. Its bytes are a blob, or for an approval of Sayso 0.1.0 an `Attachment`."""

    name: str
    media_type: Safe[str]
    size: NotRequired[Safe[int]]
    sha256: NotRequired[Safe[str]]
    in_place: NotRequired[Safe[bool]]
    """Its bytes match its media type, so a page may display it."""


class ShownFile(TypedDict, closed=True):
    """A file that is shown beside an approval, and where it came from."""

    file: Any
    source: Safe[str]
    """arguments, request, earlier, parent or result."""
    tool: NotRequired[Safe[str]]
    untrusted: NotRequired[Safe[bool]]


class StoredPreview(TypedDict, total=False, closed=True):
    """The fields of a `sayso.Preview`, or only `error` if the tool's preview hook failed."""

    summary: str
    changes: dict[str, list[Any]]
    basis: Any
    code: Any
    diff: dict[str, list[str | None]]
    diff_notes: dict[str, list[str]]
    """What the texts cannot say, before and after, for the files that are not ordinary text."""
    diff_left_out: Safe[int]
    """How many of its files were too large to keep, and have only a note."""
    diff_digest: str
    """What the re-check compares. It is never shown beside masked text, since a guess could be tried against it."""
    links: Any
    attachments: list[PreviewFile]
    error: str


class Origin(TypedDict, closed=True):
    """Where the agent got one value of a call's arguments. All but `path` and `source` describe the event found."""

    path: list[str | int]
    source: Safe[str]
    run: NotRequired[Safe[str]]
    seq: NotRequired[Safe[int]]
    tool: NotRequired[Safe[str]]
    by: NotRequired[Safe[str]]
    at: NotRequired[Safe[datetime]]


class RefusedAnswer(TypedDict, closed=True):
    """An answer that the validators of its question's type refused, so that the question is asked again."""

    by: Safe[str]
    answer: Any
    problems: dict[str, str]
    """What is wrong, by place."""


class SpelledStep(TypedDict, closed=True):
    """A step as a workflow asked for it. `name` is its tool's, or says in words what it is."""

    name: Safe[str]
    args: Any
    step: NotRequired[Safe[int]]


class Mismatch(TypedDict, closed=True):
    """Where a workflow's code and its journal differ."""

    steps: Safe[list[int]]
    """The recorded steps that would have to be set aside for the code to go on."""
    recorded: list[SpelledStep]
    """The first few of them, as `today` has the first few of the `today_count` that the code asks for."""
    today: list[SpelledStep]
    today_count: Safe[int]
    obstacle: Safe[str]
    """Why they cannot be set aside. Empty if they can."""


class StoredGrant(TypedDict, closed=True):
    """An approver's leave for more calls of the tool that they approved, in the same conversation."""

    calls: Safe[int]
    until: Safe[datetime]
    same: dict[str, Any]
    """The value that each of these arguments must have."""
    total: dict[str, str]
    """The most that each of these arguments may add up to, in digits."""
    policy: Safe[str]
    policy_version: Safe[int]
    tool_digest: Safe[str]
    tainted: Safe[bool]
    """The run had read outsiders' text, and the giver was warned of that."""
    agents: Safe[list[str] | None]
    """Those that the giver's token was limited to, if it was."""
    releases: NotRequired[Safe[list[str]]]
    """The waiting approvals that it released."""


class StoredTerms(TypedDict, closed=True):
    """What a policy demanded when it asked for an approval: the fields of `approvals.terms.Terms`."""

    policy: Safe[str]
    version: Safe[int]
    sentence: Safe[str]
    notes: list[str]
    approvers: Safe[list[str]]
    quorum: Safe[int]
    self_approval: Safe[bool]
    editable: Safe[list[str] | None]
    bulk: Safe[bool]
    escalate: Safe[list[dict[str, Any]]]
    timeout: Safe[float]
    on_timeout: Safe[str]
    confirm: NotRequired[Safe[str]]


class StoredSignature(TypedDict, closed=True):
    """A passkey's signature of an approval. The last four fields are WebAuthn's, in base64url."""

    nonce: str
    rp_id: str
    origin: str
    chain_seq: int
    """The head of the admin chain, at which the passkey was the signer's."""
    credential_id: str
    authenticator_data: str
    client_data_json: str
    signature: str
