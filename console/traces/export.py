"""Hands the spans of digested events to the OpenTelemetry SDK. Being digested, they cost a step nothing."""

import logging
import threading
from datetime import datetime
from functools import partial

from django.db import transaction
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from console import environment
from console.traces.spans import Content, Span, common_attributes, derived_id, spans_of
from runs.digests import Digest
from runs.journal import Journal
from runs.models import PublishedAgent, Run
from runs.redaction.masking import shown_records
from runs.teams import RunTeams
from sayso import codec

log = logging.getLogger(__name__)
_STOP_SECONDS = 5
_LONGEST_TEXT = 64_000


class _PresetIdGenerator(IdGenerator, threading.local):
    """An id generator that gives the ids which it is told to. The SDK takes no id from its caller."""

    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class TraceExporter:
    """Exports the spans of each batch of digested events.

    Its provider is not made the global one, which stays free for the instrumentation of users' own code.
    """

    def __init__(self, exporters: set[str], *, with_content: bool) -> None:
        self._with_content, self._next = with_content, _PresetIdGenerator()
        resource = Resource.create({"service.name": "sayso"}).merge(OTELResourceDetector().detect())
        limits = SpanLimits(max_attribute_length=_unless_set("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", _LONGEST_TEXT))
        self._provider = TracerProvider(None, resource, False, id_generator=self._next, span_limits=limits)
        for name in exporters:
            # Spans come in bursts, and those still in the queue die with the process.
            processor = BatchSpanProcessor(
                OTLPSpanExporter() if name == "otlp" else ConsoleSpanExporter(),
                max_queue_size=_unless_set("OTEL_BSP_MAX_QUEUE_SIZE", 20_000),
                schedule_delay_millis=_unless_set("OTEL_BSP_SCHEDULE_DELAY", 200),
            )
            self._provider.add_span_processor(processor)
        self._tracer = self._provider.get_tracer("sayso")

    def shut_down(self) -> None:
        """Send what is queued, but keep no process waiting long for a collector."""
        sender = threading.Thread(target=self._provider.shutdown, daemon=True)
        sender.start()
        sender.join(_STOP_SECONDS)

    def traceparent(self, run: Run, step: int, attempt: int) -> str:
        _, trace_id, sampled = self._trace_of(run)
        return f"00-{trace_id:032x}-{derived_id(run.id, step, attempt):016x}-{sampled:02x}"

    def _trace_of(self, run: Run) -> tuple[Context, int, bool]:
        """Return the caller's context, the trace's id, and whether it is sampled: the same in every process."""
        caller = TraceContextTextMapPropagator().extract({"traceparent": run.traceparent}, Context())
        trace_id = trace.get_current_span(caller).get_span_context().trace_id or derived_id(run.root_id, size=16)
        decision = self._provider.sampler.should_sample(caller, trace_id, "").decision
        return caller, trace_id, decision is Decision.RECORD_AND_SAMPLE

    def digest(self, digests: list[Digest]) -> None:
        transaction.on_commit(partial(self._send_all, digests))

    def _send_all(self, digests: list[Digest]) -> None:
        workflows = set(PublishedAgent.objects.filter(kind="workflow").values_list("name", flat=True))
        teams = RunTeams()
        for digest in digests:
            try:
                self._send(digest, teams.of(digest.run), is_workflow=digest.run.agent in workflows)
            except Exception:  # One run's fault must not cost the others their spans.
                log.exception("The spans of run %s were not sent.", digest.run.id, extra={"run": digest.run.id})

    def _send(self, digest: Digest, team: str, *, is_workflow: bool) -> None:
        run, records = digest.run, digest.records
        caller, self._next.trace_id, sampled = self._trace_of(run)
        if not sampled:
            return
        if self._with_content or len(records) < run.head_seq:
            records = shown_records(run) if self._with_content else Journal(run).read()
        content = Content(records) if self._with_content else None
        for span in spans_of(run, records, is_workflow=is_workflow):
            if span.ending.seq >= digest.records[0].seq:
                self._record(run, team, span, caller, content)

    def _record(self, run: Run, team: str, span: Span, caller: Context, content: Content | None) -> None:
        attributes = common_attributes(run) | {
            "sayso.team": team or None,
            "sayso.step": span.ending.step,
            "error.type": span.error,
        }
        attributes |= span.attributes | (content.of(span) if content else {})
        if span.parent:
            parent = trace.SpanContext(self._next.trace_id, span.parent, False, trace.TraceFlags(1))
            caller = trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())
        is_remote = attributes.get("gen_ai.operation.name") == "chat"
        self._next.span_id = span.id
        made = self._tracer.start_span(
            span.name,
            caller,
            trace.SpanKind.CLIENT if is_remote else trace.SpanKind.INTERNAL,
            {name: value for name, value in attributes.items() if value is not None},
            start_time=_nanoseconds(min(span.began, span.ending.at)),
        )
        if span.error:
            text = span.ending.data.get("error") or span.ending.data.get("unverified")
            made.set_status(trace.StatusCode.ERROR, codec.plain(text) if content else None)
        made.end(_nanoseconds(span.ending.at))


def _unless_set(name: str, default: int) -> int | None:
    """Return the default, or None if the variable is set. None leaves it to the SDK, which reads the variable."""
    return None if environment.text(name) else default


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000
