"""One trial: start the runs among the faults, let everything settle, and judge by the ledger."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from math import ceil

from benchmarks.chaos.faults import Faults
from benchmarks.chaos.ledger import DELAY_SECONDS, GRANTED_TIPS, Ledger
from benchmarks.chaos.staff import Staff
from benchmarks.stage import stage
from tests.support.services import wait_for

POLICIES = f"""
policies:
  - {{name: allowed, tools: [reserve, notify, ship, "*.undo"], then: allow}}
  - {{name: denied, tools: [erase], then: deny}}
  - {{name: tips, tools: [tip], then: ask, grants: {{calls: {GRANTED_TIPS}}}}}
  - {{name: long window, tools: [mail], when: int(args.order) % 3 == 2, then: allow, delay: 1h}}
  - {{name: short window, tools: [mail], then: allow, delay: {DELAY_SECONDS}s}}
"""
SETTLING_SECONDS = 180


@dataclass(frozen=True)
class Verdict:
    counts: dict[str, int]
    breaches: dict[str, list]
    recoveries: list[float]
    """For each run of a killed worker, the seconds from the kill until another worker claimed it."""


def run_trial(*, runs, faults, seed, lease):
    variables = {"SAYSO_LEASE_SECONDS": str(lease), "LEASE_SECONDS": str(lease)}
    with Ledger(seed) as ledger, stage(POLICIES, production=True, LEDGER_URL=ledger.url, **variables) as site:
        trouble = Faults(site, ledger, seed=seed, lease=lease)
        staff = Staff(site.ada, ledger, runs=runs, seed=seed, lease=lease)
        try:
            trouble.inject(faults, after_each=lambda: staff.may_start.release(ceil(runs / faults)))
            with suppress(TimeoutError):
                wait_for(lambda: _has_nothing_left(staff) and _is_quiet(site.ada), timeout=SETTLING_SECONDS)
        finally:
            staff.stopping.set()
        found = {run["id"]: run for run in site.ada.every("/runs")}
        journals = [site.ada.every(f"/runs/{run}/events") for run in found]
        counts = {"runs": len(staff.started), "faults": faults, **dict(trouble.counts.most_common())}
        counts["writes in the ledger"] = ledger.writes.total()
        counts["of those, under a grant"] = sum(map(ledger.granted_tips, ledger.granted))
        counts["of those, after a delay"] = sum(ledger.writes["mail", order] for order in range(runs))
        counts["of those, undos"] = sum(times for (name, _), times in ledger.writes.items() if name.endswith(".undo"))
        counts["delayed calls that were stopped"] = len(staff.stopped)
        counts["unknown outcomes"] = sum(event["type"] == "call.unknown" for each in journals for event in each)
        counts["of those, settled by a person"] = staff.done["happened"] + staff.done["not_happened"]
        counts["crash loops resumed by a person"] = len(staff.resumed["crash_loop"])
        counts["runs that paused while their version had no worker"] = len(staff.resumed["code_changed"])
        counts["runs finished by the newer version"] = sum("notified" in str(run["output"]) for run in found.values())
        counts["attempts that never started"] = sum("uncounted" in event["data"] for each in journals for event in each)
        takeovers, killed_at = [each for events in journals for each in _takeovers(events)], trouble.killed_at
        counts["runs taken from a frozen worker, by the lease"] = _from_frozen(takeovers, trouble, "freeze_worker")
        counts["runs taken early from a worker that lived"] = _from_frozen(takeovers, trouble, "cut_worker")
        recoveries = [at - killed_at[pid] for pid, at in takeovers if at > killed_at.get(pid, at)]
        breaches = _breaches(site, ledger, staff, found)
        breaches["unauthorised writes"] += [event for each in journals for event in each if _was_held(event, trouble)]
        return Verdict(counts, breaches, recoveries)


def _was_held(event, trouble):
    at = datetime.fromisoformat(event["at"]).timestamp()
    held = {name for name, since, until in trouble.holds if since < at < until}
    return event["type"] == "call.intended" and bool(held & {event["tool"].removesuffix(".undo"), "fulfil", "--all"})


def _has_nothing_left(staff):
    return len(staff.started) == len(staff.choices) and not staff.yet_to_undo()


def _is_quiet(ada):
    for state in ("queued", "running", "waiting", "paused"):
        response = ada.client.get("/runs", params={"state": state, "limit": 1})
        if not response.is_success or response.json()["items"]:
            return False
    # Between those requests, a run may have moved to a state that was already asked about.
    return all(run["state"] in ("completed", "failed", "cancelled") for run in ada.every("/runs"))


def _breaches(site, ledger, staff, found):
    wanted, unfinished = set(), [f"order {n}" for n in set(range(len(staff.choices))) - set(staff.started.values())]
    for run_id, order in staff.started.items():
        goes_ahead = staff.choices[order] != "reject"
        wanted |= {(operation, order) for operation in _writes_for(order, staff)}
        notified = " and notified" if ledger.writes["notify", order] else ""
        if found.get(run_id, {}).get("output") != ("shipped" if goes_ahead else "rejected") + notified:
            unfinished.append(found.get(run_id, run_id))
    undos = {run_id: run for run_id, run in found.items() if run["undoes"]}
    unfinished += [run for run in undos.values() if run["state"] != "completed"]
    undone_twice = [run for run, times in Counter(run["undoes"] for run in undos.values()).items() if times > 1]
    audit = site.attempt("audit", "verify")
    logs = [process.log.read_text() for process in site.processes]
    return {
        "repeated writes": [write for write, times in ledger.writes.items() if times > 1],
        "unauthorised writes": ledger.unauthorised,
        "writes after a stop": [("mail", order) for order in staff.stopped if ledger.writes["mail", order]],
        "writes within their delay, and undos out of order": ledger.too_early,
        "missing writes": [write for write in wanted if not ledger.writes[write]],
        "lost or stuck runs": unfinished,
        "runs started twice": sorted(found.keys() - staff.started.keys() - undos.keys()) + undone_twice,
        "broken hash chains": [audit.stdout + audit.stderr] if audit.returncode else [],
        "processes that logged a traceback": [log for log in logs if "Traceback" in log],
    }


def _writes_for(order, staff):
    """Return what must be in the ledger for an order. A granted tip need not be: an unknown outcome has it asked."""
    if staff.choices[order] == "reject":
        return ["reserve", "reserve.undo"]
    more = [[], ["tip0"], [] if order in staff.tried_to_stop else ["mail"], ["pay.undo", "reserve.undo"]]
    return ["reserve", "pay", "ship", *more[order % 4]]


def _takeovers(events):
    """Yield the process id of each worker that lost a run, and when another claimed it."""
    for lost, taken in pairwise(event for event in events if event["type"] == "run.claimed"):
        if taken["data"]["recovered"]:
            yield int(lost["data"]["worker"].split(":")[-2]), datetime.fromisoformat(taken["at"]).timestamp()


def _from_frozen(takeovers, trouble, fault):
    spells = [(pid, since, until) for pid, kind, since, until in trouble.frozen if kind == fault]
    return sum(lost == pid and since < at < until for lost, at in takeovers for pid, since, until in spells)
