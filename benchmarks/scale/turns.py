"""A late turn of a conversation must cost what an early one did, on a worker that has never seen it."""

import json
import os
from contextlib import closing

from benchmarks.peers import environment
from benchmarks.peers.channels import Program
from benchmarks.scale.rig import processor_seconds, rig
from tests.support.recordings import chat_completion
from tests.support.services import JsonServer

EARLY, TARGET = 30, 1.2
KINDS = {
    "a read and a write": ("narrow", "allowed_write", 16),
    "the write needs approval": ("narrow", "asked_write", 8),
    "the default window, which is not yet full": ("wide", "allowed_write", 4),
}
"""The agent, its write, and how many turns are measured. The prompt is cut every few turns, so that takes several."""


class Model(JsonServer):
    """Reads a page, makes the write that a turn names, and answers with a figure that is in no source."""

    def answer(self, path, body):
        messages = body["messages"]
        request = json.loads(next(each["content"] for each in reversed(messages) if _is_request(each)))
        number = request["turn"]
        made = messages[-2]["tool_calls"][0]["function"]["name"] if messages[-1]["role"] == "tool" else None
        if not (tool := {None: "read", "read": request["write"]}.get(made)):
            return 200, chat_completion({"role": "assistant", "content": "That comes to 987654.32."})
        function = {"name": tool, "arguments": json.dumps({"tag": "turns", "number": number})}
        call = {"id": f"{tool}-{number}", "type": "function", "function": function}
        return 200, chat_completion({"role": "assistant", "content": None, "tool_calls": [call]})


def _is_request(message):
    return message["role"] == "user" and message["content"].startswith("{")


class Conversation:
    def __init__(self, stand):
        self.ada, self.last, self.length = stand.ada, None, 0

    def go_on(self, turns, agent="narrow", write="allowed_write"):
        for _ in range(turns):
            self.length += 1
            self.last = self.ada.start(agent, {"turn": self.length, "write": write}, continues=self.last)
            if write == "asked_write":
                self.ada.decide(self.ada.get(f"/runs/{self.last}", wait=30)["waiting_on"])
            self.ada.await_output(self.last)
        return self


def seconds(stand, processes):
    stand.await_rest()  # Scores and the search index count too.
    return sum(processor_seconds(each.pid) for each in processes) + stand.postgres_seconds()


def sayso(report, late):
    """Milliseconds for a turn of each kind, early and late. The two take turns, so that both meet the same machine."""
    with rig(report, Model) as stand:
        web, worker = stand.launch("web", "worker")
        conversations = [Conversation(stand).go_on(length - 8) for length in (EARLY, late)]
        stand.await_rest()
        stand.stop(worker)
        [worker] = stand.launch("worker")
        Conversation(stand).go_on(1, write="asked_write")  # The first run of a process pays for its imports.
        figures = {}
        for kind, (agent, write, turns) in KINDS.items():
            spent = figures[kind] = [0, 0]
            for _ in range(2):
                for index, conversation in enumerate(conversations):
                    before = seconds(stand, [web, worker])
                    conversation.go_on(turns // 2, agent, write)
                    spent[index] += (seconds(stand, [web, worker]) - before) * 1000 / turns
        return figures, langgraph(stand, late)


def langgraph(stand, late):
    environment.install()
    url = stand.site.postgres.create_database()
    with closing(Program(environment.PYTHON, "langgraph_chat", url, env=os.environ)) as program:
        spent = []
        for length in (EARLY, late):
            program("go_on", str(length), length - 8)
            before = seconds(stand, [program.process])
            program("go_on", str(length), 16)
            spent.append((seconds(stand, [program.process]) - before) * 1000 / 16)
        return spent


def measure(report, options):
    late = 2 * EARLY if options.small else 10 * EARLY
    figures, peer = sayso(report, late)
    figures["LangGraph: a read and a write, with its model in the process"] = peer
    rows = [[kind, f"{was:.0f} ms", f"{now:.0f} ms", f"{now / was:.2f}"] for kind, (was, now) in figures.items()]
    report.table(["processor time of a turn", f"turn {EARLY}", f"turn {late}", f"times (target {TARGET})"], rows)
