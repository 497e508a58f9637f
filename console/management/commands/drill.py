"""`sayso drill`."""

import json
import sys
from contextlib import redirect_stdout
from typing import Any

from django.core.management import CommandParser

from console.management import base, evaluating
from console.management.base import tracked
from evaluation.cases import files
from evaluation.drills.drilling import Drill, DrilledCase, Report, lines_of
from evaluation.drills.faults import FaultKind
from evaluation.trials.stage import Stage, open_stage
from sayso.exceptions import Invalid, suggest


class Command(base.Command):
    help = "Play each case under injected faults, in a throwaway database. No real tool or hook is called."

    def add_arguments(self, parser: CommandParser) -> None:
        evaluating.add_arguments(parser)
        parser.add_argument("--fault", action="append", metavar="KIND", help=f"only these: {', '.join(FaultKind)}")
        parser.add_argument("--all", action="store_true", help="list every crash and every note")
        parser.add_argument("--json", metavar="FILE", help="write the whole report as JSON; - is stdout")

    def handle(self, *args: Any, **options: Any) -> None:
        kinds, plan, found = _kinds(options["fault"]), evaluating.plan("drill", options), files.read(options["cases"])
        evaluating.check_reports(file := options["json"])
        show, cases = self.note if file == "-" else self.say, []
        # What an agent prints must not end up in a report. `say` keeps the real stdout.
        with redirect_stdout(sys.stderr), open_stage(catalog := plan.catalog(), plan.policies) as stage:
            for filed in found.cases:
                cases.append(self._drill(stage, filed, kinds))
                for line in lines_of(cases[-1], in_full=options["all"]):
                    show(line)
        report = Report(cases, [*map(str, found.malformed)], catalog.tools)
        for line in report.closing_lines():
            show(line)
        if file:
            evaluating.write_report(file, json.dumps(report.as_json(), indent=2) + "\n")
        if not report.passed:
            sys.exit(1)

    def _drill(self, stage: Stage, filed: files.LoadedCase, kinds: set[FaultKind]) -> DrilledCase:
        drill = Drill(stage, filed.case, kinds)
        faults = tracked(drill.faults, "Drilling", len(drill.faults), "faults")
        return DrilledCase(filed.case.name, filed.place, drill.problems, [drill.play(fault) for fault in faults])


def _kinds(given: list[str] | None) -> set[FaultKind]:
    names = [name.strip().lower() for each in given or FaultKind for name in each.split(",")]
    for name in names:
        if name not in list(FaultKind):
            raise Invalid(f"There is no fault {name!r}. {suggest(name, map(str, FaultKind))}")
    return set(map(FaultKind, names))
