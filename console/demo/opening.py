"""Sets the demo up, with its people, its policies and some runs."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from typing import Any

from django.db import connection

from approvals.answering.deciding import Answer, comment, decide
from approvals.gate import BACKENDS
from approvals.models import Approval
from approvals.policies import files, store
from console.demo import agents, back_office, chat, inboxes, scripted, shop
from console.demo.past import PastProcess
from people import accounts
from people.models import User
from people.roles import COMMAND_LINE
from runs import clock, starting
from runs.driver import drive
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from runs.models import Run
from sayso.exceptions import Invalid

USERNAME = "demo"
_PEOPLE: dict[str, dict[str, Any]] = {
    USERNAME: {"roles": ["admin"], "groups": ["finance"], "email": "you@example.com"},
    "sample-approver": {"roles": ["approver", "operator"], "groups": ["finance"]},
    "help-desk": {"roles": ["requester"]},
}
POLICIES = """
policies:
  - name: small-refunds
    tools: [refund]
    when: args.amount <= 20
    then: allow
    limit: {sum: args.amount, max: 100, window: 24h}
  - name: large-refunds
    tools: [refund]
    when: args.amount > 1000
    then: ask
    approvers: [finance]
    quorum: 2
    editable: [amount]
    timeout: 2d
  - name: refunds
    tools: [refund]
    then: ask
    approvers: [finance]
    timeout: 4h
  - name: address-changes
    tools: [change_address]
    then: ask
    timeout: 24h
  - name: emails
    tools: [send_email]
    then: ask
    bulk: true
  - name: invoice-copies
    tools: [resend_invoice]
    then: ask
  - name: supplies
    tools: [order_supplies]
    then: ask
    grants: {calls: 10, time: 1h}
  - name: terms
    tools: [publish_terms]
    then: ask
  - name: couriers
    tools: [book_courier]
    then: allow
"""
_APART = timedelta(minutes=6)
_TO_DECIDE = "The espresso machine in order 1001 leaks from the base. I would like a full refund, please."
_TO_UNDO = "Please ship order 1008 to 4 Rua Velha, Lisbon."
_SAMPLES = {_TO_DECIDE: "refund", _TO_UNDO: "undo"}
"""The first page finds the runs that it leads to by their label `sample`."""
# Each request, and the answer that the sample approver has already given to it.
_REQUESTS: list[tuple[str, object, Answer | None]] = [
    ("support", "Half of the filters in order 1004 are torn. Please refund $20.50.", None),
    ("support", "The mug in order 1002 arrived chipped. Please refund it.", None),
    ("support", "I no longer want the frother from order 1006. I would like my money back.",
     Answer("reject", "It was delivered five months ago, well past the 30 days for returns.")),
    ("support", "The kettle in order 1007 has a dent in its lid. Can I have a refund?",
     Answer("edit", "It still works, so part of it.", {"order_id": "1007", "amount": 25, "reason": "Dented lid"})),
    ("support", "I no longer want the frother from order 1006. Please refund it after all.", None),
    ("support", "Please send order 1004 to 6 Mill Lane, Leeds.", Answer("approve")),
    ("support", _TO_UNDO, Answer("approve")),
    ("goodwill", {"order_id": "1004"}, None),
    ("goodwill", {"order_id": "1003"}, None),
    ("goodwill", {"order_id": "1007"}, None),
    ("goodwill", {"order_id": "1007"}, None),
    ("support", "The roaster in order 1005 trips the fuse every time. I want a refund.", Answer("approve")),
    ("support", _TO_DECIDE, None),
    ("support", "I have just moved. Please ship order 1003 to 22 Quai Perrache, Lyon.", None),
    ("support", "Please deal with ticket 7.", None),
    ("support", "The lid of the kettle in order 1007 no longer seals. Could you send spare parts?", None),
    ("support", "The frother in order 1006 has stopped working. Whatever you can do is fine.", None),
    ("support", "For the wait on order 1003, please add $15 to my gift card, GC-7Q4X-92LM.", None),
]  # fmt: skip
_LATER_REQUESTS: dict[str, tuple[str, object]] = {
    "batch": ("ask_for_reviews", "Ask our customers for reviews."),
    "diff": ("extend_returns", "Give customers longer for a return."),
    "grant": ("restock", "Order supplies for the holidays."),
    "signal": ("take_back", {"order_id": "1007"}),
    "outcome": ("replacement", {"order_id": "1008"}),
    "burst": ("holiday_notice", "We are closed on Monday."),  # Mail and chat get it as a digest.
}


def catalog(model: object = None) -> Catalog:
    return Catalog(
        [agents.support(model or scripted.model), chat.agent(model), *agents.WORKFLOWS, *back_office.WORKFLOWS]
    )


def is_new() -> bool:
    """Check whether the demo has yet to be set up. Raises `Invalid` if its folder holds something else."""
    if User.objects.exists() and not shop.file().exists():
        raise Invalid(f"{shop.file().parent} holds a real installation. Give the demo another folder in SAYSO_DATA.")
    return not Run.objects.exists()


def open_shop() -> tuple[User, str]:
    """Set the demo up, and return the visitor's account with a new password. What an earlier visit left is kept."""
    shop.stock()
    for name in _PEOPLE.keys() - set(User.objects.values_list("username", flat=True)):
        accounts.add_user(COMMAND_LINE, name, **_PEOPLE[name])
    password = secrets.token_urlsafe(12)
    with ThreadPoolExecutor() as pool:  # Hashing a password takes as long as all the sample runs.
        visitor = pool.submit(_set_password, password)
        if is_new():
            store.save(COMMAND_LINE, files.parse(POLICIES), note="The demo's policies")
            _make_waiting_runs()
    return visitor.result(), password


def _set_password(password: str) -> User:
    with closing(connection):
        return accounts.set_password(COMMAND_LINE, USERNAME, password)


def _make_waiting_runs() -> None:
    """Make the sample runs, always with the scripted model: starting the demo must not spend anyone's money."""
    worker = LocalWorker(catalog(), BACKENDS)
    worker.publish()
    requester, approver = (accounts.find_user(name).as_actor() for name in ("help-desk", "sample-approver"))

    def answer(run: Run, given: Answer) -> None:
        decide(approver, Approval.objects.get(run=run).id, given)
        drive(worker, run.id)

    runs = []
    for index, (agent, request, given) in enumerate(_REQUESTS):
        clock.shift = (index - len(_REQUESTS) + 1) * _APART
        labels = {"sample": sample} if (sample := _SAMPLES.get(str(request))) else {}
        runs.append(run := starting.start(requester, starting.RunRequest(agent, request, labels=labels)))
        drive(worker, run.id)
        if given:
            answer(run, given)
    answer(runs[0], Answer("approve"))  # Its order has had a refund since, so it comes back.
    comment(approver, Approval.objects.get(quorum=2).id, "The maker confirms a fault in this batch.")
    worker.sign_off()


def fill_in(site: str, past: PastProcess | None) -> None:
    """Add what would have held up the demo's start. A new demo has a `past`. No real model is called."""
    with closing(connection):
        if past:
            requester = accounts.find_user("help-desk").as_actor()
            for sample, (agent, request) in _LATER_REQUESTS.items():
                starting.start(requester, starting.RunRequest(agent, request, labels={"sample": sample}))
        inboxes.connect(site)
        if past:
            past.write()
