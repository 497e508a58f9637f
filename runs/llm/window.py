"""Trims a long conversation for the model. The journal keeps all of it.

Once the messages pass the agent's `window`, the oldest are left out until three quarters of it are filled. A reply goes
together with its results. The conversation's first request, the request that was being worked on at the cut and the
latest turn always stay. A notice takes the place of the rest, with what the model must not forget of them.

Providers cache a prompt by its start, so the start must change only at a cut. The notice therefore tells only of the
messages that it replaces, and a run takes over the cut of the run that it continues.

Turns that are left out whole are not read again. What the notice needs of them is stored as a recap.

Files count by their tokens. They also force a cut when a request would carry more of them than providers accept.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from runs import conversations
from runs.history import History
from runs.llm import transcript
from runs.llm.files import FileShower, Weight
from runs.llm.left_out import Facts, OldTurns, results_of, without_files
from runs.llm.transcript import Message, Result, ResultCutter, ToolResults, UserMessage
from runs.models import Run
from runs.recaps import Recap
from runs.states import StepKind, StepState
from runs.steps import Step
from sayso import codec
from sayso.builtin_tools import PLAN
from sayso.files import FileReference

_BYTES_PER_TOKEN = 4
_BYTES_A_MESSAGE = 300


def tokens_in(value: object) -> int:
    """Estimate a value's size in tokens."""
    return len(codec.encode(value)) // _BYTES_PER_TOKEN


Weigh = Callable[[Iterable[Message]], Weight]


def _text_tokens(messages: Sequence[Message]) -> int:
    """Estimate the size of messages without their files."""
    return tokens_in([{name: item for name, item in vars(each).items() if name != "files"} for each in messages])


@dataclass(frozen=True)
class View:
    """What the model is shown for one reply."""

    messages: list[Message]
    left_out: int
    """Where in the whole conversation the messages that follow the notice begin; 0 if nothing is left out."""
    tokens: int
    has_cut_results: bool


class Window:
    """The part of a conversation that fits the model's context.

    It follows a run as it grows, so that a step costs the same however many came before it.
    """

    def __init__(
        self,
        earlier: Sequence[History],
        history: History,
        size: int | None,
        left_out: int,
        weigh: Weigh = lambda messages: Weight(),
        *,
        old: OldTurns | None = None,
        old_results: Iterable[Sequence[Result]] = (),
    ) -> None:
        """Take in the conversation up to this run's request.

        `earlier` are the runs that it continues. `size` is in tokens, and `left_out` is the cut so far. `weigh`
        says what the files of some messages take up, which only making a further cut needs.

        `old` stands for any runs before `earlier`. `old_results` has each one's results, the latest run's first.
        """
        self._history, self._size, self._left_out = history, size, left_out
        self._old = old = old or OldTurns()
        self._results = ResultCutter(size and size * _BYTES_PER_TOKEN // 2, old.results, old_results)
        # Only the first of the old messages is ever shown. The others just keep the later ones in their places.
        self._messages: list[Message] = [UserMessage(old.first_request)] * old.messages
        self._weigh, self._totals, self._shares = weigh, [0] * (old.messages + 1), [0.0] * (old.messages + 1)
        self._requests: list[int] = []
        self._calls: list[tuple[int, Step]] = []
        self._notes: list[tuple[int, str]] = []
        self._last_cut_result = -1
        self._head: tuple[int, list[Message]] = (0, [])
        self._next = 1
        self._folded = (0, 0, 0, 0, old.facts)
        """The arguments of the last `_facts_between`, how many calls it had taken in, and its facts."""
        for message in transcript.copied_messages([*earlier, history][0]):
            if isinstance(message, ToolResults):
                self._add_results(message.results, message.files)
            else:
                self._add(message)
        for each in earlier:
            self._add_request(each)
            for reply in transcript.replies(each):
                self._add_turn(each, reply)
            self._add_notes(each, 0)
            for message in transcript.closing_messages(each):
                self._add(message)
        self._add_request(history)

    @property
    def left_out(self) -> int:
        """The cut so far."""
        return self._left_out

    @property
    def bytes_held(self) -> int:
        """About how much memory its messages take."""
        return self._totals[-1] * _BYTES_PER_TOKEN + len(self._messages) * _BYTES_A_MESSAGE

    def trimmed_view(self) -> View:
        """Return what to show the model next, after a further cut if one is needed.

        What is left out never comes back.
        """
        assert self._size
        latest, is_cut = self._catch_up()
        files = self._weigh(latest)
        weight = Weight(_text_tokens(latest) + files.tokens, files.share)
        if self._is_over(weight, 1):
            while self._left_out < len(self._messages) and (
                self._is_over(weight, 0.75) or isinstance(self._messages[self._left_out], ToolResults)
            ):
                self._left_out += 1
        return self._view(latest, is_cut)

    def _is_over(self, latest: Weight, part: float) -> bool:
        """Check whether what would be shown with the present cut takes more than this part of the room."""
        assert self._size
        cut = min(self._left_out, len(self._messages))
        request = self._request_at(cut)
        kept = self._weigh([self._messages[request]] if request < cut else [])
        share = self._shares[-1] - self._shares[cut]
        if share > 0 and share + kept.share + latest.share > part + 1e-9:
            return True
        return self._tokens_from(cut) + kept.tokens + latest.tokens > self._size * part

    def _request_at(self, index: int) -> int:
        """Return where the request that was being worked on at this message is."""
        begun = bisect_right(self._requests, index)
        return self._requests[begun - 1] if begun else 0

    def recorded_view(self) -> View:
        """Return exactly what was shown for the reply that recorded this size and cut."""
        return self._view(*self._catch_up())

    def _view(self, latest: list[Message], is_cut: bool) -> View:
        if self._head[0] != self._left_out:
            self._head = (self._left_out, self._head_at(self._left_out))
        head = self._head[1]
        left_out = self._left_out if head else 0
        size = _text_tokens([*head, *latest]) + self._weigh([*head, *latest]).tokens + self._tokens_from(left_out)
        return View(
            [*head, *self._messages[left_out:], *latest], left_out, size, is_cut or self._last_cut_result >= left_out
        )

    def _head_at(self, left_out: int) -> list[Message]:
        """Return the requests that stay, and the notice. Empty if those requests are all that it would leave out."""
        # Sayso 0.1.0 recorded no size. Its notice told of the whole run so far, and the record must show that one.
        is_as_of_now = self._size is None
        current = self._request_at(len(self._messages) if is_as_of_now else left_out)
        requests = [self._messages[index] for index in sorted({0, current}) if index < left_out]
        if not (count := left_out - len(requests)):
            return []
        if current and isinstance(requests[0], UserMessage):
            requests[0] = without_files(requests[0])
        if is_as_of_now:
            history, facts = self._history, self._facts_between(current, len(self._messages), current)
            notes = [note.text for step in history.notes if step for note in transcript.notes(history, step)]
            facts = replace(facts, plan=history.plan, scratchpad=history.scratchpad, operators_notes=notes)
            return [*requests, facts.notice(count, "writes_done_in_this_run")]
        return [*requests, self._facts_between(0, left_out, current).notice(count)]

    def _facts_between(self, start: int, end: int, request: int) -> Facts:
        notes = [text for index, text in self._notes if start <= index < end]
        last_start, last_end, last_request, taken, facts = self._folded
        if (last_start, last_request) != (start, request) or last_end > end:
            taken, facts = 0, self._old.facts
        facts = replace(facts, operators_notes=[*self._old.facts.operators_notes, *notes])
        for index, call in takewhile(lambda each: each[0] < end, self._calls[taken:]):
            taken += 1
            if index >= start and (call.tool != PLAN or index > request):  # A plan is for its own request.
                facts.add_call(call)
        self._folded = (start, end, request, taken, facts)
        return facts

    def _catch_up(self) -> tuple[list[Message], bool]:
        """Take in the turns that are over for good. Return the latest, in which an operator may yet supply a result."""
        history, latest, is_cut = self._history, list[Message](), False
        while (reply := history.step(self._next)) and reply.kind is StepKind.MODEL and reply.state is StepState.DONE:
            calls = history.calls_of(reply)
            following = history.step(reply.number + len(calls) + 1)
            if not (following and following.state is StepState.DONE):
                results, is_cut = self._results.shown(calls)
                latest = [
                    *transcript.notes(history, reply.number),
                    *transcript.turn(reply, results, transcript.files_in(calls)),
                ]
                break
            self._add_turn(history, reply)
            self._next = following.number
        return [*latest, *transcript.notes(history, 0)], is_cut

    def _add_request(self, history: History) -> None:
        self._requests.append(len(self._messages))
        self._add(transcript.request_of(history))

    def _add_notes(self, history: History, number: int) -> None:
        for note in transcript.notes(history, number):
            self._notes.append((len(self._messages), note.text))
            self._add(note)

    def _add_turn(self, history: History, reply: Step) -> None:
        self._add_notes(history, reply.number)
        calls = history.calls_of(reply)
        self._calls += [(len(self._messages), call) for call in calls]
        for message in transcript.turn(reply, [""] * len(calls)):
            if isinstance(message, ToolResults):
                self._add_results(calls, transcript.files_in(calls))
            else:
                self._add(message)

    def _add_results(self, results: Sequence[Result], files: Sequence[Sequence[FileReference]]) -> None:
        """Add the results of one reply's calls.

        Those that are left out already are only counted, so a resumed run does not word them all again.
        """
        texts, is_cut = self._results.shown(results) if len(self._messages) >= self._left_out else ([], False)
        self._last_cut_result = len(self._messages) if is_cut else self._last_cut_result
        self._results.keep(results)
        self._add(ToolResults(texts, files if texts else ()))

    def _add(self, message: Message) -> None:
        is_shown = len(self._messages) >= self._left_out
        self._messages.append(message)
        files = self._weigh([message] if is_shown else [])
        self._totals.append(self._totals[-1] + (_text_tokens([message]) if is_shown else 0) + files.tokens)
        self._shares.append(self._shares[-1] + files.share)

    def _tokens_from(self, index: int) -> int:
        return self._totals[-1] - self._totals[min(index, len(self._messages))]


def window_and_files(run: Run, history: History, size: int) -> tuple[Window, FileShower]:
    """Return a run's window as it was last cut, and what shows its files.

    Those of its last claim serve again if its size and its earlier turns are the same, and their cut was recorded.
    """
    basis = size, conversations.events_through(run.continues_id)
    kept = history.derived.get(_Prompt)
    if not (isinstance(kept, _Prompt) and kept.basis == basis and kept.window.left_out == _own_cut(history)):
        kept = history.derived[_Prompt] = _Prompt(run, history, basis)
    return kept.window, kept.files


class _Prompt:
    """A run's window and what shows its files. Only the turns within the window are read."""

    def __init__(self, run: Run, history: History, basis: tuple[int, int]) -> None:
        self.basis, size = basis, basis[0]
        recap = Recap(run, "messages")
        old, earlier = OldTurns.restored(recap.data), [*conversations.histories_of(recap.later)]
        if old.messages > _last_cut(earlier, history, size):  # The window has another size, or this is another branch.
            recap.discard()
            old, earlier = OldTurns(), [*conversations.histories_of(recap.later)]
        left_out = _last_cut(earlier, history, size)
        if gone := len([*takewhile(lambda turn: old.take(turn, left_out), earlier)]):
            recap.advance(gone, old.stored)
            earlier = earlier[gone:]
        self._sizes = [each.size for each in earlier]
        self.files = FileShower(run.conversation, [*earlier, history], size, old.files_withheld)
        results = _results_before([*recap.later, run][0], self._sizes)
        self.window = Window(earlier, history, size, left_out, self.files.weight, old=old, old_results=results)

    def put_away(self) -> int:
        return sum(self._sizes) + self.window.bytes_held + self.files.put_away()


def _own_cut(history: History) -> int | None:
    """Return the cut of the run's latest reply, if it has one."""
    replies = (step for step in reversed(history.steps) if step.kind is StepKind.MODEL and step.state is StepState.DONE)
    return next((reply.outcome.get("left_out", 0) for reply in replies), None)


def _last_cut(earlier: Sequence[History], history: History, size: int) -> int:
    """Return the cut of the run's latest reply, or else that of an earlier run with the same size."""
    if (own := _own_cut(history)) is not None:
        return own
    last = next((replies[-1].outcome for each in reversed(earlier) if (replies := transcript.replies(each))), None)
    return last.get("left_out", 0) if last and last.get("window") == size else 0


def _results_before(run: Run, sizes: list[int]) -> Iterator[list[Result]]:
    """Yield each earlier turn's results, the latest turn's first, and add the size of its history to `sizes`."""
    for _, history in conversations.histories_before(run):
        sizes.append(history.size)
        yield [*results_of(history)]
