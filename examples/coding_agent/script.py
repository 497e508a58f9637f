"""Stands in for a model, so that the example needs no key. Whatever it is asked, it gives tasks a priority.

Its first migration has a mistake for you to find. Whatever changes you ask for, it mends that one.
"""

import asyncio
import json

from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

SECONDS_TO_THINK = 0.7
MIGRATION = "migrations/0002_priority.sql"
LOSES_TASKS = """\
DROP TABLE tasks;
CREATE TABLE tasks (id INTEGER PRIMARY KEY, title TEXT NOT NULL, priority INTEGER NOT NULL DEFAULT 0);
"""
KEEPS_TASKS = "ALTER TABLE tasks ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;\n"
FIRST_TEST = "    def test_a_task_is_listed"
ORDER_TEST = """\
    def test_an_urgent_task_comes_first(self):
        store.migrate(self.db)
        store.add(self.db, "Buy milk")
        store.add(self.db, "Pay rent", priority=2)
        assert store.titles(self.db) == ["Pay rent", "Buy milk"]

"""
MIGRATION_TEST = """\
    def test_tasks_survive_the_migration(self):
        store.migrate(self.db, store.MIGRATIONS[:1])
        self.db.execute("INSERT INTO tasks (title) VALUES ('Buy milk')")
        store.migrate(self.db)
        assert store.titles(self.db) == ["Buy milk"]

"""


def edit(path: str, old: str, new: str) -> tuple[str, dict]:
    return "edit_file", {"path": path, "old": old, "new": new}


SUBMIT = ("submit", {"title": "Give tasks a priority"})
DRAFT = [
    ("run_command", {"command": "git log --oneline && git ls-files"}),
    ("read_file", {"path": "store.py"}),
    ("write_file", {"path": MIGRATION, "text": LOSES_TASKS}),
    edit("store.py", "def add(db, title):", "def add(db, title, priority=0):"),
    edit("store.py", '(title) VALUES (?)", [title]', '(title, priority) VALUES (?, ?)", [title, priority]'),
    edit("tests.py", FIRST_TEST, ORDER_TEST + FIRST_TEST),
    ("run_tests", {}),
    edit("store.py", "ORDER BY id", "ORDER BY priority DESC, id"),
    edit("todo.py", "options = ", 'parser.add_argument("--priority", type=int, default=0)\noptions = '),
    edit("todo.py", "store.add(db, options.title)", "store.add(db, options.title, options.priority)"),
    ("run_tests", {}),
    SUBMIT,
]
REVISION = [
    ("write_file", {"path": MIGRATION, "text": KEEPS_TASKS}),
    edit("tests.py", FIRST_TEST, MIGRATION_TEST + FIRST_TEST),
    ("run_tests", {}),
    SUBMIT,
]


async def reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Make the next call of the plan. It keeps no place of its own, so it goes on after a crash or a fork."""
    await asyncio.sleep(SECONDS_TO_THINK)
    results = [part for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
    reviews = [json.loads(str(part.content)) for part in results if part.tool_name == "submit"]
    plan = DRAFT + REVISION if reviews and reviews[0].get("status") == "changes_requested" else DRAFT
    if len(results) < len(plan):
        return ModelResponse([ToolCallPart(*plan[len(results)])])
    if branch := reviews[-1].get("result", reviews[-1]).get("branch"):
        return ModelResponse([TextPart(f"Tasks now have a priority. The change is on the branch {branch}.")])
    return ModelResponse([TextPart("Nothing was committed. I am a script, and can make no other changes.")])


model = FunctionModel(reply, model_name="scripted")
