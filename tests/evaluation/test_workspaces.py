from pathlib import Path

import pytest

from evaluation import export
from evaluation.cases import files
from evaluation.drills.drilling import Drill, DrilledCase, lines_of
from evaluation.drills.faults import FaultKind
from evaluation.trials.stage import open_stage
from evaluation.trials.standins import RecordedCatalog
from evaluation.trials.verdict import score_trial
from sayso import Agent, ToolCall, Workspace, tool, workflow
from sayso.exceptions import Invalid
from sayso.testing import sandbox
from tests.support.workspaces import calling, look, put, sh

APPEND = (put, {"path": "a.txt", "text": "+"})
REAL = "{agent: coder, input: null, workspace: {a.txt: A}, real_tools: [put, look], expect: {%s}}"


def parsed(text):
    [filed] = files.parse(text, Path("case.yaml"))
    return filed


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/a.txt").write_text("real")
    return tmp_path / "source"


# Unit tests.


def test_a_unit_test_gives_the_first_files_and_reads_the_last(source):
    agent = calling(APPEND, (sh, {"line": "rm src/old.py"}), source=source)
    with sandbox() as sayso:
        run = sayso.run(agent, workspace={"a.txt": "A", "./src/old.py": "", "logo.png": b"\xff"})
        assert run.workspace == {"a.txt": "A+", "logo.png": b"\xff"}
        assert run.changed == ["a.txt", "src/old.py"]
        assert run.reply(None).workspace["a.txt"] == "A++"
        assert sayso.run(agent).workspace == {"a.txt": "real+"}
        assert sayso.run(calling(APPEND), workspace=source).workspace == {"a.txt": "real+"}
    assert (source / "a.txt").read_text() == "real"


def test_a_stand_in_can_work_in_the_workspace():
    with sandbox() as sayso:
        run = sayso.run(calling(APPEND), tools={put: lambda path, text, call: (call.workspace / "b").touch()})
        assert run.workspace == {"b": ""}


def test_files_for_an_agent_with_no_workspace_are_refused():
    with sandbox() as sayso, pytest.raises(Invalid, match="no agent has workspace"):
        sayso.run(Agent("plain", model="test"), "Hi", workspace={})


# Cases.


def test_a_recorded_result_changes_files_and_no_real_tool_runs(play):
    case = """
    agent: coder
    input: null
    workspace: {a.txt: A, old: "", kept: {data: /w==}}
    results: [{tool: put, result: null, changes: {a.txt: B, old: null, bin/run: {text: x, executable: true}}}]
    expect: {workspace: {a.txt: B, old: null, bin/run: {$contains: x}}, changed: [a.txt, old, bin/run]}
    """
    assert play(case, calling(APPEND)).problems == []
    assert play.trial.files.last["bin/run"].mode == 0o755


def test_each_wrong_file_is_named(play):
    expect = "workspace: {a.txt: A, b.txt: B}, changed: b.txt"
    assert play(REAL % expect, calling(APPEND)).problems == [
        'The file a.txt holds "A+", which does not fit "A".',
        "The workspace has no file b.txt.",
        "It changed a.txt, which is not expected.",
        "It did not change b.txt.",
    ]
    assert (
        "should not be there"
        in play(REAL.replace(", look", "") % "workspace: {a.txt: null}", calling(APPEND)).problems[0]
    )


def test_trials_share_no_folder_leave_none_and_never_change_the_source(source):
    folders = []

    @tool(effect="workspace")
    async def append(call: ToolCall) -> None:
        folders.append(call.workspace)
        (call.workspace / "a.txt").write_text((call.workspace / "a.txt").read_text() + "+")

    case = parsed("{agent: coder, input: null, real_tools: append, expect: {workspace: {a.txt: real+}}}").case
    with open_stage(RecordedCatalog([calling((append, {}), source=source)])) as stage:
        trials = [(trial := stage.play(case), score_trial(trial).problems) for _ in range(2)]
    assert [problems for _, problems in trials] == [[], []]
    assert len(set(folders)) == 2
    assert not any(folder.exists() for folder in folders)
    assert (source / "a.txt").read_text() == "real"


def test_a_write_never_really_runs(play):
    @tool
    def push() -> None:
        raise AssertionError

    [problem] = play("{agent: coder, input: null, real_tools: push}", calling((push, {}))).problems
    assert "push, which is a write" in problem


def test_recorded_changes_follow_no_link(play, source, tmp_path):
    (source / "out").symlink_to(tmp_path)
    case = "{agent: coder, input: null, results: [{tool: put, result: null, changes: {out/x: y}}]}"
    assert "a link leads to it" in play(case, calling(APPEND, source=source)).problems[0]
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize(
    ("part", "problem"),
    [
        ("workspace: {../x: a}", "not a path inside"),
        ("workspace: {/x: a}", "not a path inside"),
        ("workspace: {a: x, a/b: y}", "both a file and the folder"),
        ("workspace: {a: x, ./a: y}", "given twice"),
        ("workspace: {src: {a.py: x}}", "give its text"),
        ("workspace: {a: {data: '!'}}", "not base64"),
        ("expect: {changed: ../x}", "not a path inside"),
        ("results: [{tool: put, error: Full., changes: {a: b}}]", "keeps none of its changes"),
        ("real_tools: put, results: [{tool: put, result: 1}]", "would really run"),
    ],
)
def test_a_mistake_about_files_makes_a_case_malformed(part, problem):
    assert problem in str(parsed(f"{{agent: coder, input: null, {part}}}"))


def test_looking_again_after_an_edit_is_not_wasteful(play):
    agent = calling((look, {}), APPEND, APPEND, (sh, {"line": "printf A > a.txt"}), (look, {}))
    assert play(REAL.replace("look]", "look, sh]") % "scores: {efficiency: 1}", agent).problems == []


def test_a_saved_run_replays_its_changes_without_its_source(engine, play, source):
    (source / "untouched").write_text("private")
    agent = calling(APPEND, (sh, {"line": r"printf '\377' > b; chmod +x b; ln -s b c"}), source=source)
    run = engine.run(agent)
    run.refresh_from_db()
    case = export.case_of(run)
    assert (case["workspace"], case["expect"]["changed"]) == ({"a.txt": "real"}, ["a.txt", "b"])
    assert [each["changes"] for each in case["results"]] == [
        {"a.txt": "real+"},
        {"b": {"data": "/w==", "executable": True}},
    ]
    agent.workspace.source = source / "gone"
    assert play(files.dump(case), agent).problems == []


# Drills.


def drilled(agent, case, *kinds):
    with open_stage(RecordedCatalog([agent])) as stage:
        drill = Drill(stage, parsed(case).case, kinds)
        assert drill.problems == []
        return {fault.text: drill.play(fault) for fault in drill.faults}


def test_a_drill_crashes_inside_each_edit_and_no_edit_is_lost_or_made_twice():
    case = REAL.replace(", look", "") % "workspace: {a.txt: A++}"
    outcomes = drilled(calling(APPEND, APPEND), case, FaultKind.CRASH, FaultKind.SLOW)
    assert outcomes.keys() >= {
        "crash in call 1 of put, before its changes are saved",
        "crash in call 2 of put, before its changes are saved",
        "put breaks off after changing files",
        "put outlasts its timeout",
    }
    assert all(each.is_uneventful for each in outcomes.values())


def test_a_drill_finds_a_tool_that_keeps_state_outside_its_workspace():
    @tool(effect="workspace")
    def number(call: ToolCall) -> None:
        (call.workspace / "n").write_text(str(counts.setdefault(call.run_id, []).append(1) or len(counts[call.run_id])))

    counts = {}
    agent = workflow(name="coder", workspace=Workspace())(lambda ctx: ctx.call(number))
    outcomes = drilled(agent, "{agent: coder, input: null, real_tools: number}", FaultKind.CRASH)
    assert outcomes["crash in call 1 of number, before its changes are saved"].files == ["n"]
    report = "\n".join(lines_of(DrilledCase("c", "c.yaml", [], [*outcomes.values()]), in_full=False))
    assert "Its files end differently: n." in report
