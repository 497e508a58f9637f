"""The runs that go through the real engine."""

from contextlib import contextmanager

from django.db import connection
from django.utils import timezone

from approvals.answering.deciding import Answer, decide
from approvals.gate import BACKENDS
from approvals.notifications.routing import route
from benchmarks.pages.agents import AGENTS, ASKS, WAYS, campaign, mailing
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
from runs.models import Run
from runs.search import indexing
from runs.starting import RunRequest, start

LABELS = {"customer": "c-any", "team": "t-any"}
CONTEXT = {"email": "e-any", "order": "o-any"}
"""Each copy has its own values in place of these, and of the labels' too."""


@contextmanager
def engine():
    """Yields a function that drives a run, and then its children, as far as they go."""
    worker = LocalWorker(Catalog([*AGENTS, mailing, campaign]), BACKENDS)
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


def _outside_thread(actions):
    bot = add_user(COMMAND_LINE, "bot", roles=["requester"]).as_actor()
    for key in map(str, range(actions)):
        action = requests.propose(
            bot, ActionIn(agent="bot", thread="t", key=key, tool="send_mail", args={"text": key}), BACKENDS
        )
        requests.claim(bot, action.id, ClaimIn(claim_key=key), BACKENDS)
        requests.report(bot, action.id, ResultIn(ok=True, result="sent"), BACKENDS)
    return action
