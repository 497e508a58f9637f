"""python -m benchmarks.savings [--rates 0 1 5 10] [--seeds 3]"""

import argparse
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from statistics import mean

from benchmarks.airline import conversations
from benchmarks.savings.passes import play_all
from benchmarks.stage import percentile, print_table

HEADER = [
    "each fault",
    "agent",
    "model calls",
    "tool calls",
    "extra calls",
    "repeated writes",
    "p50",
    "p95",
    "finished",
]


def line(played):
    """Calls and seconds are for one task, and repeated writes for all of them."""
    models, tools = mean(each.model_calls for each in played), mean(each.tool_calls for each in played)
    extra = mean(max(each.model_calls + each.tool_calls - each.needed_calls, 0) for each in played)
    seconds = [each.seconds for each in played]
    times = [percentile(seconds, share) for share in (0.5, 0.95)]
    return [
        *(f"{count:.1f}" for count in (models, tools, extra)),
        sum(each.repeated_writes for each in played),
        *(f"{time:.0f} s" if math.isfinite(time) else "unfinished" for time in times),
        f"{sum(map(math.isfinite, seconds))} of {len(played)}",
    ]


parser = argparse.ArgumentParser("python -m benchmarks.savings", description="Measures what checkpoints save.")
parser.add_argument("--rates", nargs="+", type=float, default=[0, 1, 5, 10], help="of each fault, in percent of calls")
parser.add_argument("--seeds", type=int, default=3, help="passes over the conversations at each rate (default: 3)")
options = parser.parse_args()
if not all(0 <= rate <= 33 for rate in options.rates) or options.seeds < 1:
    parser.error("there are three faults, so a rate must be from 0 to 33, and --seeds must be at least 1")
conversations()  # Says so at once if they are missing.

with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
    passes = {
        rate: [pool.submit(play_all, rate / 100, seed) for seed in range(options.seeds if rate else 1)]
        for rate in options.rates
    }
    lines = [
        [f"{rate:g}%", agent, *line([played for each in futures for played in each.result()[agent]])]
        for rate, futures in passes.items()
        for agent in futures[0].result()
    ]
print_table(HEADER, lines)
