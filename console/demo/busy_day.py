"""What the demo adds once it is ready, since it would hold up the start. All of it is workflows: no model is called."""

import time
from contextlib import closing, suppress

from django.db import connection

from approvals.answering.deciding import Answer, decide
from approvals.models import Approval
from console.demo import inboxes, shop
from people import accounts
from people.refusals import Conflict
from runs.control import starting
from runs.models import Run


def begin(site: str) -> None:
    with closing(connection):
        inboxes.connect(site)
        if Run.objects.filter(agent="replacement").exists():
            return
        requester, approver = (accounts.find_user(name).as_actor() for name in ("help-desk", "sample-approver"))
        starting.start(requester, starting.Request("replacement", {"order_id": "1008"}))
        # A burst, which mail and chat get as a digest, and which can be approved in bulk.
        starting.start(requester, starting.Request("holiday_notice", "We are closed on Monday."))
        # A rule that is always approved at once, for the policies' health and a suggestion.
        for order_id in shop.ORDER_IDS * 3:
            run = starting.start(requester, starting.Request("invoice_copy", order_id))
            if approval := _approval_of(run):
                with suppress(Conflict):  # The visitor was quicker.
                    decide(approver, approval.id, Answer("approve"))


def _approval_of(run: Run) -> Approval | None:
    for _ in range(500):
        if approval := Approval.objects.filter(run=run).first():
            return approval
        time.sleep(0.02)
    return None
