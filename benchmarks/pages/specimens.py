"""The runs that go through the real engine."""

from contextlib import contextmanager

from django.db import connection
from django.utils import timezone

from approvals.answering.deciding import Answer, decide
from approvals.answering.granting import GrantRequest
from approvals.gate import BACKENDS
from approvals.notifications.routing import route
from approvals.policies import files, store
from benchmarks.pages.agents import AGENTS, ASKS, LATER_POLICIES, LEAP_DAYS, NOTES, SPECIAL, WAYS, campaign, mailing
from console import observers
from evaluation.reports import saving
from evaluation.reports.results import CaseResult, Results, Versions
from evaluation.trials.verdict import TrialResult
from people.accounts import add_user, find_user
from people.roles import COMMAND_LINE
from runs import digests
from runs.actions import requests
from runs.actions.schemas import ActionIn, ClaimIn, ResultIn
from runs.control.forking import ForkOptions, fork
from runs.driver import drive
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from runs.journal import Journal
from runs.models import PublishedAgent, PublishedSchedule, Run
from runs.schedules import publishing
from runs.schedules.operating import run_now
from runs.search import indexing
from runs.starting import RunRequest, start

LABELS = {"customer": "c-any", "team": "t-any"}
CONTEXT = {"email": "e-any", "order": "o-any"}
"""Each copy has its own values in place of these, and of the labels' too."""


@contextmanager
def engine(*more):
    """Yields a function that drives a run, and then its children, as far as they go."""
    worker = LocalWorker(Catalog([*AGENTS, mailing, campaign, *more]), BACKENDS)
    worker.publish()

    def go(run):
        drive(worker, run.id)
        for child in run.children.all():
            drive(worker, child.id)
        return Run.objects.get(id=run.id)

    yield go
    while route() or digests.digest_due(observers.digesters()) or indexing.index_due():
        pass
    worker.sign_off()


def ordinary():
    """A run of each agent for each way, and one that waits for a person, each with its weight. And ids by name."""
    ada, ended, waiting = find_user("ada").as_actor(), {}, {}
    fin = add_user(COMMAND_LINE, "fin", roles=["approver"]).as_actor()
    with engine() as go:
        for rank, agent in enumerate(AGENTS):
            for way, share in WAYS.items():
                run = go(start(ada, RunRequest(agent.name, way, context=CONTEXT, labels=LABELS)))
                for approval in run.approvals.all():
                    decide(fin, approval.id, Answer("approve"))
                    run = go(run)
                assert run.ended, f"{agent.name} is {run.state} on {way!r}."
                ended[run] = share / (rank + 2)
            waiting[go(start(ada, RunRequest(agent.name, ASKS, context=CONTEXT, labels=LABELS)))] = 1 / (rank + 2)
    run, other = [run for run in ended if run.approvals.exists()][:2]
    ids = {"run": run.id, "other": other.id, "approval": next(iter(waiting)).approvals.get().id}
    intent = run.events.filter(type="call.intended").earliest("seq")
    return ended, waiting, ids | {"decided": run.approvals.get().id, "intent": intent.seq}


def large(count):
    """A long run with a fork near its end, a map, a conversation and an outside agent's thread. Gives their ids."""
    ada, steps = find_user("ada").as_actor(), count // 10
    connection.cursor().execute("SET synchronous_commit = off")
    with engine() as go:
        long = go(start(ada, RunRequest("mailing", steps)))
        forked = go(fork(ada, long.id, ForkOptions(steps - 5, result="Nothing was sent.")))
        wide, turn = go(start(ada, RunRequest("campaign", count // 100))), None
        for _ in range(count // 1000):
            turn = go(start(ada, RunRequest("support", "Where is my order?", continues=turn and turn.id)))
        action = _outside_thread(count // 200)
    cases = [CaseResult(f"case {n}", "cases.yaml", "support", "straightforward", [TrialResult([])]) for n in range(200)]
    for version in map(str, range(20)):
        saving.save(Results(timezone.now(), "1", False, 1, {"support": Versions(version, version, "")}, cases, []))
    return {
        "long": long.id,
        "long_approval": long.approvals.get().id,
        "steps": steps,
        "middle": steps // 2,
        "fork": forked.id,
        "map": wide.id,
        "turn": turn.id,
        "thread": action.run.id,
        "action": action.id,
        "evaluation": saving.Evaluation.objects.latest("id").id,
    }


def special():
    """Runs for the pages of workspaces, diffs, batches, grants, delays, schedules and signals. Gives their ids.

    Grants and delays run out, so these are made before each visit and are not kept with the rest.
    """
    ada, fin = find_user("ada").as_actor(), find_user("fin").as_actor()
    with engine(*SPECIAL) as go:
        store.save(COMMAND_LINE, files.parse(LATER_POLICIES))
        coded, edited, granted = (go(start(ada, RunRequest("coding", None))) for _ in range(3))
        edit, grant = edited.approvals.get(), granted.approvals.get()
        preview = Journal(edited).opened(edit.seq).data["preview"]
        decide(fin, edit.id, Answer("edit", "Lower.", {"name": "settings.py", "limit": 4}, preview=preview))
        decide(fin, grant.id, Answer("approve", grant=GrantRequest()))
        go(edited), go(granted)
        batch = go(start(ada, RunRequest("patching", 20))).approvals.earliest("id").batch
        for number in range(20):
            go(start(ada, RunRequest("posting", f"Dear customer {number}")))
        publishing.publish(
            "listening", PublishedAgent.objects.get(name="listening").version, [LEAP_DAYS], BACKENDS.notifier
        )
        schedule = PublishedSchedule.objects.get(agent="listening").id
        listener = [go(run_now(ada, schedule)) for _ in range(20)][-1]
    ids = {"coded": coded.id, "patch": coded.approvals.get().id, "edited": edit.id, "file": NOTES.sha256}
    return ids | {"grant": grant.id, "batch": batch, "schedule": schedule, "listener": listener.id}


def _outside_thread(actions):
    bot = add_user(COMMAND_LINE, "bot", roles=["requester"]).as_actor()
    for key in map(str, range(actions)):
        action = requests.propose(
            bot, ActionIn(agent="bot", thread="t", key=key, tool="send_mail", args={"text": key}), BACKENDS
        )
        requests.claim(bot, action.id, ClaimIn(claim_key=key), BACKENDS)
        requests.report(bot, action.id, ResultIn(ok=True, result="sent"), BACKENDS)
    return action
