import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from django.core.management import call_command

from evaluation.models import Evaluation
from sayso.exceptions import Invalid
from tests.support.browser import accessibility_violations
from tests.support.processes import Installation

AGENTS = """
import itertools
from sayso import workflow
from sayso.testing import score

turns = itertools.count()

@workflow
def echo(ctx, input):
    print("noise")
    return {output}

@score
def short(trace):
    return len(trace.output) < 5
"""
CASES = """
{name: steady, agent: echo, input: one, expect: {output: one}}
---
{name: "<b>odd\\e[2J[/x]", agent: echo, input: two, expect: {output: two}}
"""


@pytest.fixture
def evaluate(db, tmp_path, monkeypatch, capsys):
    """Gives the exit code, and keeps what was printed in `out` and `err`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("console.database.open_database", lambda: None)
    Path("cases.yaml").write_text(CASES)

    def run(output, *arguments):
        file = tmp_path / f"agents_{len(list(tmp_path.glob('*.py')))}.py"
        file.write_text(AGENTS.format(output=output))
        try:
            call_command("eval", str(file), "--cases=cases.yaml", f"--scores={file}", *arguments)
        except SystemExit as exit:
            return exit.code
        finally:
            run.out, run.err = capsys.readouterr()
        return 0

    return run


def test_repeats_give_pass_k_in_every_form(evaluate):
    assert evaluate("input if next(turns) != 5 else 'wrong'", "--repeat=3", "--json=-", "--junit=junit.xml") == 1
    report = json.loads(evaluate.out)
    assert report["summary"]["pass_k"] == pytest.approx({"1": 5 / 6, "2": 2 / 3, "3": 1 / 2})
    assert [(case["passes"], case["scores"]["short"]) for case in report["cases"]] == [(3, 1), (2, 0.6667)]
    assert report["agents"]["echo"].keys() == {"version", "prompt", "model"}
    assert "1 of 2 cases passed all 3 times: pass^1 0.83, pass^3 0.50." in evaluate.err
    assert "<b>odd<U+001B>[2J[/x] FAIL 2/3" in evaluate.err
    suite = ElementTree.parse("junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite.find("testcase/failure").get("message") == 'Its output is "wrong", which does not fit "two".'


def test_only_what_is_worse_than_the_baseline_fails(evaluate):
    assert evaluate("'one'", "--json=base.json") == 1
    assert evaluate("'one'", "--baseline=base.json") == 0
    assert evaluate("'two'", "--baseline=base.json") == 1
    assert "steady: It passed 1 of 1 times, and now 0 of 1.\nFixed: <b>odd" in evaluate.out
    assert evaluate("input.replace('two', 'longer')", "--baseline=base.json") == 1
    assert "Its short fell from 1.00 to 0.00." in evaluate.out


def test_a_malformed_case_fails_the_command_and_the_others_still_run(evaluate):
    Path("cases.yaml").write_text(f"{CASES}---\nagent: echo\ninputt: x\n")
    assert evaluate("input", "--junit=-", "--no-save") == 1
    assert "Malformed: cases.yaml, line 7: `inputt`" in evaluate.err
    assert "2 of 2 cases passed, and 1 could not be read." in evaluate.err
    assert ElementTree.fromstring(evaluate.out).find("testsuite").get("errors") == "1"
    assert not Evaluation.objects.exists()


@pytest.mark.parametrize(
    ("argument", "problem"),
    [
        ("--repeat=0", "from 1 to 100"),
        ("--json=missing/out.json", "cannot be written"),
        ("--baseline=cases.yaml", "is not a baseline"),
        ("--policies=cases.yaml", "cases.yaml, line 3"),
        ("--scores=console.demo.tools", "defines no score"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_played(evaluate, argument, problem):
    with pytest.raises(Invalid, match=problem):
        evaluate("input", argument)
    assert "noise" not in evaluate.err


def test_the_console_shows_results_over_versions(evaluate, cast, site, open_as):
    evaluate("input")
    evaluate("'one'")
    assert b"steady" not in b"".join(map(bytes, Evaluation.objects.values_list("sealed_cases", flat=True)))
    page = open_as(f"{site}/evaluation/", "val")
    newer, older = page.locator("tbody tr").all_inner_texts()
    assert ["new code" in newer, "1 of 2" in newer, "1 fewer" in newer, "2 of 2" in older] == [True] * 4
    assert accessibility_violations(page) == []
    page.locator("tbody a").first.click()
    assert page.locator("tbody th").first.inner_text().startswith("<b>oddU+001B[2J[/x]")
    assert 'Its output is "one"' in page.inner_text("main")
    assert [page.request.get(f"{site}/evaluation/?agent={name}").status for name in ("echo", "other")] == [200, 200]


def test_two_processes_share_the_cases_and_leave_nothing_behind(tmp_path):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "cases.yaml").write_text(CASES)
    (tmp_path / "agents.py").write_text(AGENTS.format(output="'one'"))
    with Installation(tmp_path, SAYSO_DATA="", TMPDIR=str(tmp_path / "tmp")) as site:
        done = site.attempt("eval", "agents.py", "--cases", "cases.yaml", "--scores=agents.py", "--jobs=2", "--json=-")
    cases = json.loads(done.stdout)["cases"]
    assert (done.returncode, [(case["passed"], case["scores"]["short"]) for case in cases]) == (
        1,
        [(True, 1), (False, 1)],
    )
    assert [*tmp_path.glob(".sayso"), *tmp_path.glob("tmp/*")] == []
