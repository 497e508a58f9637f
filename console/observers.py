"""Names everything that observes runs from outside the path of a step: statistics, scores and traces.

The search index follows the digests with a mark of its own, since it also reads old runs, and some runs twice.
"""

from console import traces
from evaluation import production
from runs.digests import Digester
from runs.stats.counting import update_stats


def digesters() -> list[Digester]:
    """Return what `runs.digests.digest_due` hands each event to in this process."""
    return [update_stats, production.score_ended_runs, *traces.digesters()]
