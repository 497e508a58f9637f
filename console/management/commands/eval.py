"""`sayso eval`."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandParser
from django.utils import timezone

from console import database, environment
from console.management import base, evaluating
from console.management.base import tracked
from evaluation import running
from evaluation.cases import files
from evaluation.cases.shape import CaseSource
from evaluation.reports import saving
from evaluation.reports.results import TOLERANCE, CaseResult, Results, Versions, as_xml, compare, read_baseline
from sayso import codec
from sayso.exceptions import Invalid

MAX_REPEAT = 100


class Command(base.Command):
    help = "Play cases through today's agents in a throwaway database. No real tool is called. Exits 1 if one fails."

    def add_arguments(self, parser: CommandParser) -> None:
        evaluating.add_arguments(parser)
        add = parser.add_argument
        add("--repeat", type=int, default=1, metavar="K", help="play each case K times, and report pass^K")
        add("--scores", action="append", default=[], metavar="FILE", help="a Python file with scores of your own")
        add("--json", metavar="FILE", help="write the results as JSON; - is stdout")
        add("--junit", metavar="FILE", help="write the results as JUnit XML; - is stdout")
        add("--baseline", metavar="FILE", help="an earlier --json; exit 1 only if something is worse than there")
        add("--tolerance", type=float, default=TOLERANCE, help="how far a score may fall below the baseline's")
        add(
            "--jobs", type=int, metavar="N", help="how many processes play cases; by default one a core for a large set"
        )
        add("--no-save", action="store_true", help="keep the results out of the console")

    def handle(self, *args: Any, **options: Any) -> None:
        _check(options)
        plan, case_set = evaluating.plan("eval", options), files.read(options["cases"])
        earlier = read_baseline(options["baseline"]) if options["baseline"] else None
        if saves := not options["no_save"] and _has_installation():
            database.open_database()
        with redirect_stdout(sys.stderr):  # What an agent prints must not end up in a report.
            results = _evaluate(plan, case_set, options["repeat"], options["jobs"])
        comparison = compare(results, earlier, options["tolerance"]) if earlier else None
        evaluating.show(results, comparison, stderr="-" in (options["json"], options["junit"]))
        if options["json"]:
            compared = {"baseline": asdict(comparison)} if comparison else {}
            evaluating.write_report(
                options["json"], json.dumps(codec.plain(results.as_json() | compared), indent=2) + "\n"
            )
        if options["junit"]:
            evaluating.write_report(options["junit"], as_xml(results))
        if saves:
            saving.save(results)
        has_failed = comparison.regressions if comparison else not all(case.passed for case in results.cases)
        if has_failed or results.malformed:
            sys.exit(1)


def _check(options: dict[str, Any]) -> None:
    """Check the options before anything is spent on a model."""
    if not 1 <= options["repeat"] <= MAX_REPEAT:
        raise Invalid(f"--repeat takes a number from 1 to {MAX_REPEAT}.")
    if options["jobs"] is not None and not 1 <= options["jobs"] <= 64:
        raise Invalid("--jobs takes a number from 1 to 64.")
    if not 0 <= options["tolerance"] <= 1:
        raise Invalid("--tolerance takes a number from 0 to 1.")
    if options["json"] and options["json"] == options["junit"]:
        raise Invalid("--json and --junit cannot go to the same place.")
    evaluating.check_reports(options["json"], options["junit"])


def _has_installation() -> bool:
    """Return whether there is an installation to save results in.

    On a CI runner there is none, and an evaluation leaves none behind.
    """
    is_named = environment.text("SAYSO_DATA") or not settings.SAYSO_EMBEDDED
    return bool(is_named or Path(str(settings.DATABASES["default"]["NAME"])).exists())


def _evaluate(plan: running.EvaluationPlan, case_set: files.CaseSet, repeat: int, jobs: int | None) -> Results:
    catalog, began = plan.catalog(), timezone.now()
    cases = [
        CaseResult(
            each.case.name, each.place, each.case.agent, each.case.kind, [], (each.case.source or CaseSource()).run
        )
        for each in case_set.cases
    ]
    queue = [each.case for each in case_set.cases for _ in range(repeat)]
    verdicts = tracked(running.play_cases(plan, catalog, queue, jobs), "Playing", len(queue), "trials")
    for index, verdict in enumerate(verdicts):
        cases[index // repeat].trials.append(verdict)
    agents = {name: Versions.of(catalog, name) for name in sorted({case.agent for case in cases} & {*catalog.agents})}
    return Results(began, case_set.version, plan.recorded, repeat, agents, cases, case_set.malformed)
