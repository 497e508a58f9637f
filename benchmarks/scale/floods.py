"""One agent's flood of runs must starve neither another agent nor a run that was just approved."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.scale.rig import rig

SIZES, ROUNDS, THREADS = (100, 1000), 3, 32
FLOODS = {"slow tools": {"reads": 10, "seconds": 0.3}, "quick tools": {"reads": 100}}
PROBES = (
    ("another agent's new run", "bystander", "reads"),
    ("another agent's approved run", "bystander", "asks"),
    ("the flooding agent's approved run", "clerk", "asks"),
)


def parked(stand, agent, tag):
    return stand.ada.await_approval(stand.ada.start(agent, {"tag": tag, "asks": 1}))


def probe(stand, agent, kind, tag, approval):
    """Returns when it was asked for, and when Sayso had taken the request."""
    asked = time.time()
    if approval:
        stand.ada.decide(approval)
    else:
        stand.ada.start(agent, {"tag": tag, kind: 1})
    return asked, time.time()


def flood(report, stand, name, size):
    """The three probes of a round are sent together. The first round meets the flood as it begins."""
    rounds = [[(f"{size}-{turn}-{n}", *each) for n, each in enumerate(PROBES)] for turn in range(ROUNDS)]
    approvals = {
        tag: parked(stand, agent, tag) for probes in rounds for tag, _, agent, kind in probes if kind == "asks"
    }
    with stand.ledger.gate_closed():
        stand.start_many(size, "clerk", tag=f"flood-{size}", **FLOODS[name])
    stand.ledger.await_calls(f"flood-{size}-reads", THREADS)
    waits, overtakers = {label: [] for label, *_ in PROBES}, []
    for probes in rounds:
        with ThreadPoolExecutor(len(probes)) as pool:
            sent = [pool.submit(probe, stand, agent, kind, tag, approvals.get(tag)) for tag, _, agent, kind in probes]
        for (tag, label, _, kind), times in zip(probes, sent, strict=True):
            (asked, taken), [call] = times.result(), stand.ledger.await_calls(f"{tag}-{kind}", 1)
            begun = [each.at for each in stand.ledger.calls(f"flood-{size}-reads") if each.number == 0]
            waits[label].append(call.at - asked)
            overtakers.append(sum(taken < at < call.at for at in begun))
    # Every thread may come free at once, and each has then taken its next run before the probe's first call.
    report.require(max(overtakers) <= 2 * THREADS, f"{max(overtakers)} runs of a flood with {name} overtook another.")
    report.require(size < max(SIZES) or len(begun) < size, f"The flood with {name} was over before the last round.")
    figures = {label: f"{median(each):.2f} / {max(each):.2f} s" for label, each in waits.items()}
    return figures | {"most runs of the flood that began meanwhile": max(overtakers)}


def measure(report, options):
    sizes = SIZES[:-1] if options.small else SIZES
    figures = {}
    for name in FLOODS:
        with rig(report) as stand:
            stand.launch("web", "worker", concurrency=THREADS)
            for size in sizes:
                stand.await_rest()
                figures[f"{size:,}, {name}"] = flood(report, stand, name, size)
    report.columns("wait behind a flood of runs, median / longest", figures)
