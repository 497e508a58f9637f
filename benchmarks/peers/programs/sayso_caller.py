"""Starts runs and decides approvals with the functions that Sayso's pages and API call, in a process of its own."""

import time

import django

from benchmarks.peers.programs.orders import obey, time_commit
from tests.support.services import wait_for

django.setup()

from django.contrib.auth import get_user_model  # noqa: E402

from approvals.answering.deciding import Answer, decide, decide_each  # noqa: E402
from approvals.models import Approval  # noqa: E402
from runs import starting  # noqa: E402
from runs.models import Run  # noqa: E402
from runs.models.journal import UNINDEXED  # noqa: E402

ada, ben = (get_user_model().objects.get(username=name).as_actor() for name in ("ada", "ben"))
started, payments = [], {}


def begin(agent, input):
    return starting.start(ada, starting.RunRequest(agent, input)).id


def start(effect, runs, steps):
    began = time.monotonic()
    started.extend(begin("repeat", {"effect": effect, "steps": steps}) for _ in range(runs))
    return began


def start_turn(milliseconds):
    started.append(begin("reader", str(milliseconds)))


def finish():
    while started:
        states = dict(Run.objects.filter(id__in=started).exclude(state="completed").values_list("id", "state"))
        assert {"failed", "paused"}.isdisjoint(states.values()), states
        started[:] = states
        time.sleep(0.002 if started else 0)
    return time.monotonic()


def settle():
    wait_for(lambda: not Run.objects.filter(undigested=True).exists(), "the digests")
    wait_for(lambda: not Run.objects.filter(UNINDEXED).exists(), "the search index")


def park(orders):
    return pending_in([begin("ask", {"order": each}) for each in orders], len(orders))


def pending_in(runs, count):
    pending = Approval.objects.filter(run__in=runs, run__leased=False).order_by("id")
    wait_for(lambda: pending.count() == count, "the approvals")
    return list(pending.values_list("id", flat=True))


def approve_batch(orders):
    started.append(begin("ask_all", orders))
    answers, began = dict.fromkeys(pending_in(started, len(orders)), Answer("approve", seen=[])), time.monotonic()
    assert not any(each.refusal for each in decide_each(ben, answers))
    return time.monotonic() - began


def approve(approval):
    return time_commit(lambda: decide(ben, approval, Answer("approve")))


def start_mortal(flag):
    begin("mortal", flag)


def start_payment(ledger, order):
    payments[order] = begin("charge", {"ledger": ledger, "order": order})


def recover_payment(order):
    def outcome():
        if Approval.objects.filter(run=payments[order], kind="outcome", state="pending").exists():
            return "put to a person"
        return Run.objects.filter(id=payments[order], state="completed").exists() and "reconciled and completed"

    return wait_for(outcome, "the run to be taken up")


obey(start, start_turn, finish, settle, park, approve, approve_batch, start_mortal, start_payment, recover_payment)
