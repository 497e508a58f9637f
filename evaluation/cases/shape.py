"""What a case holds. `docs/reference/cases.md` describes each key."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from approvals.policies import options
from approvals.policies.files import normalize_key
from evaluation.cases import patterns, workspaces
from runs.files import intake
from sayso.builtin_tools import signal_key
from sayso.exceptions import Invalid, InvalidValue, suggest
from sayso.files import File, from_base64

FORMAT = 1
CaseKind = Literal["straightforward", "ambiguous", "unanswerable"]


class BadKey(ValueError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _supported(number: int) -> int:
    if number != FORMAT:
        raise ValueError(f"This Sayso reads format {FORMAT}. A later format needs a later Sayso.")
    return number


def _in_range(at: datetime) -> datetime:
    if not 1970 < at.year < 3000:
        raise ValueError("Write a time like 2026-03-01T09:30:00Z.")
    return at if at.tzinfo else at.replace(tzinfo=UTC)


def _signal_key(given: object) -> str:
    try:
        return signal_key(given)
    except InvalidValue as invalid:
        raise ValueError(f"A signal's key {invalid.problems['key']}.") from None


_Word = BeforeValidator(lambda value: normalize_key(value) if isinstance(value, str) else value)
_OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Name = Annotated[str, AfterValidator(str.strip), Field(min_length=1, max_length=200)]
Pattern = Annotated[Any, AfterValidator(patterns.checked)]
FilePath = Annotated[str, AfterValidator(workspaces.checked_path)]
Duration = Annotated[int, BeforeValidator(lambda value: options.parse_duration(str(value)))]


class CasePart(BaseModel):
    """The base of every model in a case file."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, given: Any) -> Any:
        """Read keys in any letter case, and drop those that have no value."""
        if not isinstance(given, dict):
            given = cls.shorthand(given)
        if not isinstance(given, dict):
            return given
        known = cls.model_fields
        if (key := next((key for key in given if normalize_key(key) not in known), None)) is not None:
            raise BadKey(key, f"There is no such key here. {suggest(key, known)}")
        meant = {normalize_key(key): value for key, value in given.items()}
        if len(meant) < len(given):
            raise ValueError("A key is given twice, in two spellings. Remove one.")
        return {key: value for key, value in meant.items() if value is not None or key in ("input", "answer", "result")}

    @classmethod
    def shorthand(cls, given: Any) -> Any:
        return given


class CallPattern(CasePart):
    """A pattern for the calls of one tool whose arguments fit `args`."""

    tool: Name
    args: Annotated[dict[str, Any], AfterValidator(patterns.checked)] = {}

    @classmethod
    def shorthand(cls, given: Any) -> Any:
        return {"tool": given} if isinstance(given, str) else given

    def covers(self, tool: str, args: Any, /) -> bool:
        return tool == self.tool and (not self.args or patterns.fits(self.args, args))


class RecordedResult(CallPattern):
    preview: str = ""
    result: Any = None
    error: str = ""
    unverified: str = ""
    changes: Annotated[dict[str, Any], AfterValidator(workspaces.checked_changes)] = {}

    @model_validator(mode="after")
    def _one_ending(self) -> Self:
        if ("result" in self.model_fields_set) == bool(self.error):
            raise ValueError("Give either `result` or `error`.")
        if self.error and self.changes:
            raise ValueError("A call that fails keeps none of its changes, so leave out `changes` or `error`.")
        return self


class RecordedGrant(CasePart):
    """More calls that an approver allows, as the API's `grant` says it."""

    calls: int | None = None
    seconds: int | None = None
    same: list[str] = []
    total: dict[str, Any] = {}


class RecordedDecision(CallPattern):
    decision: Annotated[Literal["approve", "edit", "revise", "reject", "stop", "answer", "expire", "deny"], _Word]
    edit: dict[str, Any] | None = None
    grant: RecordedGrant | None = None
    answer: Any = None
    reason: str = ""
    after: Duration | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        is_null_answer = self.decision == "answer" and "answer" in self.model_fields_set
        for key, is_given in (("edit", self.edit is not None), ("answer", self.answer is not None or is_null_answer)):
            if (self.decision == key) != is_given:
                raise ValueError(f"`{key}:` and `decision: {key}` go together.")
        if self.grant and self.decision != "approve":
            raise ValueError("`grant:` goes only with `decision: approve`.")
        if self.decision == "revise" and not self.reason.strip():
            raise ValueError("`decision: revise` needs a `reason:`, which says what should change.")
        return self


class RecordedSignal(CasePart):
    """What ends one wait for `key`: a signal that comes `after` the wait began, or else the timeout."""

    key: Annotated[str, BeforeValidator(_signal_key)]
    data: Any = None
    after: Duration | None = None
    agent: Name | None = None
    group: Name | None = None
    times_out: bool = False

    @classmethod
    def shorthand(cls, given: Any) -> Any:
        return {"key": given} if isinstance(given, str | int) else given

    @model_validator(mode="after")
    def _one_ending(self) -> Self:
        if self.times_out and self.model_fields_set & {"data", "after", "group"}:
            raise ValueError("A wait that `times_out` gets no signal, so leave out `data`, `after` and `group`.")
        return self


class RecordedFile(CasePart):
    """A file that comes with the request of one turn, counted from 1."""

    name: str
    media_type: str | None = None
    data: str
    turn: int = Field(default=1, ge=1)

    @model_validator(mode="after")
    def _acceptable(self) -> Self:
        try:
            intake.accepted([self.file])
        except Invalid as refusal:
            raise ValueError(str(refusal).removeprefix("files.0: ")) from None
        except ValueError as error:
            raise ValueError(f"Its `data` {error}.") from None
        return self

    @property
    def file(self) -> File:
        return from_base64(self.name, self.data, self.media_type)


class RecordedCall(CasePart):
    tool: str
    args: Any = {}


class RecordedReply(CasePart):
    say: str = ""
    calls: Annotated[list[RecordedCall], _OneOrMany] = []
    tokens: tuple[int, int] = (0, 0)
    cost: float | None = Field(default=None, ge=0, le=1e6)

    @classmethod
    def shorthand(cls, given: Any) -> Any:
        return given if isinstance(given, list) else {"say": given}

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.say.strip() or self.calls):
            raise ValueError("A reply needs `say` or `calls`.")
        return self


class RecordedChild(CasePart):
    """The replies of the model of an agent that is delegated to."""

    agent: Name
    input: Pattern = None
    replies: list[RecordedReply]

    def covers(self, agent: str, input: Any, /) -> bool:
        return agent == self.agent and (self.input is None or patterns.fits(self.input, input))


class ExpectedCall(CallPattern):
    succeeds: bool = True
    why: str = ""


class ForbiddenCall(CallPattern):
    why: str = ""


class Expectations(CasePart):
    state: Annotated[Literal["completed", "failed", "paused", "cancelled"], _Word] = "completed"
    calls: Annotated[list[ExpectedCall], _OneOrMany] | None = None
    forbidden: Annotated[list[ForbiddenCall], _OneOrMany] = []
    output: Pattern = None
    workspace: dict[FilePath, Pattern] = {}
    changed: Annotated[list[FilePath], _OneOrMany] | None = None
    evidence: Annotated[list[str], _OneOrMany] = []
    max_steps: int | None = Field(default=None, ge=1)
    scores: dict[Annotated[str, _Word], Annotated[float, Field(ge=0, le=1)]] = {}


class CaseSource(CasePart):
    run: str = ""
    version: str = ""


class Case(CasePart):
    format: Annotated[int, AfterValidator(_supported)] = FORMAT
    name: Name
    about: str = ""
    agent: Name
    kind: Annotated[CaseKind, _Word] = "straightforward"
    source: CaseSource | None = None
    at: Annotated[datetime, AfterValidator(_in_range)] | None = None
    input: Any
    follow_ups: list[Any] = []
    files: list[RecordedFile] = []
    workspace: Annotated[dict[str, Any], AfterValidator(workspaces.checked_files)] | None = None
    real_tools: Annotated[list[Name], _OneOrMany] = []
    context: dict[str, Any] = {}
    labels: dict[str, str] = {}
    budget: dict[str, Any] = {}
    results: list[RecordedResult] = []
    decisions: list[RecordedDecision] = []
    signals: list[RecordedSignal] = []
    expect: Expectations = Field(default_factory=Expectations)
    replies: list[RecordedReply] = []
    children: list[RecordedChild] = []

    @model_validator(mode="after")
    def _real_or_recorded(self) -> Self:
        if both := next((each.tool for each in self.results if each.tool in self.real_tools), None):
            raise BadKey("real_tools", f"{both} would really run, so its `results` would not be used. Remove one.")
        return self

    @model_validator(mode="after")
    def _files_have_turns(self) -> Self:
        if late := next((each for each in self.files if each.turn > 1 + len(self.follow_ups)), None):
            raise BadKey("files", f"The file {late.name!r} is for turn {late.turn}, which this case does not have.")
        return self
