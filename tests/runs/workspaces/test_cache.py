"""Folders on a worker are private, and do not outstay their use."""

import os
import shutil
import stat

from approvals.gate import BACKENDS
from runs.control import operating
from runs.workspaces import cache
from runs.workspaces.cache import FolderCache
from sayso import Workspace, workflow
from tests.support.engine import output
from tests.support.workspaces import look, put


@workflow(workspace=Workspace())
def waiting(ctx):
    ctx.call(put, path="a", text="1")
    ctx.sleep(60)
    return ctx.call(look)


def copies(temporary):
    return list(temporary.glob("*/*/a"))


def test_a_folder_is_private_and_is_removed_when_its_run_ends(engine, temporary):
    run = engine.run(waiting)
    [file] = copies(temporary)
    assert [stat.S_IMODE(each.stat().st_mode) for each in file.parents[:2]] == [0o700, 0o700]
    assert engine.after(run, seconds=61).state == "completed"
    assert not file.parent.exists()


def test_a_folder_is_removed_once_its_run_was_cancelled_elsewhere(engine, cast, temporary):
    run = engine.run(waiting)
    engine.worker.folders.sweep()
    assert copies(temporary)
    operating.cancel(cast.ada, run.id, BACKENDS)
    engine.worker.folders.sweep()
    assert not copies(temporary)


def test_an_idle_folder_is_removed_and_its_run_loses_nothing(engine, temporary, monkeypatch):
    run = engine.run(waiting)
    monkeypatch.setattr(cache, "IDLE_SECONDS", 0)
    engine.worker.folders.sweep()
    assert not copies(temporary)
    assert output(engine.after(run, seconds=61)) == {"a": "1"}


def test_what_was_done_to_a_waiting_run_s_folder_is_rolled_back(engine, temporary):
    run = engine.run(waiting)
    copies(temporary)[0].write_text("2")
    assert output(engine.after(run, seconds=61)) == {"a": "1"}


def test_a_run_goes_on_after_the_whole_cache_was_deleted(engine, temporary):
    run = engine.run(waiting)
    shutil.rmtree(copies(temporary)[0].parents[1])
    assert output(engine.after(run, seconds=61)) == {"a": "1"}


def test_a_dead_worker_s_folders_are_removed_and_a_living_one_s_are_not(engine, temporary):
    engine.run(waiting)
    [alive] = copies(temporary)
    dead = shutil.copytree(alive.parents[1], temporary / "sayso-workspaces-dead")
    FolderCache().sweep()
    assert copies(temporary) == [alive]
    assert not os.path.lexists(dead)
