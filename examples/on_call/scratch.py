"""The system that the agent looks after: a scratch folder with a log, some files and a SQLite database."""

import re
import shlex
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sayso import ToolError

_FILES = {"cache/export-1.tmp": 900_000, "cache/export-2.tmp": 700_000, "backups/monday.dump": 40_000}
_JOBS = """
CREATE TABLE jobs (id INTEGER PRIMARY KEY, kind TEXT, state TEXT);
INSERT INTO jobs VALUES (41, 'export', 'done'), (42, 'export', 'stuck'), (43, 'export', 'stuck'), (44, 'mail', 'done');
"""


def folder() -> Path:
    """Made on first use. Delete it to start over."""
    root = Path("on-call-scratch").resolve()
    if not root.exists():
        for name, size in _FILES.items():
            (root / "files" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "files" / name).write_bytes(bytes(size))
        shutil.copy(Path(__file__).with_name("sample.log"), root / "app.log")
        with closing(sqlite3.connect(root / "jobs.sqlite3")) as connection:
            connection.executescript(_JOBS)
    return root


def files() -> dict[str, int]:
    root = folder() / "files"
    return {str(path.relative_to(root)): path.stat().st_size for path in sorted(root.rglob("*")) if path.is_file()}


def checked(command: str) -> str:
    """An example should not hand a model your machine, so it takes two programs and paths inside its folder."""
    if not re.fullmatch(r"(rm|gzip)( -[rf]+)*( \w[\w.*/-]*)+", command, re.ASCII) or re.search(r"\.\.|\*\*", command):
        raise ValueError("must be rm or gzip, then -r or -f if needed, then relative paths, which may hold a *")
    return command


def expand(command: str) -> tuple[list[str], list[str]]:
    """The program with its options, and the paths that exist, as a shell would expand them."""
    program, *words = shlex.split(command)
    root, options = folder() / "files", [word for word in words if word.startswith("-")]
    paths = [str(path.relative_to(root)) for word in words[len(options) :] for path in sorted(root.glob(word))]
    return [program, *options], paths


@contextmanager
def database(*, copy: bool = False) -> Iterator[sqlite3.Connection]:
    """Commits at the end, or else changes nothing. With `copy` it is a copy in memory."""
    with closing(sqlite3.connect(folder() / "jobs.sqlite3")) as real, closing(sqlite3.connect(":memory:")) as spare:
        if copy:
            real.backup(spare)
        connection, deadline = spare if copy else real, time.monotonic() + 5
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # No statement reaches another file.
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        try:
            with connection:
                connection.execute("BEGIN")
                yield connection
        except sqlite3.Error as error:
            raise ToolError(f"SQLite refused it: {error}") from None


def jobs(connection: sqlite3.Connection) -> dict[int, str]:
    return {row[0]: ", ".join(map(str, row[1:])) for row in connection.execute("SELECT * FROM jobs")}
