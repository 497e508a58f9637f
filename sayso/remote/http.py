"""`Tool.http`: a tool in the user's own application, reached by a signed POST."""

import asyncio
import base64
import json
import math
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from http.client import responses
from typing import Any, NamedTuple, NoReturn

import httpx
from standardwebhooks import Webhook

from sayso import codec, files, sizes
from sayso.calls import MAX_ATTACHED_BYTES, Happened, NotHappened, Preview, ToolCall
from sayso.exceptions import DefinitionError, Retryable, ToolError, Unanswered, Unverified, suggest
from sayso.files import File
from sayso.tools import Effect, Options, Tool, defining, refuse_remote_workspace
from sayso.undo import Undo

_CONNECT_SECONDS = 10
_SHORTEST_KEY = 16
_ACTING = ("call", "undo")
"""The purposes of a request that may change something."""
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)


class Endpoints(NamedTuple):
    url: str
    preview_url: str | None
    reconcile_url: str | None
    signing_key: str
    headers: Mapping[str, str] | None
    undo_url: str | None = None


class ListedUndo(NamedTuple):
    """What a listing says of a tool's undo."""

    description: str = ""
    needs_result: bool = False


class HttpTool(Tool):
    """`listed_as` is the application's name for a tool that came from its listing."""

    def __init__(
        self,
        name: str,
        description: str,
        schema: dict[str, Any],
        at: Endpoints,
        options: Options,
        listed_as: str = "",
        undo: ListedUndo = ListedUndo(),  # noqa: B008 - It is immutable.
    ) -> None:
        super().__init__(name=name, description=description, schema=schema, function=self._call, **options)
        self._listed_as = listed_as
        with defining(f"Tool {name!r}"):
            refuse_remote_workspace(self.effect)
            self._sender = Sender(at.signing_key, at.headers)
            self._urls = {"call": check_url("url", at.url)}
            for purpose, given, hook in (
                ("preview", at.preview_url, self._preview),
                ("reconcile", at.reconcile_url, self._reconcile),
            ):
                if given is not None:
                    self._urls[purpose], self.hooks[purpose] = check_url(f"{purpose}_url", given), hook
            if at.undo_url is not None:
                self._urls["undo"], self.reversible = check_url("undo_url", at.undo_url), True
                self.undone_by = Undo(self, self._undo, self._undo, undo.description, needs_result=undo.needs_result)

    async def _call(self, args: dict[str, Any], call: ToolCall) -> Any:
        writes = self.effect is not Effect.READ
        answer = await self._post("call", args, call, _MAX_ANSWER_BYTES)
        result = _with_files(answer, answer.result(writes=writes, is_repeat=writes and call.attempt > 1), writes)
        if answer.unverified:
            raise Unverified(answer.unverified[:2000], result)
        return result

    async def _preview(self, args: dict[str, Any], call: ToolCall, result: None) -> Any:
        return parse_preview(
            (await self._post("preview", args, call, MAX_ATTACHED_BYTES * 3 // 2)).result(writes=False)
        )

    async def _reconcile(self, args: dict[str, Any], call: ToolCall, result: None) -> Any:
        answer = await self._post("reconcile", args, call, _MAX_ANSWER_BYTES)
        return parse_reconcile_answer(_with_files(answer, answer.result(writes=False), writes=False))

    async def _undo(self, args: dict[str, Any], call: ToolCall, result: Any) -> Any:
        answer = await self._post("undo", args, call, _MAX_ANSWER_BYTES, result=result, undoes=call.undoes)
        return _with_files(answer, answer.result(writes=True, is_repeat=call.attempt > 1), writes=True)

    async def _post(self, purpose: str, args: dict[str, Any], call: ToolCall, limit: int, **more: Any) -> "HttpAnswer":
        if purpose in _ACTING and call.cancelled:
            raise Retryable("Not started: the attempt was given up first.")
        args = files.to_wire(args)
        request = {"tool": self._listed_as or self.name, "purpose": purpose, "args": args, "effect": self.effect.value}
        request |= files.to_wire(more)
        return await self._sender.post(self._urls[purpose], request, call, self.timeout, limit, late=LATE_SECONDS)


class Sender:
    """Signs and sends requests to one application."""

    def __init__(self, signing_key: str, headers: Mapping[str, str] | None) -> None:
        self._signer, self._headers = _signer(signing_key), check_headers(headers)

    async def post(
        self, url: httpx.URL, request: dict[str, Any], call: ToolCall, seconds: float, limit: int, late: float = 0
    ) -> "HttpAnswer":
        """Send a request that expires in `seconds`, and listen for `late` more. Read up to `limit` bytes."""
        body, headers = self._signed(request, call, seconds)
        host = url.netloc.decode()  # The rest of a URL may hold a credential.
        # Connecting gives up before the engine does, so that a host which is down never makes an unknown outcome.
        patience = httpx.Timeout(None, connect=min(_CONNECT_SECONDS, seconds / 2))
        try:
            # A connection of its own: one that the other side closed while it was idle would look like a lost answer.
            async with (
                asyncio.timeout(seconds + late),
                httpx.AsyncClient(verify=_ssl_context(), timeout=patience, follow_redirects=False) as client,
                client.stream("POST", url, content=body, headers=headers) as response,
            ):
                media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
                after, doubt = response.headers.get("retry-after"), response.headers.get("sayso-unverified")
                content = await _read_up_to(response, limit)
                return HttpAnswer(host, response.status_code, media_type, after, content, doubt)
        except _NEVER_SENT as error:
            raise Retryable(f"{host} could not be reached: {str(error) or type(error).__name__}") from None
        except (httpx.TransportError, TimeoutError) as error:
            raise Unanswered(f"No whole answer came from {host} ({type(error).__name__}).") from None

    def _signed(self, request: dict[str, Any], call: ToolCall, seconds: float) -> tuple[str, httpx.Headers]:
        """Return the body and the signed headers of a request.

        The signature does not cover the URL, so the body names tool and purpose: a preview cannot pass as a call.
        """
        purpose, now = request["purpose"], datetime.now(UTC)
        about_call = {
            "key": call.key,
            "context": call.context,
            "run": call.run_id,
            "attempt": call.attempt,
            "requester": call.requester,
            "expires": math.ceil(now.timestamp() + seconds),
        }
        body = codec.dumps(codec.exact(request | about_call))
        message_id = call.key if purpose in _ACTING else f"{call.key}-{purpose}-{now.timestamp() * 1e6:.0f}"
        headers = httpx.Headers({"user-agent": "Sayso", "accept": "application/json"})
        headers.update(self._headers)
        headers.update(
            {
                "content-type": "application/json",
                "accept-encoding": "identity",  # A compressed answer has no bound on its size.
                "webhook-id": message_id,
                "webhook-timestamp": str(int(now.timestamp())),
                "webhook-signature": self._signer.sign(message_id, now, body),
            }
        )
        if purpose in _ACTING:  # On the others, a cache of keys would answer a call with its preview.
            headers["Idempotency-Key"] = call.key
        if call.traceparent:
            headers["traceparent"] = call.traceparent
        return body, headers


def check_url(what: str, given: object) -> httpx.URL:
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(str(given).strip())
        if url.scheme in ("http", "https") and url.host and (url.port is None or 0 < url.port < 2**16):
            return url
    raise DefinitionError(f"{what} must start with https:// or http:// and name a host.")


def check_headers(given: Mapping[str, str] | None) -> dict[str, str]:
    if given is None or isinstance(given, Mapping):
        headers = {str(name).strip(): str(value).strip() for name, value in (given or {}).items()}
        if all(text.isascii() and text.isprintable() for pair in headers.items() for text in pair):
            return headers
    raise DefinitionError('headers must be lines of ASCII text by name, like {"Authorization": "Bearer ..."}.')


def _signer(key: object) -> Webhook:
    text = key.strip() if isinstance(key, str) else ""
    with suppress(ValueError):
        secret = base64.b64decode(f"{text[6:]}==") if text.startswith("whsec_") else text.encode()
        if len(secret) >= _SHORTEST_KEY:
            return Webhook(secret)
    raise DefinitionError(
        f"signing_key must be a secret of at least {_SHORTEST_KEY} bytes, as text or as whsec_ and base64. "
        "`sayso keys generate` prints one."
    )


async def _read_up_to(response: httpx.Response, limit: int) -> bytes | None:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


# What an application's answer means: a result, "nothing happened", or "nobody knows".

MAX_RESULT_BYTES = 2**20
"""Not counting its files."""
_MAX_ANSWER_BYTES = MAX_RESULT_BYTES + files.MAX_ENCODED_BYTES
LATE_SECONDS = 60
"""How long after its timeout a write's answer is still listened for."""

_TURNED_AWAY = (408, 425, 429)
_MOVED = (301, 307, 308)  # 302 and 303 are also how a form says "done, now look there".
_OWN_FAILURES = (500, 501, 503)  # Any other may be a gateway's, with the application still at work behind it.
_PREVIEW_FIELDS = ("summary", "changes", "basis", "code", "diff", "links", "attachments")


class RemoteFailure(Exception):
    """The other program has finished with the call, and does not say that nothing happened."""

    def __init__(self, message: str, retry_after: str | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class HttpAnswer:
    host: str
    status: int
    media_type: str
    retry_after: str | None
    body: bytes | None
    """None if it was larger than allowed."""
    unverified: str | None = None
    """What the application says is wrong with the result of a call that did run."""

    def result(self, *, writes: bool, is_repeat: bool = False) -> Any:
        """Return the answer's value, or raise the exception that says whether the call may have had an effect."""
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


def _with_files(answer: HttpAnswer, value: Any, writes: bool) -> Any:
    """Return an answer's value with its files decoded. Only they may take it past `MAX_RESULT_BYTES`."""
    found: dict[str, File] = {}
    with suppress(RecursionError):
        value = files.from_wire(value)
    if len(answer.body or b"") > MAX_RESULT_BYTES and (sizes.exceeds(value, MAX_RESULT_BYTES, found) or not found):
        raise too_large(writes)
    return value


def too_large(writes: bool) -> ToolError:
    message = "Its answer is larger than Sayso accepts, and was dropped."
    return Unverified(message) if writes else ToolError(message)


def parse_preview(value: Any) -> Preview:
    """Parse the JSON from a preview URL."""
    if not isinstance(value, dict):
        return Preview(value)
    for name in value.keys() - _PREVIEW_FIELDS:  # A misspelt `basis` would quietly switch the re-check off.
        raise ToolError(f"A preview has no {name[:64]!r}. {suggest(name, _PREVIEW_FIELDS)}")
    attached = [
        each if isinstance(each, File) else File(**{**each, "data": base64.b64decode(each["data"])})
        for each in files.from_wire(value.get("attachments") or ())
    ]
    return Preview(**{"summary": "", **value, "attachments": attached})


def parse_reconcile_answer(value: Any) -> Happened | NotHappened | None:
    """Parse the JSON from a reconcile URL. Only a literal false lets a write run again."""
    match value:
        case {"happened": True}:
            return Happened(value.get("result"))
        case {"happened": False}:
            return NotHappened()
        case {"happened": None} | None:
            return None
    raise ToolError('The reconcile URL must answer {"happened": true, false or null}.')
