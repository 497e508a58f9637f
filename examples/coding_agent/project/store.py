"""Keeps tasks in SQLite."""

from pathlib import Path

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


def migrate(db, migrations=MIGRATIONS):
    [applied] = db.execute("PRAGMA user_version").fetchone()
    for number, file in enumerate(migrations[applied:], applied + 1):
        db.executescript(f"{file.read_text()} PRAGMA user_version = {number};")


def add(db, title):
    db.execute("INSERT INTO tasks (title) VALUES (?)", [title])


def titles(db):
    return [title for [title] in db.execute("SELECT title FROM tasks ORDER BY id")]
