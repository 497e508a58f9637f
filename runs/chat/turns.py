"""What a chat token may do in its conversation: take a turn, and read the words of its turns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import QuerySet

from people.keys import keyring
from runs import clock, ids, starting
from runs.chat.tokens import Chat, ChatBudget, NoChatToken
from runs.gate import Backends
from runs.journal import Type, events, locked, read_records
from runs.journal.events import COPIED
from runs.llm.replies import words_in
from runs.models import ChatToken, Event, Run
from runs.models.journal import NOT_ROUTINE
from runs.redaction.masking import masks
from runs.selectors.access import visible_runs
from runs.selectors.status import RunStatus, statuses
from runs.streaming.events import Ended, StreamEvent
from runs.streaming.watching import in_database
from sayso import codec
from sayso.exceptions import Conflict, Forbidden, Invalid, NotFound, Throttled

MAX_INPUT_BYTES = 64 * 1024
_NO_ROOM = "This chat has no room for these files. Send the message without them."


class BudgetSpent(Throttled):
    title = "Budget spent"


def turns_of(chat: Chat) -> QuerySet[Run]:
    """Return the only runs that a chat token may know of. Their children are not among them."""
    return visible_runs(chat.issuer).filter(conversation=chat.conversation, parent=None)


def find_turn(chat: Chat, run_id: str) -> Run:
    """Return a turn of the token's conversation, or raise `NotFound`."""
    if ids.is_id(run_id) and (run := turns_of(chat).filter(id=run_id).first()):
        return run
    raise NotFound("There is no such run in this chat token's conversation.")


# Taking a turn.


def take_turn(chat: Chat, request: starting.RunRequest, backends: Backends, *, idempotency_key: str = "") -> Run:
    """Start the token's conversation, or add a turn to its end, under the token's context, labels and budget."""
    if request.agent.strip() != chat.agent:
        raise Forbidden("This chat token is for another agent.")
    if request.context or request.labels or request.budget:
        raise Forbidden("A chat token cannot set `context`, `labels` or `budget`. The server that asks for it does.")
    if len(codec.encode(request.input)) > MAX_INPUT_BYTES:
        raise Invalid.at({"input": f"may be at most {MAX_INPUT_BYTES >> 10} kB. Send a longer text as a file"})
    file_bytes = sum(len(each.data) for each in request.files)
    if file_bytes > ChatBudget(**chat.token.budget).file_bytes:  # Before any picture is decoded.
        raise BudgetSpent(_NO_ROOM)
    is_first = request.continues is None
    if not is_first:
        find_turn(chat, (request.continues or "").strip())
    # All customers share one issuer, so a key counts only within a conversation. That also outlasts a renewal.
    scope = chat.token.digest if is_first else chat.conversation
    return starting.start(
        chat.issuer,
        replace(request, context=chat.context if is_first else None, labels=chat.labels),
        idempotency_key=idempotency_key and keyring().keyed_hash("chat", scope, idempotency_key),
        backends=backends,
        admit=lambda run, created: _admit(chat, run, created, file_bytes),
    )


def _admit(chat: Chat, run: Run, created: events.Created, file_bytes: int) -> None:
    """Bind the token to the new turn's conversation, put the turn last in it, and charge it to the token's budget."""
    if run.continues_id:
        with locked(run.conversation):  # Before the token's row, as in an erasure. It lasts until the commit.
            continued = turns_of(chat).exclude(continues=None).values("continues")
            run.continues = turns_of(chat).exclude(id__in=continued).latest("id")
    if not (token := ChatToken.objects.select_for_update().filter(pk=chat.token.pk).first()):
        raise NoChatToken
    if run.idempotency_key and Run.objects.filter(idempotency_key=run.idempotency_key, idempotency_key__gt="").exists():
        return  # It is a repeat, which is answered with the first run and costs nothing.
    if token.conversation not in ("", run.conversation):
        raise Conflict(f"A chat token is good for one conversation. Send `continues`, such as {token.conversation}.")
    budget = ChatBudget(**token.budget)
    _check_budget(token, budget, file_bytes)
    created["allowance"] = {"tokens": budget.tokens, "cost": budget.cost, "shared_with": list(token.turns)}
    token.conversation, token.turns = run.conversation, [*token.turns, run.id]
    token.file_bytes += file_bytes
    token.save(update_fields=["conversation", "turns", "file_bytes"])


def _check_budget(token: ChatToken, budget: ChatBudget, file_bytes: int) -> None:
    """Raise `BudgetSpent` if the token can pay for no further turn. The message gives no tokens or costs away."""
    if len(token.turns) >= budget.turns:
        raise BudgetSpent("This chat has had as many messages as it may.")
    if token.file_bytes + file_bytes > budget.file_bytes:
        raise BudgetSpent(_NO_ROOM)
    used = Run.objects.filter(id__in=token.turns).values_list("input_tokens", "output_tokens", "cost_micros")
    tokens, cost = sum(sent + written for sent, written, _ in used), sum(each[2] or 0 for each in used) / 1e6
    if tokens >= budget.tokens or (budget.cost is not None and cost >= budget.cost):
        raise BudgetSpent("This chat has become as long as it may.")


# Reading.


@dataclass(frozen=True)
class Turn:
    """A turn with the words of its replies, by step. Secrets are masked."""

    status: RunStatus
    replies: dict[int, str]

    @property
    def output(self) -> str | None:
        """Its output, if that is words for the customer: a model's last reply, or text that a workflow returned.

        Structured output is for the application. Even as text, it is the argument of a call.
        """
        output = self.status.output
        is_words = not self.replies or output == self.replies[max(self.replies)]
        return output if isinstance(output, str) and is_words else None


def read_turns(runs: Sequence[Run]) -> list[Turn]:
    """Return these turns with their words, in the same few queries however many there are."""
    by_id, mask, replies = {run.id: run for run in runs}, masks(runs), defaultdict[str, dict[int, str]](dict)
    places = Event.objects.filter(NOT_ROUTINE, run__in=by_id, type__in=(Type.REPLIED, COPIED)).values_list("run", "seq")
    for (run_id, _), record in sorted(read_records((by_id[run_id], seq) for run_id, seq in places).items()):
        if record.type is Type.REPLIED and record.step:
            replies[run_id][record.step] = words_in(mask[by_id[run_id].conversation].record(record).data["parts"])
    return [Turn(status, replies[status.run.id]) for status in statuses(runs)]


def shown_output(run: Run) -> Any:
    """Return as much of a turn's output as a chat token may see."""
    return codec.plain(read_turns([Run.objects.get(id=run.id)])[0].output)


async def shown_event(chat: Chat, run: Run, event: StreamEvent) -> StreamEvent:
    """Return an event of a turn's stream as a chat token may see it, or raise `NoChatToken` once that has expired."""
    if clock.reading() >= chat.token.expires_at:
        raise NoChatToken
    return replace(event, output=await in_database(shown_output, run)) if isinstance(event, Ended) else event
