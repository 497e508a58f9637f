"""`sayso serve --reload`, with real processes and signals."""

import os
import shutil
import signal
import socket
from pathlib import Path

from console.processes.reloading import FileWatcher, files_behind, imported_files
from tests.support.installations import AGENTS
from tests.support.services import wait_for

JOBS = """
from agents import notes, payout
from sayso import workflow

@workflow
def rate(ctx):
    from rates import RATE
    return RATE
"""


def said(process, text, times=1):
    wait_for(lambda: process.log.read_text().count(text) >= times, repr(text), timeout=150)


def has_ended(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def test_edits_are_picked_up_and_no_work_is_lost(embedded, bank):
    folder, ada = embedded.folder, embedded.ada
    shutil.copy(AGENTS / "banking.py", agents := folder / "agents.py")  # The name of an installed package, too.
    (folder / "jobs.py").write_text(JOBS)
    (folder / "rates.py").write_text("RATE = 1\n")
    server = embedded.launch("serve", "jobs.py", "--reload")
    waiting = ada.start("payout", "A")
    approval = ada.await_approval(waiting)
    assert ada.await_output(ada.start("rate", "")) == 1

    good, in_flight = agents.read_text(), bank.stall("note B")
    agents.write_text("def broken(:\n")
    said(server, "still serving")
    assert "agents.py, line 1: SyntaxError" in server.log.read_text()
    writing = ada.start("notes", ["B", "C"])
    old = bank.await_call("note B")

    (folder / "rates.py").write_text("RATE = 2\n")
    agents.write_text(good)
    said(server, "Finishing the calls under way")
    in_flight.set()
    wait_for(lambda: has_ended(old), "the old process to end")
    assert ada.await_output(writing) == ["note B done", "note C done"]
    assert ada.await_output(ada.start("rate", "")) == 2

    in_flight = bank.stall("pay A")
    ada.decide(approval)
    new = bank.await_call("pay A")
    server.send_signal(signal.SIGINT)
    said(server, "Finishing the calls under way", times=2)
    assert server.poll() is None
    in_flight.set()
    assert server.wait(60) == 0
    assert has_ended(new)
    assert bank.callers["note C"] == new != old
    assert bank.ledger == ["balance A", "note A", "note B", "note C", "pay A"]
    socket.create_server(("127.0.0.1", embedded.port)).close()


def test_an_edit_of_the_same_size_a_deletion_and_a_new_file_each_count_once(tmp_path):
    (file := tmp_path / "rates.py").write_text("RATE = 1")
    watcher = FileWatcher()
    watcher.files.add(file)
    assert watcher.poll() == []

    (draft := tmp_path / "draft").write_text("RATE = 2")
    for change in (lambda: draft.replace(file), file.unlink, file.touch):
        change()
        assert (wait_for(watcher.poll, "the change"), watcher.poll()) == ([file], [])


def test_a_file_behind_a_link_and_one_written_before_it_was_watched_count(tmp_path):
    watcher = FileWatcher()
    assert watcher.poll() == []
    (tmp_path / "shared").mkdir()
    (target := tmp_path / "shared/rates.py").write_text("RATE = 1")
    (link := tmp_path / "rates.py").symlink_to(target)
    watcher.files.add(link)
    assert (watcher.poll(), watcher.poll()) == ([link], [])

    target.write_text("RATE = 2")
    assert wait_for(watcher.poll, "the change") == [link]


def test_only_the_users_files_are_watched():
    names = {Path(file).name for file in imported_files()}
    assert "bank.py" in names
    assert names.isdisjoint({"reloading.py", "socket.py", "_hooks.py"})
    assert files_behind(SyntaxError("invalid", ("/shop/rates.py", 1, 1, ""))) == {"/shop/rates.py"}
