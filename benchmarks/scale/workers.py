"""How the steps a second grow with the workers, and what a step costs the one PostgreSQL behind them."""

from collections import Counter

from benchmarks.scale.rig import processor_seconds, rig

WORKERS, THREADS, STEPS = (1, 2, 4), 32, 4
BACKLOGS = ((38, 0.25), (384, 0.25), (384, 0.025))
"""Runs, and the seconds that each of their calls takes."""
COSTED = {
    "a read in a run of 300": (10, {"reads": 300}),
    "a write in a run of 300": (10, {"writes": 300}),
    "a read in a run of 10": (200, {"reads": 10}),
    "a write in a run of 10": (200, {"writes": 10}),
}
_WRITTEN = "SELECT pg_current_wal_insert_lsn() - '0/0', pg_snapshot_xmax(pg_current_snapshot())::text::bigint"


def steps_a_second(report, stand, workers, runs, seconds):
    """From the first call's start to the last one's end."""
    tag = f"{len(workers)}-{runs}-{seconds}"
    with stand.ledger.gate_closed():
        stand.start_many(runs, "clerk", tag=tag, writes=STEPS, seconds=seconds)
    calls = stand.ledger.await_calls(f"{tag}-writes", runs * STEPS)
    stand.await_rest()
    repeats, shares = stand.ledger.repeats(f"{tag}-writes"), Counter(call.worker for call in calls)
    report.require(not repeats, f"{len(workers)} workers repeated {repeats} writes.")
    if runs > THREADS * len(workers):
        report.require(len(shares) == len(workers), f"Only {len(shares)} of {len(workers)} workers took any work.")
    return len(calls) / (max(call.at for call in calls) + seconds - min(call.at for call in calls))


def step_cost(stand, worker, name, share):
    """With its share of all else: the run's start, claim, end and digest, and the routines meanwhile."""

    def gauges():
        return stand.postgres_seconds(), processor_seconds(worker.pid), *stand.database.execute(_WRITTEN).fetchone()

    (runs, plan), tag, before = COSTED[name], name.replace(" ", "-"), gauges()
    runs = round(runs * share)
    stand.start_many(runs, "clerk", tag=tag, **plan)
    [(kind, each)] = plan.items()
    steps = len(stand.ledger.await_calls(f"{tag}-{kind}", runs * each))
    stand.await_rest()
    database, own, log, commits = (float(end - start) / steps for start, end in zip(before, gauges(), strict=True))
    return [name, f"{own * 1000:.2f} ms", f"{database * 1000:.2f} ms", f"{log / 1000:.1f} KB", f"{commits:.2f}"]


def measure(report, options):
    backlogs, share = (BACKLOGS[:1], 0.1) if options.small else (BACKLOGS, 1)
    with rig(report) as stand:
        _, *workers = stand.launch("web", "worker", concurrency=THREADS)
        stand.ada.await_output(stand.ada.start("clerk", {"tag": "first", "reads": 10, "writes": 10}))
        costs, rates = (
            [step_cost(stand, workers[0], name, share) for name in COSTED],
            {backlog: [] for backlog in backlogs},
        )
        for count in WORKERS:
            workers += stand.launch(*["worker"] * (count - len(workers)), concurrency=THREADS)
            for backlog in backlogs:
                rates[backlog].append(steps_a_second(report, stand, workers, *backlog))
    rows = [
        [f"{runs} runs, {seconds * 1000:.0f} ms a call", *(f"{rate:,.0f} ({rate / each[0]:.1f}×)" for rate in each)]
        for (runs, seconds), each in rates.items()
    ]
    report.table(["steps a second", *(f"{count} worker{'s' * (count > 1)}" for count in WORKERS)], rows)
    report.table(
        ["a step of 1 KB", "worker's processor", "PostgreSQL's processor", "write-ahead log", "commits"], costs
    )
