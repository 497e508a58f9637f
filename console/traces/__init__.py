"""OpenTelemetry spans, made from the journal. With no exporter set, nothing is imported and nothing is done."""

from contextlib import suppress
from typing import TYPE_CHECKING

from console import environment
from runs.database import DATABASE_AWAY
from runs.digests import Digester, digest_due
from runs.engine.workers import callers_traceparent
from runs.models import Run
from sayso.exceptions import Misconfigured

if TYPE_CHECKING:
    from console.traces.export import TraceExporter

_export: "TraceExporter | None" = None
"""This process's exporter, between `start` and `stop`."""


def start() -> None:
    """Start to export spans, if the standard `OTEL_*` settings ask for that."""
    global _export
    if not (exporters := _exporters()):
        return
    from console.traces.export import TraceExporter

    wanted = _word("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in ("true", "span_only", "span_and_event")
    try:
        _export = TraceExporter(exporters, with_content=wanted)
    except (ValueError, OSError) as error:
        raise Misconfigured(f"An OTEL_* setting cannot be used: {error}") from None


def stop(all_digesters: list[Digester]) -> None:
    """Send the spans that are left, and stop exporting. An event is digested only once, so this takes all digesters."""
    global _export
    if _export:
        with suppress(*DATABASE_AWAY):
            digest_due(all_digesters)
        export, _export = _export, None
        export.shut_down()


def digesters() -> list[Digester]:
    """Return the digester that turns events into spans, while spans are exported."""
    return [_export.digest] if _export else []


def traceparent(run: Run, step: int, attempt: int) -> str:
    """Return the trace context that an attempt passes on. While spans are exported, it names the attempt's own span."""
    return _export.traceparent(run, step, attempt) if _export else callers_traceparent(run, step, attempt)


def _exporters() -> set[str]:
    if _word("OTEL_SDK_DISABLED") == "true":
        return set()
    endpoint, protocol = _most_specific("ENDPOINT"), _most_specific("PROTOCOL")
    chosen = _word("OTEL_TRACES_EXPORTER") or ("otlp" if _word(endpoint) else "")
    exporters = {name.strip() for name in chosen.split(",")} - {"", "none"}
    if exporters - {"otlp", "console"}:
        raise Misconfigured(f"OTEL_TRACES_EXPORTER must be otlp, console or none, not {chosen!r}.")
    if "otlp" in exporters:
        environment.url(endpoint, "http", "https")
        if _word(protocol) not in ("", "http/protobuf"):
            raise Misconfigured(
                f"{protocol} must be http/protobuf, not {_word(protocol)!r}. A collector takes that on port 4318."
            )
    return exporters


def _most_specific(setting: str) -> str:
    own = f"OTEL_EXPORTER_OTLP_TRACES_{setting}"
    return own if _word(own) else f"OTEL_EXPORTER_OTLP_{setting}"


def _word(name: str) -> str:
    return environment.text(name).lower()
