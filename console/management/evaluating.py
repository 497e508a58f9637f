"""The options and the output that `sayso eval` and `sayso drill` share."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management import CommandParser
from rich.console import Console
from rich.table import Table
from rich.text import Text

from approvals.policies import files
from console.files import reading, writing
from console.processes.serving import agent_sources
from evaluation.reports.results import Comparison, Results
from evaluation.running import EvaluationPlan
from sayso.exceptions import Invalid
from sayso.text import counted, for_terminal


def add_arguments(parser: CommandParser) -> None:
    add = parser.add_argument
    add("agents", nargs="*", metavar="AGENTS", help="Python files or modules; SAYSO_AGENTS by default")
    add("--cases", action="extend", nargs="+", required=True, metavar="PATH", help="case files or folders")
    models = parser.add_mutually_exclusive_group()
    models.add_argument("--recorded", action="store_true", help="take the model's replies from the cases")
    models.add_argument("--model", help="use this model in place of each agent's own")
    add("--policies", metavar="FILE", help="policies to put in force; without them every write is asked about")


def plan(verb: str, options: dict[str, Any]) -> EvaluationPlan:
    rules = None
    if file := options["policies"]:
        with reading(file) as stream:
            rules = files.parse(stream.read(), file)
    if not (agents := tuple(agent_sources(options["agents"]))):
        example = f"sayso {verb} agents.py --cases cases"
        raise Invalid(f"Name the agent files or modules, as in `{example}`, or set SAYSO_AGENTS.")
    return EvaluationPlan(agents, options["recorded"], options["model"], rules, tuple(options.get("scores", ())))


def check_reports(*names: str | None) -> None:
    """Check that the reports can be written, before anything is spent on a model."""
    for file in (Path(name) for name in names if name and name != "-"):
        if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
            raise Invalid(f"{file} cannot be written. Name a file in a folder that exists.")


def write_report(file: str, text: str) -> None:
    if file == "-":
        print(text, end="")
        return
    with writing(file):
        Path(file).write_text(text, encoding="utf-8")


MAX_ROWS = 50
_HEADINGS = {"completion": "COMPL", "accuracy": "ACCUR", "efficiency": "EFFIC", "safety": "SAFE", "grounding": "GROUND"}


def show(results: Results, comparison: Comparison | None, *, stderr: bool) -> None:
    """Print an evaluation: its table, and why each case failed."""
    console = Console(stderr=stderr, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # A log is searched, so its lines stay whole.

    def say(line: str = "", style: str = "") -> None:
        console.print(_text(line, style), soft_wrap=True)

    if results.cases:
        console.print(_table(results))
    for case in (case for case in results.cases if not case.passed):
        say(f"\n{case.name} ({case.place})", "bold red")
        for problem in case.problems:
            say(f"  {problem}")
    for each in results.malformed:
        say(f"\nMalformed: {each}", "red")
    say()
    for line in _summary(results):
        say(line)
    if comparison:
        count = len(comparison.regressions)
        say(f"\n{counted(count, 'regression') if count else 'No regressions'} against the baseline.", "bold")
        for name, how in comparison.regressions.items():
            say(f"  {name}: {how}", "red")
        for label, names in (("Fixed", comparison.fixed), ("No longer among the cases", comparison.gone)):
            if names:
                say(f"{label}: {', '.join(names)}")


def _table(results: Results) -> Table:
    summary, cases = results.summary, results.cases
    table = Table(box=None, pad_edge=False, show_footer=True, padding=(0, 1, 0, 0))
    table.add_column("CASE", f"all {len(cases):,}", overflow="fold")
    table.add_column("RESULT", no_wrap=True)
    for name, mean in summary.scores.items():
        table.add_column(_text(_HEADINGS.get(name, name.upper())), f"{mean:.2f}", justify="right", no_wrap=True)
    for case in cases if len(cases) <= MAX_ROWS else [case for case in cases if not case.passed]:
        result = "pass" if case.passed else "FAIL"
        if results.repeat > 1:
            result += f" {case.passes}/{results.repeat}"
        scores = [f"{case.scores[name]:.2f}" if name in case.scores else "-" for name in summary.scores]
        table.add_row(_text(case.name), Text(result, "green" if case.passed else "bold red"), *scores)
    return table


def _summary(results: Results) -> Iterator[str]:
    summary, repeat = results.summary, results.repeat
    passed = f"{summary.passed:,} of {summary.cases:,} cases passed"
    if repeat > 1 and summary.cases:
        passed += f" all {repeat} times: pass^1 {summary.pass_k[1]:.2f}, pass^{repeat} {summary.pass_k[repeat]:.2f}"
    yield passed + (f", and {len(results.malformed):,} could not be read." if results.malformed else ".")
    cost = "cost unknown" if summary.cost is None else f"${summary.cost:,.4f}"
    spent = f"{summary.tokens:,} tokens, {cost}"
    if results.recorded:
        spent += " (as recorded; nothing was spent)"
    yield f"Case set {results.case_set}. p95 {summary.p95_seconds:.2f} s a trial, {spent}."
    for name, each in results.agents.items():
        made_of = f"prompt {each.prompt}, model {each.model}" if each.model else f"source {each.prompt}"
        yield f"Agent {name}: version {each.version}, {made_of}."


def _text(text: str, style: str = "") -> Text:
    return Text(for_terminal(text), style)
