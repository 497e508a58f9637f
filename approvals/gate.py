"""The engine's way into this app: the implementations of `runs.gate.Gate` and `runs.gate.Notifier`."""

from approvals.asking import judging, lifecycle
from approvals.notifications import outbox
from approvals.policies import limits
from runs.gate import ActionFacts, Backends, Gate, Notifier, OutcomeFacts, Proposal, Verdict
from runs.history import History
from runs.journal import Change
from runs.models import Run
from runs.steps import Step


class ApprovalGate(Gate):
    """Judges calls by the stored policies, and asks people through the queue of approvals."""

    def judge(self, proposal: Proposal) -> Verdict:
        return judging.judge(proposal)

    def ask(self, proposal: Proposal, verdict: Verdict, shown: ActionFacts) -> Change:
        return lifecycle.ask(proposal, verdict, shown)

    def ask_question(self, proposal: Proposal) -> Change:
        return lifecycle.ask_question(proposal)

    def ask_outcome(self, run: Run, history: History, step: Step, shown: OutcomeFacts) -> Change:
        return lifecycle.ask_outcome(run, history, step, shown)

    def withdraw(self, step: Step, reason: str) -> Change:
        return lifecycle.withdraw(step, reason)

    def give_back(self, run: Run, step: Step) -> Change:
        if not (step.intent and step.intent.data.get("limited")):
            return Change()
        operation = step.key(run)
        return Change.writing(lambda _: limits.give_back(operation))


class OutboxNotifier(Notifier):
    """Writes each notice to the outbox, in the transaction of the event that it tells of."""

    def tell_owner(self, run: Run, type: str, about: str) -> Change:
        return Change.writing(lambda _: outbox.tell_owner(run, type, about))

    def tell_ended(self, run: Run, authority: bytes) -> Change:
        if not outbox.wants_endings(authority):
            return Change()
        return Change.writing(lambda records: outbox.tell_ended(run.id, records[-1].seq))

    def tell_decided(self, run: Run, action_id: str) -> None:
        outbox.tell_decided(run, action_id)


BACKENDS = Backends(ApprovalGate(), OutboxNotifier())
