"""What an application's answer to `Tool.http` means: a result, "nothing happened", or "nobody knows"."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass
from http.client import responses
from typing import Any, NoReturn

from sayso import codec
from sayso.calls import Happened, NotHappened
from sayso.errors import Retryable, ToolError, Unanswered, Unverified, suggest
from sayso.previews import File, Preview

MAX_RESULT_BYTES = 2**20
LATE_SECONDS = 60
"""How long after its timeout a write's answer is still listened for."""

_TURNED_AWAY = (408, 425, 429)
_MOVED = (301, 307, 308)  # 302 and 303 are also how a form says "done, now look there".
_OWN_FAILURES = (500, 501, 503)  # Any other may be a gateway's, with the application still at work behind it.
_PREVIEW_FIELDS = ("summary", "changes", "basis", "code", "links", "attachments")


class RemoteFailure(Exception):
    """The other program has finished with the call, and does not say that nothing happened."""

    def __init__(self, message: str, retry_after: str | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Answer:
    host: str
    status: int
    media_type: str
    retry_after: str | None
    body: bytes | None
    """None if it was larger than allowed."""

    def result(self, *, writes: bool, is_repeat: bool = False) -> Any:
        if not 200 <= self.status < 300:
            self._fail(is_repeat)
        if self.media_type != "text/html":  # A sign-in page in front of the application also says 200.
            if self.body is None:
                raise too_large(writes)
            with suppress(ValueError, RecursionError):
                return codec.loads(self.body) if self.body.strip() else None
            if self.media_type == "text/plain":
                return self.body.decode(errors="replace")
        raise RemoteFailure(f"{self.host} answered {self.status} with something other than JSON or plain text.")

    def _fail(self, is_repeat: bool) -> NoReturn:
        status = self.status
        said = f"{self.host} answered {status} {responses.get(status, '')}".strip()
        if 300 <= status < 400:
            message = f"{said}. Redirects are not followed: give the final URL."
            raise ToolError(message) if status in _MOVED else RemoteFailure(message)
        message = f"{said}: {reason}" if (reason := self._reason()) else f"{said}."
        if status in _TURNED_AWAY:
            again = Retryable(message)
            vars(again)["retry_after"] = self.retry_after  # Seconds or a date: the engine reads either.
            raise again
        # To a key that it has seen before, 409 is how a server says that the first request is still under way.
        if status < 500 and not (status == 409 and is_repeat):
            raise ToolError(message)
        if status in _OWN_FAILURES:
            raise RemoteFailure(message, self.retry_after)
        raise Unanswered(message)

    def _reason(self) -> str:
        with suppress(ValueError, RecursionError, AttributeError):
            problem = json.loads(self.body or b"")
            return str(problem.get("error") or problem.get("detail") or problem.get("message") or problem)[:2000]
        return (self.body or b"").decode(errors="replace").strip()[:2000] if self.media_type == "text/plain" else ""


def too_large(writes: bool) -> ToolError:
    message = "Its answer is larger than Sayso accepts, and was dropped."
    return Unverified(message) if writes else ToolError(message)


def preview_in(value: Any) -> Preview:
    if not isinstance(value, dict):
        return Preview(value)
    for name in value.keys() - _PREVIEW_FIELDS:  # A misspelt `basis` would quietly switch the re-check off.
        raise ToolError(f"A preview has no {name[:64]!r}. {suggest(name, _PREVIEW_FIELDS)}")
    files = [File(**{**each, "data": base64.b64decode(each["data"])}) for each in value.get("attachments") or ()]
    return Preview(**{"summary": "", **value, "attachments": files})


def finding_in(value: Any) -> Happened | NotHappened | None:
    """Only a literal false lets a write run again."""
    match value:
        case {"happened": True}:
            return Happened(value.get("result"))
        case {"happened": False}:
            return NotHappened()
        case {"happened": None} | None:
            return None
    raise ToolError('The reconcile URL must answer {"happened": true, false or null}.')
