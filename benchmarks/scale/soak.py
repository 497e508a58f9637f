"""Steady mixed work, during which memory, threads, file descriptors and connections must stay flat."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from threading import Event

import httpx

from benchmarks.pages.installation import sign_in_link
from benchmarks.scale.rig import rig

USERS, RUNS_A_SECOND, PAGES_A_SECOND, SAMPLE_SECONDS = 16, 4, 4, 2
PAGES = ("/", "/runs/", "/approvals/", "/audit/", "/policies/", "/agents/clerk/", "/workers/", "/runs/{run}/")
ENDED = ("completed", "failed", "cancelled")
WORK = (
    ("clerk", {"reads": 10}, "completed"),
    ("clerk", {"reads": 2, "writes": 3, "seconds": 0.1}, "completed"),
    ("clerk", {"reads": 2, "asks": 1}, "completed"),
    ("clerk", {"asks": 1}, "cancelled"),
    ("clerk", {"reads": 25, "asks": 1}, "completed"),  # Long enough for the worker to keep its history.
    ("talker", {"reads": 3}, "completed"),
    ("talker", {"reads": 1}, "completed"),
    ("parent", {"reads": 2, "writes": 1}, "completed"),
    ("sleeper", {}, "completed"),
    ("failing", {}, "failed"),
)
# How far the last sixth may lie above the third. Pools of threads and connections come and go by a few.
LEEWAY = {"memory, MB": 5, "threads": 4, "file descriptors": 6, "database connections": 4}


class Load:
    def __init__(self, stand):
        self.stand, self.stopping, self.latest = stand, Event(), ""
        self.runs, self.pages = [], []

    def paced(self, seconds, chance):
        """A turn about every so often, however long each takes, but never several to catch up."""
        due = time.monotonic() + chance.uniform(0, seconds)
        while not self.stopping.wait(due - time.monotonic()):
            yield
            due = max(due + seconds * chance.uniform(0.5, 1.5), time.monotonic())

    def use(self, seed):
        ada, chance = self.stand.ada, random.Random(seed)
        for _ in self.paced(USERS / RUNS_A_SECOND, chance):
            agent, plan, wanted = chance.choice(WORK)
            self.latest = run = ada.start(agent, plan | {"tag": "soak"})
            if wanted == "cancelled":
                ada.await_approval(run)
                ada.post(f"/runs/{run}/cancel")
            elif "asks" in plan:
                ada.decide(ada.await_approval(run), chance.choice(["approve", "approve", "reject"]), reason="Seen.")
            self.runs.append((agent, wanted, self.ending(run)))

    def ending(self, run):
        """A busy machine may be slow, but a run that has not ended after five minutes is stuck."""
        for _ in range(10):
            if (state := self.stand.ada.get(f"/runs/{run}", wait=30, until="ended")["state"]) in ENDED:
                break
        return state

    def browse(self):
        site, chance = self.stand.site, random.Random(0)
        with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as browser:
            browser.get(sign_in_link(site, "ada"))
            for _ in self.paced(1 / PAGES_A_SECOND, chance):
                path = chance.choice(PAGES if self.latest else PAGES[:-1])
                self.pages.append((path, browser.get(path.format(run=self.latest)).status_code))


def sixths(samples):
    """The median of each sixth of the time."""
    return [median(samples[part * len(samples) // 6 : (part + 1) * len(samples) // 6]) for part in range(6)]


def measure(report, options):
    minutes = options.minutes / 10 if options.small else options.minutes
    with rig(report) as stand, ThreadPoolExecutor(USERS + 1) as pool:
        stand.site.sayso("webhook", "add", f"{stand.model.url}/webhook")
        processes = dict(zip(("worker", "web"), stand.launch("worker", "web"), strict=True))
        load, samples, end = Load(stand), {}, time.monotonic() + minutes * 60
        users = [pool.submit(load.browse), *(pool.submit(load.use, seed) for seed in range(USERS))]
        try:
            while time.monotonic() < end and not any(user.done() for user in users):
                for name, process in processes.items():
                    for gauge, value in stand.holdings(process).items():
                        samples.setdefault((name, gauge), []).append(value)
                time.sleep(SAMPLE_SECONDS)
        finally:
            load.stopping.set()
        for user in users:
            user.result()
        repeats = stand.ledger.repeats("soak-writes") + stand.ledger.repeats("soak-asks")
        runs, events = (stand.value(f"SELECT count(*) FROM runs_{table}") for table in ("run", "event"))

    print(f"{runs:,} runs, {events:,} events and {len(load.pages):,} pages in {minutes:g} minutes.\n")
    rows = []
    for (name, gauge), values in samples.items():
        levels = sixths(values)
        rows.append([f"{name}: {gauge}", *(f"{value:.0f}" for value in [*levels, max(values)])])
        grown = levels[-1] - levels[2]
        report.require(grown <= LEEWAY[gauge], f"After the warm-up, the {name}'s {gauge} grew by {grown:.0f}.")
    report.table(["median, up to minute", *(f"{minutes * part / 6:.3g}" for part in range(1, 7)), "peak"], rows)
    astray = Counter(f"{agent} {state}, not {wanted}" for agent, wanted, state in load.runs if state != wanted)
    report.require(not astray, f"Runs went astray: {dict(astray)}.")
    refused = Counter(page for page in load.pages if page[1] != 200)
    report.require(not refused, f"Pages were not served: {dict(refused)}.")
    report.require(not repeats, f"{repeats} writes were repeated.")
