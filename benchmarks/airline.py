"""Scores τ-bench's 50 airline conversations (Sierra, MIT licence) against their `expected_actions`.

python -m benchmarks.airline

Each becomes a case and is played through the engine. Its completion is then held against the benchmark's own `reward`.
"""

import json

from benchmarks.stage import print_table
from evaluation.sandbox import bootstrap
from sayso import Agent, Budget, Tool
from tests.support.recordings import DATA, Recording, is_write


def conversations():
    """A line of JSON each."""
    if not DATA.is_dir():
        raise SystemExit(f"τ-bench's airline conversations are not in {DATA}.")
    return (DATA / "conversations.jsonl").read_text(encoding="utf-8").splitlines()


def _never(args):
    raise AssertionError("An evaluation called a real tool.")


def airline(model="openai-chat:gpt-4o", function=_never, **options):
    """The recorded agent. Every tool calls `function`, and has the `options`."""
    described = [tool["function"] for tool in json.loads((DATA / "tools.json").read_text(encoding="utf-8"))]
    options["function"] = function
    tools = [
        Tool(name=name, schema=each["parameters"], effect="write" if is_write(name) else "read", **options)
        for each in described
        if (name := each["name"])
    ]
    instructions = json.loads(conversations()[0])["messages"][0]["content"]
    return Agent("airline", model=model, instructions=instructions, tools=tools, budget=Budget(steps=200))


def case_for(line):
    task, recording = json.loads(line), Recording(line)
    calls = iter(recording.calls)
    replies = [
        {"say": message["content"], "calls": [_call(*next(calls)) for _ in message.get("tool_calls") or []]}
        for message in recording.messages
        if message["role"] == "assistant"
    ]
    results = [
        _call(*call) | {"error" if result.startswith("Error") else "result": result}
        for call, result in zip(recording.calls, recording.results, strict=True)
    ]
    expected = [_call(action["name"], action["kwargs"]) for action in task["expected_actions"]]
    described = {"name": f"task-{task['task_id']}", "agent": "airline", "expect": {"calls": expected}}
    turns = {"input": recording.turns[0], "follow_ups": recording.turns[1:]}
    return described | turns | {"results": results, "replies": replies}


def _call(tool, args):
    return {"tool": tool, "args": args}


def scored(which=slice(None)):
    """Each conversation's task, with its verdict."""
    bootstrap.set_up()
    from evaluation.cases.shape import Case
    from evaluation.trials.stage import open_stage
    from evaluation.trials.standins import RecordedCatalog
    from evaluation.trials.verdict import score_trial

    with open_stage(RecordedCatalog([airline()])) as stage:
        for line in conversations()[which]:
            trial = stage.play(Case.model_validate(case_for(line)))
            assert trial.problems == [], trial.problems
            yield json.loads(line), score_trial(trial)


if __name__ == "__main__":
    results = list(scored())
    rows = []
    for reward in (1, 0):
        verdicts = [verdict for task, verdict in results if task["reward"] == reward]
        means = [f"{sum(each.scores[name] for each in verdicts) / len(verdicts):.2f}" for name in verdicts[0].scores]
        rows.append([reward, len(verdicts), *means, sum(each.passed for each in verdicts)])
    print_table(["reward", "conversations", *results[0][1].scores, "cases passed"], rows)
    for title, outcome in (("Completion", lambda v: v.scores["completion"]), ("Passing", lambda v: v.passed)):
        differing = [(task, verdict) for task, verdict in results if outcome(verdict) != task["reward"]]
        print(f"\n{title} agrees with the reward in {len(results) - len(differing)} of {len(results)}.")
        for task, verdict in differing:
            print(f"  Task {task['task_id']}, reward {task['reward']:g}:", *verdict.problems, sep="\n    ")
