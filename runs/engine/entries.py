"""Builds the events of a tool step, so that each carries what the fold and the run's flags need."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from people.keys import keyring
from runs.journal import Entry, Type
from runs.states import Flag
from runs.steps import Step
from sayso import Tool
from sayso.tools import Effect

_WRITE_FLAGS = {Type.CALL_FAILED: Flag.WRITE_FAILED, Type.REFUSED: Flag.WRITE_REJECTED}


def args_hash(tool: str, args: Any) -> str:
    return keyring().keyed_hash("args", tool, _whole(args))


def entry(step: Step, type: Type, tool: Tool | None = None, args: Any = None, /, **data: Any) -> Entry:
    """An event of `step`. `args` are its validated arguments, where the caller has them."""
    return Entry(type, **columns(step, type, tool, args, data))


def filled_in(bare: Entry, step: Step, tool: Tool | None = None, args: Any = None) -> Entry:
    """The same for an entry that someone else began."""
    return replace(bare, **columns(step, bare.type, tool, args, dict(bare.data)))


def columns(step: Step, type: Type, tool: Tool | None, args: Any, data: dict[str, Any]) -> dict[str, Any]:
    """A step's first event also stores its proposal, which is how a read costs one row and one commit."""
    if not step.recorded:
        data["asked"] = step.asked
        data |= {"site": step.site} if step.site else {}
    if args is not None and args != step.args:
        data["args"] = args
    if tool and tool.effect != step.effect:
        data["effect"] = tool.effect
    if flags := _flags(type, data, tool.effect if tool else step.effect):
        data["flags"] = flags
    found = {"data": data, "step": step.number, "tool": step.label}
    return found if args is None else {**found, "args_hash": args_hash(step.tool, args)}


def closing_flags(steps: Sequence[Step]) -> list[Flag]:
    """An invalid write counts as failed only at the end, if the agent never sent that tool a valid call after it."""
    last_calls = {step.tool: step for step in steps if step.effect not in (Effect.READ, "")}
    return [Flag.WRITE_FAILED] if any(step.outcome.get("invalid") for step in last_calls.values()) else []


def _flags(type: Type, data: dict[str, Any], effect: str) -> list[Flag]:
    flags = []
    if type in _WRITE_FLAGS and effect not in (Effect.READ, "") and not data.get("invalid"):
        flags.append(_WRITE_FLAGS[type])
    if data.get("unverified"):
        flags.append(Flag.UNVERIFIED)
    if data.get("untrusted") or data.get("untrusted_error"):
        flags.append(Flag.TAINTED)
    if type is Type.FELL_BACK:
        flags.append(Flag.DEGRADED)
    return flags


def _whole(value: Any) -> Any:
    """5 and 5.0 are the same request."""
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
