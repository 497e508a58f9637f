"""What differs between two forms of one request."""

from typing import Any

from approvals.queue.reading import Dossier
from runs.steps import Step

Differences = list[tuple[str, tuple[Any, Any]]]


def differences(then: Any, now: Any, name: str = "") -> Differences:
    """Each innermost place that differs, with both values."""
    if isinstance(then, dict) and isinstance(now, dict):
        pairs = [(key, then.get(key), now.get(key)) for key in {**then, **now}]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = [(number, *pair) for number, pair in enumerate(zip(then, now, strict=True), 1)]
    else:
        return [] if then == now else [(name, (then, now))]
    return [
        found for key, old, new in pairs for found in differences(old, new, f"{name} › {key}" if name else str(key))
    ]


def since_superseded(dossier: Dossier, step: Step) -> Differences:
    earlier = next((ask.data for ask in step.asks if ask.approval == dossier.shown.get("supersedes")), None)
    if earlier is None:
        return []
    return differences(earlier["args"], dossier.shown["args"]) + differences(_facts(earlier), _facts(dossier.shown))


def _facts(shown: dict[str, Any]) -> dict[str, Any]:
    preview = shown["preview"] or {}
    basis = preview.get("basis")
    return {"Summary": preview.get("summary"), **(basis if isinstance(basis, dict) else {"Rests on": basis})}
