"""Names everything that observes runs from outside the path of a step: statistics, scores and traces."""

from console import traces
from evaluation import production
from runs.digests import Digester
from runs.stats.counting import keep_figures


def digesters() -> list[Digester]:
    """Return what `runs.digests.digest_due` hands each event to in this process."""
    return [keep_figures, production.digest, *traces.digesters()]
