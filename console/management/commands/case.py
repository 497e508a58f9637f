"""`sayso case`."""

from pathlib import Path
from typing import Any, get_args

from django.core.management import CommandParser

from console.files import writing
from console.management import base
from evaluation import export
from evaluation.cases import files
from evaluation.cases.shape import CaseKind
from people.roles import COMMAND_LINE
from runs.selectors.access import find_run
from sayso.exceptions import Invalid


class Command(base.Command):
    help = "Save runs as regression cases."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        save = actions.add_parser("export", help="print runs as cases in YAML, with secrets masked")
        save.add_argument("runs", nargs="*", metavar="RUN", help="a run's id, or the address of its page")
        save.add_argument("--sample", type=int, metavar="N", help="take N runs that completed with no correction")
        save.add_argument("--agent", help="sample only this agent's runs")
        save.add_argument("--kind", type=str.lower, choices=get_args(CaseKind), help="what the agent should have done")
        save.add_argument("--to", type=Path, metavar="FOLDER", help="write a file for each case, in place of stdout")

    def do_export(
        self, runs: list[str], sample: int | None, agent: str | None, kind: str | None, to: Path | None, **options: Any
    ) -> None:
        if bool(runs) == (sample is not None) or (agent and runs) or (sample is not None and sample < 1):
            raise Invalid("Name some runs, or ask for a sample with --sample N (1 or more) and perhaps --agent.")
        ids = dict.fromkeys(run.strip().lower().rstrip("/").rpartition("/")[2] for run in runs)
        found = export.sample(sample, agent and agent.strip()) if sample else [find_run(COMMAND_LINE, id) for id in ids]
        if not found:
            raise Invalid(f"No run{f' of {agent}' if agent else ''} has completed without a fault or a correction yet.")
        if len(found) < (sample or 0):
            self.note(f"Only {len(found)} completed without a fault or a correction.")
        for case in [export.case_of(run, kind) for run in found]:
            if to:
                self._write(to / f"{case['name']}.yaml", files.dump(case))
            else:
                self.stdout.write(files.dump(case), ending="")

    def _write(self, file: Path, text: str) -> None:
        if file.exists():
            self.note(f"{file} exists, and is left as it is.")
            return
        with writing(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
        self.say(str(file))
