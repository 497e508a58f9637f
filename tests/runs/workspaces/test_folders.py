"""Whatever a tool leaves in a folder is saved and restored as it was, and nothing outside is touched."""

import os
import random
import socket
import stat
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.models import Blob
from runs.workspaces import folders, scanning
from runs.workspaces.folders import Folder, remove
from runs.workspaces.reading import changes_since
from runs.workspaces.snapshots import Node, Snapshot, Snapshots, WorkspaceError
from sayso import Workspace, workspaces
from sayso.diffs import note_of
from tests.support.workspaces import calling


@pytest.fixture
def new_folder(engine, temporary):
    conversation = engine.run(calling()).id
    return lambda **options: Folder(Path(tempfile.mkdtemp()), conversation, Workspace(**options))


def run_in(folder, line):
    folder.is_clean = False
    return subprocess.run(["sh", "-ec", line], cwd=folder.path, check=True, capture_output=True, text=True).stdout


def listing(folder):
    """What is in a folder, read without Sayso."""
    found = {}
    for parent, inner, files in os.walk(folder.path):
        for path in (Path(parent, name) for name in inner + files):
            content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
            found[str(path.relative_to(folder.path))] = stat.filemode(path.lstat().st_mode), content
    return found


def test_modes_empty_folders_binary_files_links_and_odd_names_survive(new_folder):
    first, second = new_folder(), new_folder()
    run_in(
        first,
        r"""printf '\0\377' > binary; echo x > run; chmod 751 run; mkdir -m 711 empty; touch nothing 'new
        line' "$(printf 'caf\351')"; ln -s run link; ln -s missing dangling; ln -s . loop; ln run twin
        mkdir fixed; echo y > fixed/file; chmod 444 fixed/file; chmod 555 fixed""",
    )
    second.restore(first.save().id)
    assert listing(second) == listing(first)
    assert len(listing(second)) == 12


KINDS = {
    "nothing": "true",
    "file": "echo text > x",
    "folder": "mkdir -p x/secret; echo inner > x/secret/y",
    "link": "ln -s $OUTSIDE x",
    "link to a file": "ln -s $OUTSIDE/secret x",
    "hard link": "ln $OUTSIDE/secret x",
    "fifo": "mkfifo x",
}


def test_any_kind_of_path_becomes_any_other_and_nothing_outside_changes(new_folder, monkeypatch):
    outside, folder = new_folder(), new_folder()
    run_in(outside, "echo private > secret; chmod 640 secret")
    untouched, states = listing(outside), []
    monkeypatch.setenv("OUTSIDE", str(outside.path))
    for kind in KINDS.keys() - {"fifo"}:
        run_in(folder, f"rm -rf x; {KINDS[kind]}")
        states.append((folder.save().id, listing(folder)))
    for line in KINDS.values():
        for id, expected in states:
            run_in(folder, f"rm -rf x; {line}")
            folder.restore(id)
            assert {path: each for path, each in listing(folder).items() if each[0][0] != "p"} == expected
    assert listing(outside) == untouched


def test_a_link_that_points_outside_is_saved_as_a_link(new_folder):
    outside, folder = new_folder(), new_folder()
    run_in(outside, "echo private > secret")
    run_in(folder, f"ln -s {outside.path} out; ln -s {outside.path}/secret file")
    assert {path: node.kind for path, node in folder.save().tree.items()} == {"out": "link", "file": "link"}


@pytest.mark.parametrize("path", ["../escaped", "out/escaped"])
def test_a_snapshot_cannot_name_a_path_outside(new_folder, temporary, path):
    folder = new_folder()
    tree = {"out": Node("link", content=".."), "..": Node("folder"), path: Node("link", content="x")}
    if path.startswith("out"):
        del tree[".."]
    with pytest.raises(WorkspaceError, match="cannot be written"):
        folder.restore(Snapshots(folder.conversation).put(Snapshot(), tree).id)
    assert not (temporary / "escaped").is_symlink()


def test_fifos_and_sockets_are_left_out(new_folder, monkeypatch):
    folder = new_folder()
    run_in(folder, "mkfifo pipe; touch file")
    monkeypatch.chdir(folder.path)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
        assert list(folder.save().tree) == ["file"]


@contextmanager
def unprivileged(*paths):
    """Make modes count, which they do not for root."""
    if os.geteuid():
        yield
        return
    subprocess.run(["chown", "-R", "65534", *paths], check=True)
    os.seteuid(65534)
    try:
        yield
    finally:
        os.seteuid(0)


def test_what_a_tool_made_unreadable_is_saved_restored_and_removed(new_folder, monkeypatch):
    folder = new_folder()
    monkeypatch.chdir(folder.path)
    folder.path = Path("inner")  # The folders above may be root's alone.
    folder.path.mkdir()
    run_in(
        folder,
        "mkdir -p locked/fixed; cd locked; echo 1 > fixed/a; chmod 0 fixed/a; chmod 555 fixed; chmod 0 .",
    )
    with unprivileged("."):
        saved = folder.save()
        assert [node.mode for _, node in sorted(saved.tree.items())] == [0, 0o555, 0]
        folder.restore("")
        assert not list(folder.path.iterdir())
        folder.restore(saved.id)
        assert folder.read("locked/fixed/a") == b"1\n"
        assert folder.scan().tree == saved.tree
        remove("inner")
    assert not folder.path.exists()


@pytest.mark.full
def test_a_folder_too_deep_to_recurse_into_is_removed(new_folder):
    folder = new_folder()
    run_in(folder, f"mkdir -p {'d/' * 1001}")
    remove(str(folder.path))
    assert not folder.path.exists()


def test_an_edit_that_keeps_size_and_time_is_seen(new_folder):
    folder = new_folder()
    run_in(folder, "echo 1 > a; touch -t 202001010000 a")
    first = folder.save()
    run_in(folder, "echo 2 > a; touch -t 202001010000 a")
    assert folder.save().id != first.id


def test_an_edit_within_one_tick_of_a_coarse_clock_is_seen(new_folder, monkeypatch):
    for module in (scanning, folders):
        monkeypatch.setattr(module, "stamp_of", lambda found: (0, 0, found.st_size, found.st_ino, found.st_mode))
    monkeypatch.setattr(Folder, "_now", lambda self: 0)
    first, second = new_folder(), new_folder()
    run_in(first, "echo 1 > a")
    second.restore(id := first.save().id)
    for folder in (first, second):
        run_in(folder, "echo 2 > a")
        assert folder.save().id != id


def test_a_step_reads_and_stores_only_what_it_changed(new_folder, monkeypatch):
    folder, read, real = new_folder(), [], scanning.read_file
    monkeypatch.setattr(Folder, "_now", lambda self: 2**63)
    run_in(folder, "for n in $(seq 300); do echo $n > $n; echo same > twin$n; done")
    folder.save()
    before = set(Blob.objects.values_list("name", flat=True))
    assert len(before) == 302
    monkeypatch.setattr(scanning, "read_file", lambda name, *args, **kw: read.append(name) or real(name, *args, **kw))
    run_in(folder, "echo changed > 7")
    folder.save()
    assert read == ["7"]
    assert sum(len(row.sealed) for row in Blob.objects.all() if row.name not in before) < 300


def test_a_folder_past_a_limit_stores_nothing(new_folder, monkeypatch):
    monkeypatch.setattr(folders, "BATCH_FILES", 1)
    monkeypatch.setattr(workspaces, "MAX_ENTRIES", 2)
    run_in(folder := new_folder(), "echo 1 > a; echo 2 > b; echo 3 > c")
    with pytest.raises(WorkspaceError, match="at most 2 files"):
        folder.save()
    assert not Blob.objects.exists()


def test_a_snapshot_after_many_steps_is_read_from_few_blobs(new_folder):
    store, snapshot, tree, dice = Snapshots(new_folder().conversation), Snapshot(), {}, random.Random(1)
    for step in range(150):
        tree = {**tree, str(dice.randrange(400)): Node("link", content=str(step))}
        tree.pop(str(dice.randrange(400)), None)
        snapshot = store.put(snapshot, tree)
    with CaptureQueriesContext(connection) as queries:
        assert Snapshots(store.blobs.conversation).get(snapshot.id).tree == tree
    assert len(queries) <= 2 * 8


def test_ignored_files_are_not_saved_and_outlast_a_rollback(new_folder):
    folder = new_folder(ignore=["build/", "*.log", "!keep.log", "/top"])
    run_in(folder, "mkdir -p src/build; touch src/build/o src/a.log keep.log top src/top build")
    saved = folder.save()
    assert set(saved.tree) == {"src", "keep.log", "src/top", "build"}
    run_in(folder, "touch new")
    folder.restore(saved.id)
    assert set(listing(folder)) - set(saved.tree) == {"src/build", "src/build/o", "src/a.log", "top"}


def test_a_saved_file_stays_when_a_later_pattern_matches_it(new_folder):
    first, second = new_folder(), new_folder(ignore="*.log")
    run_in(first, "touch a.log")
    second.restore(first.save().id)
    run_in(second, "touch b.log")
    assert list(second.save().tree) == ["a.log"]


def test_a_git_repository_works_after_a_restore_and_its_records_are_no_changes(new_folder):
    first, second = new_folder(), new_folder()
    commit = "git add .; git -c user.name=A -c user.email=a@example.com commit -qm"
    run_in(first, f"git init -q --template=; echo 1 > a; {commit} one")
    origin = first.save()
    run_in(first, f"echo 2 > a; {commit} two; mkdir .git/hooks; echo true > .git/hooks/pre-push")
    second.restore(first.save().id)
    assert run_in(second, "git fsck; git status --short; git log --format=%s") == "two\none\n"
    assert changes_since(origin.id, second) == {"a": ("1\n", "2\n"), ".git/hooks/pre-push": (None, "true\n")}


def test_changes_tell_of_what_text_cannot_say(new_folder):
    folder = new_folder()
    run_in(folder, "echo 1 > gone; echo 1 > run; echo 1 > same; chmod 644 run")
    origin = folder.save()
    run_in(folder, r"""rm gone; chmod 755 run; ln -s same link; printf '\0' > "$(printf '\377')"; touch same""")
    changes = changes_since(origin.id, folder)
    assert changes == {"gone": ("1\n", None), "run": ("1\n", "1\n"), "link": (None, ""), r"\xff": (None, "")}
    assert [note_of(changes[path][1])[:22] for path in ("run", "link", r"\xff")] == [
        "executable, mode 755",
        "link to same",
        "not UTF-8 text, 1 byte",
    ]
