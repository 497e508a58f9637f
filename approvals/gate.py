"""The gate that the engine asks: `runs.gate.Gate`, made of this app's policies and queue."""

from approvals.answering import drafts
from approvals.asking import deadlines, judging, lifecycle
from approvals.notifications import outbox
from approvals.policies import limits
from approvals.selectors import access, listing
from people import admin_chain
from runs.engine import rollout
from runs.journal import Change
from runs.models import Run
from runs.steps import Step


class ApprovalGate:
    judge = staticmethod(judging.judge)
    ask = staticmethod(lifecycle.ask)
    ask_outcome = staticmethod(lifecycle.ask_outcome)
    ask_question = staticmethod(lifecycle.ask_question)
    withdraw = staticmethod(lifecycle.withdraw)
    tell_decided = staticmethod(outbox.tell_decided)
    runs_shown_to = staticmethod(access.runs_shown_to)

    def __init__(self) -> None:
        self._swept_authority = b""
        self._swept_versions: dict[str, rollout.Assignment] = {}

    def give_back(self, run: Run, step: Step) -> Change:
        if not (step.intent and step.intent.data.get("limited")):
            return Change()
        operation = step.key(run)
        return Change.writing(lambda _: limits.give_back(operation))

    def tell_owner(self, run: Run, type: str, about: str) -> Change:
        return Change.writing(lambda _: outbox.tell_owner(run, type, about))

    def tell_ended(self, run: Run, authority: bytes) -> Change:
        if not outbox.wants_endings(authority):
            return Change()
        return Change.writing(lambda records: outbox.tell_ended(run.id, records[-1].seq))

    def sweep(self) -> None:
        deadlines.fire_due()
        drafts.discard_old()
        if (authority := admin_chain.authority()) != self._swept_authority:
            deadlines.forget_void_votes()
            deadlines.find_undecidable()
            self._swept_authority = authority
        versions = rollout.assignments()
        deadlines.withdraw_outdated(dict(versions.items() - self._swept_versions.items()))
        self._swept_versions = versions
        listing.reindex_some()
