"""Plays back τ-bench's airline conversations (Sierra, MIT licence, github.com/sierra-research/tau-bench).

One server stands in for both the model and the airline, and notes whatever departs from the recording.
"""

import json
from pathlib import Path

from tests.support.services import JsonServer

DATA = Path(__file__).resolve().parents[3] / "shared/data/airline"
CLOSING = {"role": "assistant", "content": "That is all from me."}


def is_write(tool):
    return tool.startswith(("book_", "cancel_", "send_", "update_"))


class Recording:
    def __init__(self, line):
        self.messages = json.loads(line)["messages"]
        self.opening = self.messages[1]["content"]
        if self.messages[-1]["role"] == "user":  # The customer's goodbye has no reply.
            self.messages.pop()
        else:
            self.messages.append(CLOSING)
        self.turns = [message["content"] for message in self.messages if message["role"] == "user"]
        self.answers = [m["content"] for m in self.messages if m["role"] == "assistant" and not m.get("tool_calls")]
        self.calls = [call for message in self.messages for call in _calls(message)]
        self.results = [message["content"] for message in self.messages if message["role"] == "tool"]
        self.ledger = []
        """Each call that reached the airline."""


class Playback(JsonServer):
    def __init__(self):
        lines = (DATA / "conversations.jsonl").read_text(encoding="utf-8").splitlines()
        self.recordings = {recording.opening: recording for recording in map(Recording, lines)}
        self.tools = [tool["function"] for tool in json.loads((DATA / "tools.json").read_text(encoding="utf-8"))]
        self.instructions = json.loads(lines[0])["messages"][0]["content"]
        self.departures = []
        self.replies = 0
        super().__init__()

    def answer(self, path, body):
        return self._act(body) if path == "/airline" else self._reply(body)

    def _act(self, body):
        recording = self.recordings[body["opening"]]
        recording.ledger.append((body["tool"], body["args"]))
        return 200, recording.results[len(recording.ledger) - 1]

    def _reply(self, body):
        sent = body["messages"]
        recorded = self.recordings[sent[1]["content"]].messages
        self.departures += [(a, b) for a, b in zip(sent, recorded, strict=False) if _gist(a) != _gist(b)]
        asked = [call["id"] for message in sent for call in message.get("tool_calls") or []]
        if asked != [m["tool_call_id"] for m in sent if m["role"] == "tool"] or len(set(asked)) < len(asked):
            self.departures.append(("Each call needs an id of its own and one result.", asked))
        if [tool["function"]["name"] for tool in body["tools"]] != [tool["name"] for tool in self.tools]:
            self.departures.append(("Other tools were offered.", body["tools"]))
        self.replies += 1
        return 200, chat_completion(recorded[len(sent)])


def chat_completion(message):
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if message.get("tool_calls") else "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-4o",
        "choices": [choice],
        "usage": usage,
    }


def _calls(message):
    functions = [call["function"] for call in message.get("tool_calls") or []]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def _gist(message):
    text = (message.get("content") or "").strip()
    if message["role"] == "tool" and text.startswith('{"status": "failed"'):  # The tool raised it as a ToolError.
        text = json.loads(text)["error"]
    if message["role"] == "tool" and not text:  # Some providers refuse a blank result.
        text = "(empty)"
    return message["role"], text, _calls(message)
