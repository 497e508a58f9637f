"""`mcp_tools`: an MCP server's tools as Sayso's. The SDK is imported only once it is called."""

import hashlib
import logging
import os
import re
import shlex
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from sayso.exceptions import DefinitionError
from sayso.options import check_type
from sayso.remote.listed import ListedTools, check_names, loader
from sayso.signatures import SchemaSignature
from sayso.tools import Effect, Options, Tool, defining, refuse_remote_workspace

if TYPE_CHECKING:
    from mcp.types import Tool as Listed

    from sayso.remote.mcp_connections import Server, Transport

log = logging.getLogger(__name__)
Command = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class McpTools(ListedTools):
    """An MCP server's tools."""

    def __init__(self, named: dict[str, Tool], unusable: dict[str, str], close: Callable[[], None]) -> None:
        super().__init__(named)
        self._unusable = unusable
        self.close = close
        """Disconnect, and stop the server's process. The next call starts it again."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key in self._unusable:
            raise DefinitionError(f"The tool {key!r} cannot be used: {self._unusable[key]}")
        return super().__getitem__(key)


def mcp_tools(
    command_or_url: Command,
    effects: Mapping[str, str] | None = None,
    *,
    only: Sequence[str] | None = None,
    atomic: Sequence[str] = (),
    prefix: str = "",
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, str] | None = None,
    options: Mapping[str, Options] | None = None,
    **shared: Unpack[Options],
) -> McpTools:
    """Start or connect to an MCP server and list its tools. Any that `effects` does not name is a write.

    An error from a write is an unknown outcome, unless `atomic` names the tool as one that fails without any effect.
    A tool that cannot be used is left out, with a warning.
    """
    from sayso.remote.mcp_calls import Caller
    from sayso.remote.mcp_connections import Server, input_schema_of, submit

    with defining("mcp_tools"):
        if "effect" in shared:
            raise DefinitionError('give each tool its own effect, as in effects={"search": "read"}.')
        effects, options, stderr_tail = effects or {}, options or {}, deque[str](maxlen=3)
        check_type("effects", effects, Mapping, 'like {"search": "read"}')
        check_type("options", options, Mapping, 'like {"search": {"timeout": 5}}')
        only, atomic = [only] if isinstance(only, str) else only, [atomic] if isinstance(atomic, str) else atomic
        shown, transport = _transport(command_or_url, env, cwd, headers, stderr_tail)
        server, is_new = loader.get().server_for(repr((command_or_url, env, cwd, headers)), lambda: Server(transport))

        def close() -> None:
            submit(server.close()).result()

        try:
            listed = _listing(server, shown, stderr_tail)
            for what, names in {"effects": effects, "only": only, "atomic": atomic, "options": options}.items():
                check_names(what, names or (), listed)
            wanted = list(listed if only is None else dict.fromkeys(only))
            tools, unusable = {}, {}
            for name, own_name in _own_names(wanted, prefix).items():
                if reason := _why_unusable(listed[name]):
                    log.warning("The tool %r of the MCP server %s is left out: %s", name, shown, reason)
                    unusable[name] = reason
                    continue
                hints = listed[name].annotations
                chosen: Options = {
                    "untrusted": bool(hints and hints.open_world_hint),
                    **shared,
                    "effect": effects.get(name, Effect.WRITE),
                    **options.get(name, {}),
                }
                with defining(f"Tool {name!r}"):
                    refuse_remote_workspace(chosen["effect"])
                writes = chosen["effect"] != Effect.READ
                tools[name] = Tool(
                    name=own_name,
                    description=listed[name].description or "",
                    schema=input_schema_of(listed[name]),
                    function=Caller(server, name, chosen.get("timeout", 60), writes, name in (atomic or ())).call,
                    **chosen,
                )
                # The SDK rounds a long number, so that is what the approver has to see.
                tools[name].signature = SchemaSignature(tools[name].schema, rounds=True)
        except DefinitionError:
            if is_new:
                close()
            raise
    return McpTools(tools, unusable, close)


def _own_names(names: Sequence[str], prefix: str) -> dict[str, str]:
    """Return sayso's name for each tool. Where respelling or cutting would make two alike, a hash tells them apart."""
    spelled = {name: re.sub(r"[^A-Za-z0-9_-]|^-|^$", "_", f"{prefix}{name}")[:64] for name in names}
    uses = Counter(spelled.values())
    for name, own in spelled.items():
        if uses[own] > 1 and own != f"{prefix}{name}":
            spelled[name] = f"{own[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return spelled


def _why_unusable(tool: "Listed") -> str | None:
    from sayso.remote.mcp_connections import input_schema_of

    if tool.execution and tool.execution.task_support == "required":
        return "it runs only as an MCP task, which Sayso does not support."
    try:
        SchemaSignature(input_schema_of(tool))
    except DefinitionError as error:
        return str(error)
    return None


def _listing(server: "Server", shown: str, stderr_tail: deque[str]) -> "dict[str, Listed]":
    from sayso.remote.mcp_calls import cause_of
    from sayso.remote.mcp_connections import START_SECONDS, submit

    try:
        _, listed = submit(server.reach(START_SECONDS)).result()
    except Exception as error:  # Whatever the SDK or the system raises.
        said = f" It said: {' '.join(stderr_tail)}" if stderr_tail else ""
        raise DefinitionError(f"{shown} did not list its tools: {cause_of(error)}.{said}") from None
    return {each.name: each for each in listed}


def _transport(
    target: Command,
    env: Mapping[str, str] | None,
    cwd: str | os.PathLike[str] | None,
    headers: Mapping[str, str] | None,
    stderr_tail: deque[str],
) -> "tuple[str, Transport]":
    """Return a name for the server and its transport.

    The name has no arguments or path, which may hold a credential.
    """
    from mcp import StdioServerParameters

    from sayso.remote.http import check_headers, check_url
    from sayso.remote.mcp_connections import over_http, over_stdio

    if isinstance(target, str) and re.match(r"\s*\w+://", target):
        if env is not None or cwd is not None:
            raise DefinitionError("env and cwd are for a command. With a URL, send credentials in headers.")
        url = check_url("its URL", target)
        return url.netloc.decode(), over_http(str(url), check_headers(headers))
    if headers is not None:
        raise DefinitionError("headers are for a URL. With a command, give credentials in env.")
    try:
        words = shlex.split(target) if isinstance(target, str) else target
        command, *arguments = (os.fspath(word) for word in ([words] if isinstance(words, os.PathLike) else words))
        # The SDK adds only PATH, HOME and the like. Sayso's own settings stay behind even from env=os.environ.
        given = {name: value for name, value in (env or {}).items() if not name.upper().startswith("SAYSO_")}
        parameters = StdioServerParameters(
            command=command, args=arguments, env=given, cwd=os.fspath(cwd) if cwd else None
        )
    except (ValueError, TypeError, AttributeError):
        raise DefinitionError(
            'it takes a URL, or a command like "mcp-server-git -r /srv/repo", and an env whose values are all text.'
        ) from None
    return command, over_stdio(parameters, stderr_tail)
