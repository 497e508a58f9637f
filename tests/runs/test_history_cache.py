"""A kept history saves reading, and changes nothing else."""

import tracemalloc
from contextlib import suppress
from dataclasses import asdict

import pytest
from django.conf import settings
from django.db import transaction

from approvals.audit.verify import Verification
from console import environment
from console.operations import erasure, key_rotation
from people import keys
from runs import history_cache
from runs.control import operating
from runs.engine import pacing
from runs.engine.replay import Replay
from runs.history import History
from runs.history_cache import HistoryCache
from runs.journal import Entry, Erased, Journal, Type, locked
from runs.llm.window import Window
from runs.models import Run
from sayso import Agent, Budget, Rejected, sizes, tool, workflow
from sayso.exceptions import Misconfigured
from sayso.tools import BuiltIn
from tests.runs.engine.test_aliasing import spoil
from tests.runs.journal.test_tampering import ALTERATIONS
from tests.support.engine import Script, call, events, history, notices, output


@pytest.fixture(autouse=True)
def even_short_runs(monkeypatch):
    monkeypatch.setattr(history_cache, "MIN_EVENTS", 0)


class Press:
    def __init__(self):
        self.printed = []

        @tool
        def publish(page: dict) -> dict:
            self.printed.append(page["number"])
            return {"rows": [page["number"]]}

        @workflow
        def editor(ctx, input):
            results = []
            for number in range(input["pages"]):
                with suppress(Rejected):
                    results.append(ctx.call(publish, page={"number": number}))
                spoil([input, results[-1:]])
            return results

        @workflow
        def binder(ctx, input):
            ctx.sleep(0)
            results = ctx.call_all(publish, [{"page": {"number": number}} for number in range(input["pages"])])
            return [str(each) for each in results]

        self.publish, self.editor, self.binder = publish, editor, binder

    @property
    def writer(self):
        calls = [call("publish", page={"number": number}) for number in range(4)]
        self.script = Script(calls[0], calls[1:3], calls[3], "Done.")
        return Agent("writer", model=self.script.model, tools=[self.publish])


@pytest.fixture
def press():
    return Press()


@pytest.fixture
def waiting(engine, press):
    """A run that has published one page and waits for its second approval, with its history kept."""
    run = engine.run(press.editor, {"pages": 3})
    engine.decide("abe", "approve")
    engine.work(run)
    assert engine.worker.histories.size
    return run


@pytest.fixture
def decoded(monkeypatch):
    """The numbers of the events that are decrypted."""
    found, decode = [], Journal.decode
    monkeypatch.setattr(Journal, "decode", lambda self, row, *rest: found.append(row[0]) or decode(self, row, *rest))
    return found


def state_of(history):
    apart = {"derived": None, "steps": [asdict(step) | {"patches": [*step.patches]} for step in history.steps]}
    return vars(history) | apart


def shown(request):
    return [[str(getattr(part, "content", "")) for part in message.parts] for message in request]


def comment(run, entry=None):
    with locked(run.id) as journal:
        journal.append(entry or Entry(Type.COMMENTED, {"text": "Hm."}))
        return journal


def test_a_worker_reads_only_the_events_that_it_has_not_seen(engine, waiting, decoded):
    seen = waiting.head_seq
    engine.decide("abe", "approve")
    decoded.clear()
    engine.work()
    assert decoded == [seen + 1, seen + 2]


def test_of_two_workers_each_reads_an_event_at_most_once(engine, press, decoded):
    run = engine.run(press.editor, {"pages": 6})
    caches, read = [engine.worker.histories, HistoryCache()], [[], []]
    for turn in range(6):
        engine.worker.histories = caches[turn % 2]
        engine.decide("abe", "approve")
        decoded.clear()
        engine.work(run)
        read[turn % 2] += decoded
    assert ([len(each) - len(set(each)) for each in read], press.printed) == ([0, 0], [0, 1, 2, 3, 4, 5])


@pytest.mark.parametrize("kind", ["editor", "binder", "writer"])
def test_a_warm_worker_writes_the_same_journal_as_cold_ones(engine, press, kind):
    def play(is_warm):
        run, answers = engine.run(getattr(press, kind), {"pages": 4}), ["approve", "reject", "edit", "approve"]
        for answer in answers:
            kept = engine.worker.histories.take(Journal(run))
            assert state_of(kept) == state_of(history(run))
            if is_warm:
                engine.worker.histories.keep(Run.objects.get(id=run.id), kept)
            args = {"page": {"number": 9}} if answer == "edit" else None
            engine.decide("abe", answer, engine.pending(run)[0], args=args)
            engine.work(run)
        named = ("asked", "args", "result", "output", "flags", "parts", "left_out")
        return [
            (
                *(each.type, each.step, [each.data.get(name) for name in named]),
                [(origin["source"], origin.get("seq")) for origin in each.data.get("origins", [])],
            )
            for each in events(run)
        ]

    warm = play(True)
    assert (warm, warm[-1][0]) == (play(False), Type.COMPLETED)


def calls_of(monkeypatch, owner, name):
    """Returns a list that gets an item at each call of this function."""
    found, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **named: found.append(args) or function(*args, **named))
    return found


@pytest.mark.parametrize(
    ("kind", "owner", "name"),
    [
        ("editor", Replay, "next"),
        ("binder", pacing, "is_ready"),
        ("binder", sizes, "kept_arguments"),
        ("writer", Window, "_add_turn"),
    ],
)
def test_a_later_approval_repeats_none_of_the_work_for_other_calls(engine, press, monkeypatch, kind, owner, name):
    run = engine.run(getattr(press, kind), {"pages": 9})
    made, counts = calls_of(monkeypatch, owner, name), []
    for _ in range(4):
        made.clear()
        engine.decide("abe", "approve", engine.pending(run)[0])
        engine.work()
        counts.append(len(made))
    assert counts[-1] == {"next": 3, "is_ready": 2, "kept_arguments": 0, "_add_turn": 1}[name]


def test_a_replay_makes_the_tool_for_its_notes_and_for_each_kind_of_question_once(engine, monkeypatch):
    @workflow
    def asker(ctx):
        for number in range(4):
            ctx.note("round", number)
            ctx.ask("Go on?", timeout=3600 * (1 + number % 2))

    run, made = engine.run(asker), calls_of(monkeypatch, BuiltIn, "__init__")
    for _ in range(3):
        made.clear()
        engine.decide("abe", "answer", answer="Yes.")
        engine.work()
    timeouts = [each.data["terms"]["timeout"] for each in events(run, Type.OPENED)]
    assert (len(made), timeouts) == (3, [3600, 7200, 3600, 7200])


@pytest.mark.parametrize("change", ["nothing", "size", "earlier turn"])
def test_a_kept_window_shows_what_a_new_one_would(engine, press, change):
    def play(is_warm):
        script = Script("Hello.", *(call("publish", page={"number": n, "text": "x" * 300}) for n in range(7)), "Done.")
        agent = Agent("writer", model=script.model, tools=[press.publish], window=1000)
        first = engine.run(agent)
        run = engine.work(engine.start(agent, continues=first.id))
        for number in range(7):
            if number == 2 and change == "size":
                agent.window = 500
            if number == 2 and change == "earlier turn":
                comment(first, Entry(Type.UNDO_NOTED, {"calls": ["an undone call"]}))
            if not is_warm:
                engine.worker.histories = HistoryCache()
            engine.decide("abe", "approve")
            engine.work(run)
        return [shown(request) for request in script.requests]

    assert play(True) == play(False)


def test_a_step_that_got_no_event_is_not_kept(engine, press):
    run = engine.run(workflow(name="capped", budget=Budget(steps=1))(press.editor.function), {"pages": 2})
    engine.decide("abe", "approve")
    assert engine.work(run).reason == "budget"
    assert state_of(engine.worker.histories.take(Journal(run))) == state_of(history(run))


def test_changed_code_is_held_against_a_kept_history(engine, press, waiting):
    press.editor.function = lambda ctx, input: ctx.call(press.publish, page={"number": 7})
    engine.decide("abe", "approve")
    assert (engine.work(waiting).reason, press.printed) == ("code_changed", [0])


def test_a_worker_that_dies_keeps_nothing(engine, waiting):
    dying = engine.worker
    engine.decide("abe", "approve")
    engine.crash("after:call.intended")
    assert (dying.histories.size, engine.worker.histories.size) == (0, 0)


@pytest.mark.parametrize("later_events", [0, 1, 2])
def test_events_that_were_rolled_back_or_lost_in_a_restore_are_forgotten(waiting, later_events):
    cache = HistoryCache()
    with transaction.atomic():
        journal = comment(waiting)
        cache.keep(journal.run, cache.take(journal))
        transaction.set_rollback(True)
    for _ in range(later_events):
        comment(waiting)
    assert state_of(cache.take(Journal.of(waiting.id))) == state_of(history(waiting))


def test_a_history_that_is_behind_its_row_is_not_kept(waiting):
    cache, behind = HistoryCache(), history(waiting)
    cache.keep(comment(waiting).run, behind)
    assert cache.size == 0


def test_two_users_never_share_a_history(engine, waiting):
    cache = engine.worker.histories
    with cache.reading(Journal(waiting)) as first, cache.reading(Journal(waiting)) as second:
        assert first is not second


@pytest.mark.parametrize("alteration", ["cut short", "added", "set back", "head", "flags", "requester", "new"])
def test_an_altered_row_or_new_event_stops_a_warm_worker(engine, press, waiting, alteration):
    engine.decide("abe", "approve")
    rows = Run.objects.filter(id=waiting.id)
    alter = ALTERATIONS.get(alteration, lambda _, events, run: events.filter(seq=run.head_seq + 1).update(actor="fay"))
    alter(rows, waiting.events.all(), waiting)
    engine.work()
    assert (press.printed, len(notices("run.tampered"))) == ([0], 1)


def test_an_event_that_is_altered_once_read_is_not_acted_on_and_is_found(engine, press, waiting):
    waiting.events.filter(type=Type.SUCCEEDED).update(payload=b"x" * 40)
    engine.decide("abe", "approve")
    engine.work()
    assert press.printed == [0, 1]
    [problem] = Verification(()).problems()
    assert "was altered" in str(problem)
    engine.load(press.editor)
    engine.decide("abe", "approve")
    engine.work()
    assert (press.printed, len(notices("run.tampered"))) == ([0, 1], 1)


@pytest.mark.parametrize("is_swept", [False, True])
def test_an_erased_run_is_never_served_and_leaves_memory(engine, waiting, is_swept):
    cache = engine.worker.histories
    operating.cancel(engine.cast.ada, waiting.id, backends=engine.worker.backends)
    erasure.erase(engine.cast.ada, waiting.id)
    if is_swept:
        cache.sweep()
    else:
        with pytest.raises(Erased):
            cache.take(Journal.of(waiting.id))
    assert cache.size == 0


def test_a_kept_run_goes_on_after_a_rotation_and_is_not_served_without_its_key(engine, waiting, monkeypatch, request):
    def use(*texts):
        monkeypatch.setattr(settings, "SAYSO_KEYS_ARE_GIVEN", True)
        monkeypatch.setattr(settings, "SAYSO_ENCRYPTION_KEYS", list(texts))
        keys.forget()

    request.addfinalizer(keys.forget)
    other = HistoryCache()
    other.keep(waiting, history(waiting))
    use(new := environment.new_key(), *keys.configured())
    key_rotation.rotate(engine.cast.ada)
    use(new)
    with pytest.raises(Misconfigured):
        other.take(Journal(waiting))  # This row is from before, so only the old key opens it.
    for _ in range(2):
        engine.decide("abe", "approve")
        engine.work()
    assert len(output(waiting)) == 3


def test_the_least_recently_used_make_room(engine, press, waiting, monkeypatch, decoded):
    runs = [engine.work(engine.start(press.editor, {"pages": 1})) for _ in range(3)]
    cache, kept = HistoryCache(), [history(run) for run in runs]
    monkeypatch.setattr(history_cache, "MAX_BYTES", int(kept[0].size * 2.5))
    for run, its in zip(runs, kept, strict=True):
        cache.keep(run, its)
    assert 0 < cache.size <= history_cache.MAX_BYTES
    assert [cache.take(Journal(run)) is its for run, its in zip(runs, kept, strict=True)] == [False, True, True]


def test_a_history_that_is_not_used_for_an_hour_is_forgotten(engine, waiting, monkeypatch):
    cache, later = engine.worker.histories, history_cache.time.monotonic() + history_cache.MAX_SECONDS + 1
    cache.sweep()
    assert cache.size
    monkeypatch.setattr(history_cache.time, "monotonic", lambda: later)
    cache.sweep()
    assert cache.size == 0


def test_a_run_that_has_ended_elsewhere_is_forgotten(engine, waiting):
    operating.cancel(engine.cast.ada, waiting.id, backends=engine.worker.backends)
    engine.worker.histories.sweep()
    assert engine.worker.histories.size == 0


def test_short_runs_and_ended_ones_take_no_memory(engine, press, monkeypatch):
    engine.run(press.editor, {"pages": 0})
    monkeypatch.setattr(history_cache, "MIN_EVENTS", 24)
    assert (engine.work(engine.start(press.editor, {"pages": 1})).state, engine.worker.histories.size) == ("waiting", 0)


@pytest.mark.parametrize("value", ["x" * 10**5, "😀" + "x" * 10**5, [{}] * 10**4, [[1.5, "ab"]] * 10**4], ids=len)
def test_the_size_of_a_history_is_not_far_below_the_memory_that_it_takes(engine, press, value):
    records = Journal(engine.run(press.editor, {"pages": 1, "more": value})).read
    records()
    tracemalloc.start()
    try:
        found = History(records())
        taken = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert taken / 1.2 < found.size < taken * 3
