"""The options that `sayso eval` and `sayso drill` share."""

import os
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from approvals.policies import files as policy_files
from console import files
from console.processes.serving import agent_sources
from evaluation.running import Plan
from people.refusals import Invalid


def add_arguments(parser: CommandParser) -> None:
    add = parser.add_argument
    add("agents", nargs="*", metavar="AGENTS", help="Python files or modules; SAYSO_AGENTS by default")
    add("--cases", action="extend", nargs="+", required=True, metavar="PATH", help="case files or folders")
    models = parser.add_mutually_exclusive_group()
    models.add_argument("--recorded", action="store_true", help="take the model's replies from the cases")
    models.add_argument("--model", help="use this model in place of each agent's own")
    add("--policies", metavar="FILE", help="policies to put in force; without them every write is asked about")


def plan(verb: str, options: dict[str, Any]) -> Plan:
    rules = None
    if file := options["policies"]:
        with files.reading(file) as stream:
            rules = policy_files.parse(stream.read(), file)
    if not (agents := tuple(agent_sources(options["agents"]))):
        example = f"sayso {verb} agents.py --cases cases"
        raise Invalid(f"Name the agent files or modules, as in `{example}`, or set SAYSO_AGENTS.")
    return Plan(agents, options["recorded"], options["model"], rules, tuple(options.get("scores", ())))


def check_reports(*names: str | None) -> None:
    """Before anything is spent on a model."""
    for file in (Path(name) for name in names if name and name != "-"):
        if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
            raise Invalid(f"{file} cannot be written. Name a file in a folder that exists.")


def write_report(file: str, text: str) -> None:
    if file == "-":
        print(text, end="")
        return
    with files.writing(file):
        Path(file).write_text(text, encoding="utf-8")
