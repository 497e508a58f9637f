"""Asks the user's application for its listing, checks it, and makes an `HttpTool` of each entry."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from typing import Any, cast

from sayso import codec
from sayso.calls import ToolCall
from sayso.exceptions import DefinitionError, Retryable, ToolError, Unanswered, suggest
from sayso.options import Breaker, Retry, check_name, check_type, refuse_unknown
from sayso.remote.http import Endpoints, HttpAnswer, HttpTool, ListedUndo, RemoteFailure, Sender, check_url
from sayso.schemas import Annotation, not_json
from sayso.tools import Options, Tool, defining

LIST_SECONDS = 10
MAX_LISTING_BYTES = 4 * 2**20
MAX_TOOLS = 1000
_FIELDS = ("name", "description", "schema", "result_schema", "hooks", "options", "undo")
_HOOKS = ("preview", "reconcile", "undo")


class Application:
    """The user's application, at the URL where it serves its tools."""

    def __init__(self, url: str, signing_key: str, headers: Mapping[str, str] | None) -> None:
        self.url = check_url("its URL", url)
        self.host = self.url.netloc.decode()
        """What messages call it. The rest of a URL may hold a credential."""
        self._sender = Sender(signing_key, headers)
        self._endpoints = Endpoints(url, None, None, signing_key, headers)
        self._valid: bytes | None = None

    def fetch(self) -> bytes:
        """Ask for the listing, and return it if it is valid. Otherwise raise `DefinitionError`."""
        asked = {"tool": "", "purpose": "list", "args": {}}
        request = self._sender.post(self.url, asked, ToolCall(key="listing"), LIST_SECONDS, MAX_LISTING_BYTES)
        try:
            with ThreadPoolExecutor(1) as thread:  # This one may have an event loop already.
                answer = thread.submit(asyncio.run, request).result()
        except (Retryable, Unanswered) as error:
            raise DefinitionError(f"{str(error).removesuffix('.')}.") from None
        if answer.body is None:
            raise DefinitionError(f"The answer of {self.host} is larger than {MAX_LISTING_BYTES >> 20} MB.")
        try:
            answer.result(writes=False)
        except (ToolError, Retryable, Unanswered, RemoteFailure) as error:
            raise DefinitionError(f"{str(error).removesuffix('.')}. {self._likely_cause(answer)}".strip()) from None
        if answer.body != self._valid:
            self.tools_in(answer.body)
            self._valid = answer.body
        return answer.body

    def tools_in(self, listing: bytes, prefix: str = "") -> dict[str, Tool]:
        """Return a listing's tools by the application's names for them. If any is not valid, refuse them all."""
        tools: dict[str, Tool] = {}
        with defining(f"The listing of {self.host} is not valid"):
            for entry in _entries(listing):
                if (name := check_name("a tool", entry.get("name"))) in tools:
                    raise DefinitionError(f"it has two tools named {name!r}.")
                tools[name] = self._tool(entry, prefix)
        return tools

    def _tool(self, entry: dict[str, Any], prefix: str) -> Tool:
        name, hooks, returns = entry["name"], entry.get("hooks", []), entry.get("result_schema")
        with defining(f"Tool {name!r}"):
            refuse_unknown("it", entry.keys() - _FIELDS, _FIELDS)
            check_type("hooks", hooks, list, 'a list, like ["preview"]')
            if strangers := [hook for hook in hooks if hook not in _HOOKS]:
                raise DefinitionError(f"{strangers[0]!r} is not a hook. {suggest(strangers[0], _HOOKS)}")
            check_type("schema", entry.get("schema"), dict, "a JSON Schema")
            check_type("result_schema", {} if returns is None else returns, dict, "a JSON Schema")
            options = _options(entry.get("options", {}), entry["schema"])
            undo = _undo(entry.get("undo", {}))
        at = self._endpoints._replace(
            preview_url=self._endpoints.url if "preview" in hooks else None,
            reconcile_url=self._endpoints.url if "reconcile" in hooks else None,
            undo_url=self._endpoints.url if "undo" in hooks else None,
        )
        tool = HttpTool(prefix + name, entry.get("description", ""), entry["schema"], at, options, name, undo)
        if returns:  # The application has checked the result against its own type.
            tool.returns = Annotation(Any)
            tool.returns.schema = returns
        return tool

    def _likely_cause(self, answer: HttpAnswer) -> str:
        if answer.status in (301, 307, 308, 404, 500) and not self.url.path.endswith("/"):
            return "If the route ends with a slash, the URL must too: Django's APPEND_SLASH cannot redirect a POST."
        return {
            200: "Check that the URL leads to the tools, and that no sign-in page is in the way.",
            301: "If the application insists on HTTPS, give its https:// address.",
            302: "If that is to a sign-in page, let this URL through: the signature takes the place of signing in.",
            400: "With Django, check that ALLOWED_HOSTS has this host.",
            401: "Give app_tools and Tools the same signing key, and check both clocks.",
            403: "Exempt this URL from CSRF and sign-in checks, as tools.django_view is.",
            404: "Check the URL, and that the application's sayso-client has Tools.tool.",
        }.get(answer.status, "")


def _entries(listing: bytes) -> list[dict[str, Any]]:
    try:
        data = codec.loads(listing)
    except (ValueError, RecursionError):
        raise DefinitionError("it is not JSON.") from None
    entries = data.get("tools") if isinstance(data, dict) else None
    if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
        raise DefinitionError('it must be like {"tools": [{"name": ..., "schema": ...}]}.')
    if not entries:
        raise DefinitionError("it has no tools. Check that the application imports the module with @tools.tool.")
    if len(entries) > MAX_TOOLS:
        raise DefinitionError(f"it has more than {MAX_TOOLS:,} tools.")
    for entry in entries:
        for place, problem in not_json(entry, (str(entry.get("name"))[:64],), codec.MAX_DEPTH):
            raise DefinitionError(f"{place} {problem}.")
        if "\0" in str(entry.get("description")):
            raise DefinitionError(f"the description of {entry.get('name')!r} holds a NUL character.")
    return entries


def _undo(listed: Any) -> ListedUndo:
    check_type("undo", listed, dict, 'like {"description": "Cancels the refund."}')
    refuse_unknown("undo", listed.keys() - ListedUndo._fields, ListedUndo._fields)
    undo = ListedUndo(**listed)
    check_type("The description of its undo", undo.description, str, "text")
    check_type("needs_result", undo.needs_result, bool, "true or false")
    return undo._replace(description=codec.plain(undo.description))


def _options(listed: Any, schema: dict[str, Any]) -> Options:
    """Turn listed options into a hosted tool's. `Tool` checks the rest."""
    check_type("options", listed, dict, 'like {"effect": "read"}')
    options = dict(listed)
    for option, kind in (("retry", Retry), ("breaker", Breaker)):
        if isinstance(given := options.get(option), dict):
            refuse_unknown(option, given.keys() - vars(kind()).keys(), vars(kind()))
            options[option] = kind(**given)
    known = schema.get("properties")
    for option in ("key", "secret"):
        names = options.get(option) or []
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise DefinitionError(f"{option} must be a list of the tool's argument names.")
        if strangers := [name for name in names if isinstance(known, dict) and name not in known]:
            raise DefinitionError(f"{option} names {strangers[0]!r}, which is not an argument.")
    options["key"] = itemgetter(*options["key"]) if options.get("key") else None
    return cast(Options, options)
