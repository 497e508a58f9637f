"""Counts the approvals that origin policies and grants save on τ-bench's airline conversations, and what they miss.

python -m benchmarks.asks

Each conversation is played through the engine under each set of policies. A recording cannot react to a rejection, so
whatever reaches a person is approved, and a wrong write counts as seen if it reached one.
"""

import json
from collections import Counter
from dataclasses import dataclass

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from benchmarks.airline import airline, conversations
from benchmarks.stage import print_table
from evaluation.sandbox import bootstrap
from sayso import ToolError
from tests.support.recordings import Recording, is_write


def allow(tool, *conditions):
    return {"name": tool, "tools": [tool], "when": " && ".join(conditions), "then": "allow"}


def known(*names):
    return " && ".join(f'origin.{name} in ["request", "result"]' for name in names)


def changes(reservation):
    return [
        allow("update_reservation_flights", reservation, known("flights", "payment_id")),
        allow("update_reservation_baggages", reservation, known("payment_id")),
        allow("update_reservation_passengers", reservation, known("passengers")),
    ]


NAMED = changes('origin.reservation_id == "request"')
TRACED = [
    *changes(known("reservation_id")),
    allow("cancel_reservation", known("reservation_id")),
    allow("book_reservation", known("user_id", "flights", "passengers")),
]
GRANTS = {
    "name": "grants",
    "tools": ["update_*", "cancel_*", "book_*"],
    "then": "ask",
    "grants": {"calls": 5, "time": "1h"},
}
POLICIES = {
    "none": [],
    "named": NAMED,
    "traced": TRACED,
    "grants": [GRANTS],
    "named and grants": [*NAMED, GRANTS],
    "traced and grants": [*TRACED, GRANTS],
}


@dataclass(frozen=True)
class Write:
    task: int
    tool: str
    kind: str
    """`expected` by the benchmark, `refused` by the airline, or else `wrong`."""
    was_asked: bool


def kinds_of(line):
    """Return the kind of each of a conversation's calls, or None for a read. An expected action counts once."""
    recording = Recording(line)
    expected = [(action["name"], action["kwargs"]) for action in json.loads(line)["expected_actions"]]

    def kind(call, result):
        if result.startswith("Error"):
            return "refused"
        if call not in expected:
            return "wrong"
        expected.remove(call)
        return "expected"

    pairs = zip(recording.calls, recording.results, strict=True)
    return [kind(call, result) if is_write(call[0]) else None for call, result in pairs]


class Player:
    """The recorded model and airline, and an approver who grants all that is offered with each expected write."""

    def __init__(self):
        from evaluation.sandbox.driver import Driver, create_users
        from runs.engine.catalog import Catalog

        self._driver = Driver(Catalog([airline(FunctionModel(self._reply), self._act)]))
        self._driver.worker.publish()
        self._requester = create_users()

    def play(self, line):
        from approvals.answering.deciding import Answer
        from approvals.answering.granting import GrantRequest
        from approvals.models import Approval
        from evaluation.sandbox.driver import answer
        from runs import starting

        self._recording, kinds, asked, run = Recording(line), kinds_of(line), set(), None
        self._replies = (message for message in self._recording.messages if message["role"] == "assistant")
        ledger = self._recording.ledger
        for turn in self._recording.turns:
            run = starting.start(self._requester, starting.RunRequest("airline", turn, continues=run and run.id))
            self._driver.work()
            while approval := Approval.objects.filter(run=run, state="pending").first():
                asked.add(len(ledger))
                gives = approval.policy == GRANTS["name"] and kinds[len(ledger)] == "expected"
                answer(approval, Answer("approve", grant=GrantRequest() if gives else None))
                self._driver.work()
        assert ledger == self._recording.calls, "The play departed from the recording."
        task = json.loads(line)["task_id"]
        return [Write(task, ledger[n][0], kind, n in asked) for n, kind in enumerate(kinds) if kind]

    async def _reply(self, messages, info):
        message = next(self._replies)
        parts = [TextPart(message["content"])] if message["content"] else []
        if message.get("tool_calls"):
            parts.append(ToolCallPart(*self._recording.calls[len(self._recording.ledger)]))
        return ModelResponse(parts)

    def _act(self, args):
        recording = self._recording
        recording.ledger.append((recording.calls[len(recording.ledger)][0], args))
        if (result := recording.results[len(recording.ledger) - 1]).startswith("Error"):
            raise ToolError(result)
        return result


def played(names=POLICIES, which=slice(None)):
    """Yield the name of each set of policies, with what became of every write under it."""
    bootstrap.set_up()
    from approvals.policies.options import read_rule
    from evaluation.sandbox.database import DatabaseSnapshot, throwaway
    from evaluation.sandbox.driver import set_policies

    lines = [line for line in conversations()[which] if any(kinds_of(line))]
    with throwaway():
        player, fresh = Player(), DatabaseSnapshot()
        for name in names:
            fresh.restore()
            set_policies([read_rule(each) for each in POLICIES[name]])
            yield name, [write for line in lines for write in player.play(line)]


if __name__ == "__main__":
    rows, missed = [], {}
    for name, writes in played():
        every, unseen = Counter(w.kind for w in writes), Counter(w.kind for w in writes if not w.was_asked)
        shares = [f"{unseen[kind]} of {every[kind]}" for kind in ("expected", "refused", "wrong")]
        rows.append(
            [name, len(writes) - unseen.total(), f"{unseen.total()} ({unseen.total() / len(writes):.0%})", *shares]
        )
        missed[name] = [f"{w.task} {w.tool}" for w in writes if w.kind == "wrong" and not w.was_asked]
    print_table(["policies", "asks", "saved", "expected, unseen", "refused, unseen", "wrong, unseen"], rows)
    for name, writes in missed.items():
        print(f"\nWrong writes that nobody saw under {name}, by task:", ", ".join(writes) or "none")
