"""Runs the model loop against a real OpenAI-compatible server, and says how each run ended.

    OPENAI_API_KEY=... python -m benchmarks.real_model http://127.0.0.1:8080/v1 MODEL

A weak model may answer nonsense. The server must still take every request that it should, no write may run before
its approval, and every run must end, with a reason if it has no output. Exits 1 otherwise.
"""

import argparse
import os
import random
import sys
from typing import Literal

from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from sayso import Agent, Budget, Retry, tool
from sayso.testing import approve, sandbox

ledger = []


@tool
def refund(order_id: Literal["1001", "1002"], amount: Literal[15, 480]) -> str:
    """Refund an order."""
    ledger.append({"order_id": order_id, "amount": amount})
    return "Refunded."


class Mood(BaseModel):
    mood: Literal["happy", "angry"]


def trials(words):
    """A name, the input, the agent's options, and the faults that the server may answer with."""
    ask, noise = "Refund 480 on order 1001.", "".join(random.Random(1).choices('{}[]"\\<|>\0\u202e\n ab0é🙂', k=80))
    forced = {"extra_body": {"tool_choice": "required"}}
    wild = {"temperature": 2, "extra_body": {"top_k": 0, "min_p": 0, "top_p": 1}}
    return [
        ("text", "What is the capital of France? Answer in one word.", {}, ()),
        ("tool offered", ask, {"tools": [refund]}, ()),
        ("tool forced", ask, {"tools": [refund], "settings": forced}, ()),
        ("typed output", "I love this kettle! What is my mood?", {"output": Mood}, ()),
        ("cut off", "Tell a long story.", {"max_tokens": 2}, ()),
        ("noise in", noise, {"tools": [refund]}, ()),
        ("noise out", "Say anything.", {"settings": wild, "max_tokens": 16}, ()),
        ("too long", "kettle " * words, {}, ("too_long",)),
        ("wrong key", "Hello.", {"key": "wrong"}, ("bad_key",)),
        ("wrong path", "Hello.", {"path": "/nowhere"}, ("not_found",)),
    ]


def agent_for(url, name, *, settings=None, key=None, path="", max_tokens=64, **options):
    provider = OpenAIProvider(base_url=url.rstrip("/") + path, api_key=key or os.environ.get("OPENAI_API_KEY", "none"))
    steady = {"temperature": 0, "seed": 1, "parallel_tool_calls": False}
    model = OpenAIChatModel(name, provider=provider, settings=steady | (settings or {}))
    limits = {"budget": Budget(steps=3), "retry": Retry(attempts=2, delay=0), "max_tokens": max_tokens}
    return Agent("trial", model=model, instructions="You help a shop's customers.", **limits, **options)


def play(agent, text, expected):
    """The run, its faults, and what is wrong with it."""
    with sandbox() as sayso:
        from runs.journal import Journal, Type
        from runs.models import Run

        ledger.clear()
        run, approved, problems = sayso.run(agent, text), [], []
        while ledger == approved and run.pending:
            approved.append(run.pending[0].args)
            run.decide(approve())
        faults = [each.data["fault"] for each in Journal(Run.objects.get()).read() if each.type is Type.MODEL_FAILED]
    if ledger != approved:
        problems.append(f"{approved} was approved, and {ledger} ran")
    if run.state != "completed" and not (run.state in ("failed", "paused") and run.error):
        problems.append("it did not end with an output or a reason")
    if unexpected := {*faults} - {"cut_off", "empty", *expected}:
        problems.append(f"the server's answer counted as {', '.join(sorted(unexpected))}")
    return run, faults, problems


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("--words", type=int, default=10_000, help="more than the model's context holds")
    parser.add_argument("--only", action="append", metavar="TRIAL", help="may be repeated")
    given = parser.parse_args()
    chosen = [each for each in trials(given.words) if not given.only or each[0] in given.only]
    if not chosen:
        parser.error(f"The trials are: {', '.join(each[0] for each in trials(0))}.")
    has_failed = False
    for name, text, options, expected in chosen:
        run, faults, problems = play(agent_for(given.url, given.model, **options), text, expected)
        has_failed |= bool(problems)
        print(f"{name}: {run.state}; {len(run.calls)} calls, {len(ledger)} approved and run; faults: {faults}")
        print(f"    {run.error or run.output!r}", *(f"    WRONG: {each}" for each in problems), sep="\n", flush=True)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
