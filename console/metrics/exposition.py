"""Writes the metrics in Prometheus's text format."""

from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client import Metric, generate_latest

from console.metrics.counters import counters
from console.metrics.gauges import gauges
from people.roles import Actor

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass(frozen=True)
class _Collector:
    actor: Actor

    def collect(self) -> Iterable[Metric]:
        return [*gauges(self.actor), *counters(self.actor)]


def exposition(actor: Actor) -> bytes:
    return generate_latest(_Collector(actor))
