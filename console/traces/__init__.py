"""OpenTelemetry spans, made from the journal. With no exporter set, nothing is imported and nothing is done."""

from collections.abc import Callable

from console import environment
from sayso.exceptions import Misconfigured


def start() -> Callable[[], None]:
    """Follow the standard `OTEL_*` settings. Returns what to call before the process ends."""
    if not (exporters := _exporters()):
        return lambda: None
    from console.traces.export import Export

    wanted = _word("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in ("true", "span_only", "span_and_event")
    try:
        return Export(exporters, with_content=wanted).stop
    except (ValueError, OSError) as error:
        raise Misconfigured(f"An OTEL_* setting cannot be used: {error}") from None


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
