"""Notices a number that lies far outside what a tool was lately called with."""

from collections.abc import Sequence
from contextlib import suppress
from statistics import median
from typing import Any

from runs.journal import Type, read_records
from runs.models import Event
from sayso import Tool

RECENT_CALLS = 50
FEWEST_CALLS = 5
TIMES_THE_LARGEST = 3


def of(tool: Tool, args: dict[str, Any]) -> dict[str, float]:
    """A call's top-level numbers, decimals among them. Each intent records these."""
    return in_arguments(args, tool.schema, tool.secret)


def in_arguments(args: dict[str, Any], schema: dict[str, Any], secret: Sequence[str]) -> dict[str, float]:
    found = {}
    for name, value in args.items():
        options = schema.get("properties", {}).get(name)
        is_decimal = isinstance(value, str) and isinstance(options, dict) and _takes_numbers(options)
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if (is_number or is_decimal) and name not in secret and not name.lower().endswith(("_id", "number")):
            with suppress(ValueError, OverflowError):
                found[name] = float(value)
    return found


def unusual(tool: str, amounts: dict[str, float]) -> list[dict[str, Any]]:
    """Each amount that is several times the largest of the recent ones, or the first below zero."""
    if not amounts:
        return []
    intents = Event.objects.filter(type=Type.INTENDED, tool=tool).select_related("run").defer("payload")
    recent = intents.order_by("-at")[:RECENT_CALLS]
    records = read_records((event.run, event.seq) for event in recent if not event.run.erased_at).values()
    found = []
    for name, amount in amounts.items():
        seen = [each.data["amounts"][name] for each in records if name in each.data.get("amounts", {})]
        if len(seen) >= FEWEST_CALLS and (
            abs(amount) > TIMES_THE_LARGEST * max(map(abs, seen)) or amount < 0 <= min(seen)
        ):
            found.append(
                {"name": name, "calls": len(seen), "least": min(seen), "median": median(seen), "most": max(seen)}
            )
    return found


def _takes_numbers(described: dict[str, Any]) -> bool:
    return any(isinstance(option, dict) and option.get("type") == "number" for option in described.get("anyOf", []))
