"""`sayso drill`."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from approvals.policies import files as policy_files
from approvals.policies.rules import Rule
from console import command
from console.processes.serving import agent_sources
from evaluation.cases import files
from evaluation.drills.drilling import Drill, Drilled
from evaluation.drills.fault import Kind
from evaluation.drills.report import Report, lines_of
from evaluation.trials.agents import load_agents
from evaluation.trials.stage import Stage, open_stage
from people.refusals import Invalid
from sayso.errors import suggest


class Command(command.Command):
    help = "Play each case under injected faults, in a throwaway database. No real tool or hook is called."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("agents", nargs="*", metavar="AGENTS", help="files or module names (default: SAYSO_AGENTS)")
        parser.add_argument(
            "--cases", action="extend", nargs="+", required=True, metavar="PATH", help="files or folders"
        )
        models = parser.add_mutually_exclusive_group()
        models.add_argument("--recorded", action="store_true", help="give the cases' own replies, and call no model")
        models.add_argument("--model", help="use this model in place of each agent's own")
        parser.add_argument("--policies", type=Path, metavar="FILE", help="default: every write is put to a person")
        parser.add_argument("--fault", action="append", metavar="KIND", help=f"only these: {', '.join(Kind)}")
        parser.add_argument("--all", action="store_true", help="list every crash and every note")
        parser.add_argument("--json", type=Path, metavar="FILE", help="also write the whole report there")

    def handle(self, *args: Any, **options: Any) -> None:
        kinds, found = _kinds(options["fault"]), files.read(options["cases"])
        if not (sources := agent_sources(options["agents"])):
            raise Invalid("Name the agent files, as in `sayso drill agents.py --cases cases/`, or set SAYSO_AGENTS.")
        policies = _policies(options["policies"]) if options["policies"] else None
        if (file := options["json"]) and (file.is_dir() or not os.access(file.parent, os.W_OK)):
            raise Invalid(f"{file} cannot be written. Name a file in a folder that exists.")
        catalog, cases = load_agents(sources, recorded=options["recorded"], model=options["model"]), []
        with open_stage(catalog, policies) as stage:
            for filed in found.cases:
                cases.append(self._drill(stage, filed, kinds))
                for line in lines_of(cases[-1], in_full=options["all"]):
                    self.say(line)
        report = Report(cases, [*map(str, found.malformed)], catalog.tools)
        for line in report.closing_lines():
            self.say(line)
        if file:
            try:
                file.write_text(json.dumps(report.as_json(), indent=2) + "\n")
            except OSError as error:
                raise Invalid(f"{file} cannot be written: {error.strerror}.") from None
        if not report.passed:
            sys.exit(1)

    def _drill(self, stage: Stage, filed: files.Filed, kinds: set[Kind]) -> Drilled:
        from rich.console import Console
        from rich.progress import track

        drill, terminal = Drill(stage, filed.case, kinds), Console(stderr=True)
        faults = track(drill.faults, "Drilling", console=terminal, transient=True, disable=not terminal.is_terminal)
        return Drilled(filed.case.name, filed.place, drill.problems, [drill.play(fault) for fault in faults])


def _policies(file: Path) -> tuple[Rule, ...]:
    try:
        return policy_files.parse(file.read_bytes(), str(file))
    except OSError as error:
        raise Invalid(f"{file} cannot be read: {error.strerror}. Check the path.") from None


def _kinds(given: list[str] | None) -> set[Kind]:
    names = [name.strip().lower() for each in given or Kind for name in each.split(",")]
    for name in names:
        if name not in list(Kind):
            raise Invalid(f"There is no fault {name!r}. {suggest(name, map(str, Kind))}")
    return set(map(Kind, names))
