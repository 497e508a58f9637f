"""An OpenAI-compatible server on loopback that follows the plan in a run's input. It also takes webhooks."""

import json
import threading
import time
from collections import defaultdict
from typing import NamedTuple

from tests.support.recordings import chat_completion
from tests.support.services import JsonServer


class Request(NamedTuple):
    at: float
    characters: int
    is_trimmed: bool


class Model(JsonServer):
    def __init__(self):
        super().__init__()
        self.requests = defaultdict(list)
        self.may_answer = threading.Event()
        self.may_answer.set()

    def answer(self, path, body):
        if path == "/webhook":
            return 200, {}
        texts = [message.get("content") or "" for message in body["messages"]]
        plan, is_trimmed = json.loads(texts[0]), any(text.startswith("Sayso has left out") for text in texts)
        self.requests[plan["tag"]].append(Request(time.time(), sum(map(len, texts)), is_trimmed))
        self.may_answer.wait()
        turn = 0
        if len(texts) > 1:
            turn = plan["asks"] if plan.get("together") else json.loads(texts[-1])["number"] + 1
        if turn == plan.get("reads", 0) + plan.get("asks", 0):
            return 200, chat_completion({"role": "assistant", "content": "That is done."})
        tool, key = ("read", "reads") if turn < plan.get("reads", 0) else ("asked_write", "asks")
        numbers = range(plan["asks"]) if plan.get("together") else [turn]
        calls = [_call(tool, f"{plan['tag']}-{key}", number) for number in numbers]
        return 200, chat_completion({"role": "assistant", "content": None, "tool_calls": calls})


def _call(tool, tag, number):
    function = {"name": tool, "arguments": json.dumps({"tag": tag, "number": number})}
    return {"id": f"call-{number}", "type": "function", "function": function}
