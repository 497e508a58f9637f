"""Gives a new demo a month of history, by running its agents with the clock set back.

The clock is the whole process's, so this is done in a process of its own while the demo already serves pages.
"""

import multiprocessing
import random
import signal
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial

from django.db import connections

from approvals.answering import deadlines
from approvals.answering.deciding import Answer, decide
from approvals.answering.granting import GrantRequest
from approvals.gate import BACKENDS
from approvals.models import Approval, ApprovalState, Notice
from console import observers
from console.demo import back_office, shop
from people.accounts import find_user
from runs import clock, starting
from runs.control import signalling, undoing
from runs.digests import digest_due
from runs.driver import drive
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from runs.models import Run
from runs.schedules.sweeper import ScheduleSweeper
from runs.worker import Routine

DAYS = 30
_LATEST = timedelta(hours=4)
"""How long ago the last of these runs begins, so that they have all ended before the waiting ones start."""
_APPROVE = Answer("approve")
_FAULTS = ("arrived dented", "has a part missing", "is not the colour that I chose", "stopped working after a week")
Story = Callable[[], object]


class PastProcess:
    """The process that writes the history. Make it before any thread starts, since it is forked."""

    def __init__(self, catalog: Catalog) -> None:
        connections.close_all()
        self._orders, self._ordering = multiprocessing.Pipe(duplex=False)
        self._process = multiprocessing.get_context("fork").Process(target=self._work, args=[catalog])
        self._process.start()
        Routine.held_back = True  # They would take every lease and deadline of the past to have run out.

    def write(self) -> None:
        """Write the history, and then let this process's routines begin."""
        self._ordering.send("begin")
        self._process.join()
        Routine.held_back = False

    def _work(self, catalog: Catalog) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # It finishes the run in hand, and ends when the demo has.
        self._ordering.close()
        demo = multiprocessing.parent_process()
        try:
            self._orders.recv()
        except EOFError:
            return
        month = Month(catalog)
        for when, story in month.agenda():
            if demo and not demo.is_alive():
                return
            month.play(when, story)


class Month:
    """The shop's last month: who asked for what, and what the approver said. It is the same in every new demo."""

    def __init__(self, catalog: Catalog) -> None:
        self.worker = LocalWorker(catalog, BACKENDS, is_alone=True)
        self.schedules = ScheduleSweeper(self.worker)
        self.requester, self.approver = (find_user(name).as_actor() for name in ("help-desk", "sample-approver"))
        self.chance = random.Random(1)
        self.end = clock.now() - _LATEST
        self.orders = iter(shop.add_past_orders(200))

    def agenda(self) -> Iterator[tuple[datetime, Story]]:
        """Yield everything that happens, with its time, the earliest first."""
        began = self.end - timedelta(days=DAYS - 1)
        usual: list[Story] = [
            self.small_refund,
            self.refund,
            self.refund,
            self.where_is_it,
            self.move,
            *[self.invoice] * 2,
        ]
        rare: list[Story] = [self.unanswered, self.unknown_order, self.returned, self.moved_back] * 2
        entries: list[tuple[datetime, Story]] = []
        for stories, first, last in (([*usual * 13, *rare], DAYS - 1, 1), (usual * 2, 1, 0)):
            self.chance.shuffle(stories)
            for place, story in enumerate(stories):
                share = min(1, (place + self.chance.uniform(0, 4)) / len(stories))
                entries.append((self.end - timedelta(days=first + (last - first) * share), story))
        for tick in back_office.restock.schedules[0].timetable.after(began):
            if tick > self.end:
                break
            entries.append((tick, self.restock))
        yield began, self.schedules.sweep
        for number, entry in enumerate(sorted(entries, key=lambda entry: entry[0]), 1):
            yield entry
            if number % 20 == 0 or number == len(entries):
                yield self.end, partial(digest_due, observers.digesters())

    def play(self, when: datetime, story: Story) -> None:
        clock.shift += when - clock.now()
        story()
        Notice.objects.filter(created_at__lte=clock.now()).delete()  # Nobody wants last month's mail today.

    def small_refund(self) -> None:
        self._ask(f"The box of order {next(self.orders)} was crushed. Please refund ${self.chance.randint(3, 8)}.")

    def refund(self) -> None:
        order_id = next(self.orders)
        run = self._ask(f"Order {order_id} {self.chance.choice(_FAULTS)}. Please refund it.")
        part = Answer(
            "edit", "It still works, so part of it.", {"order_id": order_id, "amount": 10, "reason": "Faulty"}
        )
        self._decide(run, self.chance.choice([*[_APPROVE] * 4, part, Answer("reject", "It is past the 30 days.")]))

    def where_is_it(self) -> None:
        self._decide(self._ask(f"Where is order {next(self.orders)}?"), _APPROVE)

    def move(self, order_id: str = "") -> Run:
        """Ask for a new address. Most orders have left by then, so the tool fails and the customer gets an email."""
        run = self._ask(f"Please send order {order_id or next(self.orders)} to 12 Orchard Way, Bath.")
        self._decide(run, _APPROVE)
        self._decide(run, _APPROVE)
        return run

    def moved_back(self) -> None:
        run = self.move(next(each for each in self.orders if (shop.order(each) or {})["status"] == "packing"))
        drive(self.worker, (undo := undoing.undo(self.approver, run.id)).id)
        self._decide(undo, _APPROVE)

    def invoice(self) -> None:
        """Approve a copy of an invoice within seconds, as ever, for the policies' health and a suggestion."""
        self._decide(self._ask(next(self.orders), "invoice_copy"), _APPROVE, minutes=0.2)

    def unanswered(self) -> None:
        run = self._ask(f"Order {next(self.orders)} leaks. Please refund $21.")
        clock.shift += timedelta(hours=4, seconds=1)
        deadlines.expire_and_escalate()
        drive(self.worker, run.id)

    def unknown_order(self) -> None:
        self._ask({"order_id": "9999"}, "goodwill")

    def returned(self) -> None:
        run = self._ask({"order_id": (order_id := next(self.orders))}, "take_back")
        clock.shift += timedelta(hours=6)
        signalling.send(self.requester, run.agent, f"parcel-{order_id}")
        drive(self.worker, run.id)
        self._decide(run, _APPROVE)

    def restock(self) -> None:
        self.schedules.sweep()
        for run in Run.objects.filter(scheduled=True, ended_at=None):
            drive(self.worker, run.id)
            self._decide(run, Answer("approve", grant=GrantRequest()))

    def _ask(self, request: object, agent: str = "support") -> Run:
        run = starting.start(self.requester, starting.RunRequest(agent, request))
        drive(self.worker, run.id)
        return run

    def _decide(self, run: Run, answer: Answer, minutes: float = 30) -> None:
        """Give an answer within so many minutes, if the run waits for one."""
        if approval := Approval.objects.filter(run=run, state=ApprovalState.PENDING).first():
            clock.shift += timedelta(minutes=self.chance.triangular(minutes / 30, minutes, minutes / 10))
            decide(self.approver, approval.id, answer)
            drive(self.worker, run.id)
