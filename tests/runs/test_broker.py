from concurrent.futures import ThreadPoolExecutor
from threading import Event

from runs.broker import LocalQueue


def looked_at(*messages):
    """The order in which a worker with one thread, busy while these come in, looks at their runs."""
    seen, free = [], Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(free.wait)
        queue = LocalQueue(["billing", "support"], pool, seen.append)
        for message in messages:
            queue.put(*message)
        free.set()
    return seen


def test_an_urgent_run_goes_ahead_of_a_backlog():
    assert looked_at(("a", "support", False), ("b", "support", False), ("c", "support", True)) == ["c", "a", "b"]


def test_agents_take_turns():
    backlog = [(run, "support", False) for run in "abc"]
    assert looked_at(*backlog, ("x", "billing", False)) == ["a", "x", "b", "c"]


def test_a_run_that_is_waiting_already_is_queued_once():
    assert looked_at(("a", "support", False), ("a", "support", False)) == ["a"]


def test_another_workers_agent_is_left_out():
    assert looked_at(("a", "shipping", True), ("b", "support", False)) == ["b"]
