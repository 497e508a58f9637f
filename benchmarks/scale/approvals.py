"""A run's late approvals must cost what its early ones did, and so must those of a large batch.

A cycle reads an approval through the API, approves it, and lasts until the run has made the call and waits again. The
two sides of each ratio take turns, so that whatever else the machine does falls on both.
"""

import ctypes
import time
from contextlib import suppress
from statistics import median

from benchmarks.scale.rig import rig

APPROVALS, EARLY, SAMPLE = (100, 1000), 10, 15
BATCHES = (20, 200)
LOOP_TARGET, BATCH_TARGET = 1.5, 11
_STATE = """
    SELECT state, (SELECT id FROM approvals_approval WHERE run_id = run.id AND step = %s AND state = 'pending')
    FROM runs_run AS run WHERE id = %s
"""
_libc = ctypes.CDLL(None)


class Meter:
    """The time, and the processor time of the web process, the worker and PostgreSQL's backends for them."""

    def __init__(self, stand, processes):
        self.stand, self.processes = stand, processes

    def clocks(self):
        names = [each.name for each in self.processes]
        listed = self.stand.database.execute(
            "SELECT pid FROM pg_stat_activity WHERE application_name = ANY(%s)", [names]
        )
        return {pid: processor_seconds(pid) for pid in [*(each.pid for each in self.processes), *(p for [p] in listed)]}

    def cost(self, action):
        before, began = self.clocks(), time.perf_counter()
        action()
        wall = time.perf_counter() - began
        return wall, sum(now - before.get(pid, 0) for pid, now in self.clocks().items() if now)


def processor_seconds(pid):
    """To the nanosecond, where /proc counts in hundredths of a second. It is 0 for a process that has ended."""
    with suppress(OSError):
        if _libc.clock_getcpuclockid(pid, ctypes.byref(clock := ctypes.c_int())) == 0:
            return time.clock_gettime(clock.value)
    return 0


class Approver:
    """Starts a run, and then approves its calls in their order."""

    def __init__(self, stand, agent, tag, asks, together=False):
        self.stand, self.tag, self.asks, self.done = stand, tag, asks, 0
        first, stride = (2, 1 if together else 2) if agent == "writer" else (1, 1)
        self.steps = range(first, first + stride * (asks + 1), stride)
        self.run = stand.ada.start(agent, {"tag": tag, "asks": asks, "together": together})
        self.settle()

    def settle(self):
        """The API would add the 30 ms of its own looks to each cycle, so this asks the database."""
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            state, self.pending = self.stand.database.execute(_STATE, [self.steps[self.done], self.run]).fetchone()
            if state == "completed" or (state == "waiting" and self.pending):
                return
            time.sleep(0.001)
        raise TimeoutError(f"Run {self.run} is {state}, and has not asked for its next approval.")

    def cycle(self):
        self.stand.ada.decide(self.stand.ada.get(f"/approvals/{self.pending}"))
        self.done += 1
        self.settle()

    def skip_to(self, number):
        while self.done < number:
            self.stand.ada.decide({"id": self.pending})
            self.done += 1
            self.settle()

    def check(self, report):
        made = [call.number for call in self.stand.ledger.calls(f"{self.tag}-asks")]
        report.require(made == list(range(self.done)), f"{self.tag} did not make each approved call once, in order.")


def compared(small, large, target):
    ratios = [after / before for before, after in zip(small, large, strict=True)]
    shown = (f"{wall * 1000:,.1f} ({processor * 1000:,.1f})" for wall, processor in (small, large))
    return [*shown, f"{ratios[0]:.2f} ({ratios[1]:.2f})", target]


def loop_rows(report, stand, meter, agent, sizes):
    """Each side is the median of the 15 approvals around the one that it names."""
    long = Approver(stand, agent, f"{agent}-long", sizes[-1] + SAMPLE)
    for size in sizes:
        short = Approver(stand, agent, f"{agent}-{size}", EARLY + SAMPLE)
        short.skip_to(EARLY - SAMPLE // 2 - 1)
        long.skip_to(size - SAMPLE // 2 - 1)
        stand.await_rest()
        costs = {short: [], long: []}
        for turn in range(SAMPLE):
            for side in (short, long) if turn % 2 else (long, short):
                costs[side].append(meter.cost(side.cycle))
        early, late = ([median(each) for each in zip(*side, strict=True)] for side in costs.values())
        yield [f"approval {size:,} against {EARLY}", *compared(early, late, LOOP_TARGET)]
    long.check(report)


def batch_row(report, stand, meter, agent, few, many):
    """From the run's start to its end. The small side is the mean of as many runs as make up the large one."""
    runs, costs = {}, {few: [], many: []}

    def step(size, tag):
        def start():
            runs[tag] = Approver(stand, agent, tag, size, together=True)

        if tag not in runs:
            costs[size].append(meter.cost(start))
        costs[size].append(meter.cost(runs[tag].cycle))

    for number in range(many):
        step(many, f"{agent}-all-{many}")
        step(few, f"{agent}-part-{many}-{number // few}")
    for each in runs.values():
        each.check(report)
    small, large = ([sum(each) * size / many for each in zip(*costs[size], strict=True)] for size in (few, many))
    return [f"{many} calls at once against {few}", *compared(small, large, BATCH_TARGET)]


def measure(report, options):
    few, many = BATCHES
    batches = [(few // 10, many // 10), *([] if options.small else [BATCHES])]
    rows = []
    with rig(report) as stand:
        meter = Meter(stand, stand.launch("web", "worker"))
        for name, agent in (("workflow", "clerk"), ("model", "writer")):
            Approver(stand, agent, f"{agent}-first", 3).skip_to(3)  # The first run of a process pays for its imports.
            found = [*loop_rows(report, stand, meter, agent, APPROVALS[:1] if options.small else APPROVALS)]
            found += [batch_row(report, stand, meter, agent, *sizes) for sizes in batches]
            rows += [[f"{name}: {title}", *cells] for title, *cells in found]
    report.table(["ms (and processor ms)", "early, or few", "late, or many", "ratio", "at most"], rows)
