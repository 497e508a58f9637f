"""The slow read, and what the scripted model does with it, in every system alike."""

import time

from benchmarks.peers.programs import work

READS = 8


def look_up(number: int, milliseconds: int) -> str:
    """Look something up, slowly."""
    time.sleep(milliseconds / 1000)
    return f"result {number}"


def next_calls(request, results):
    """The arguments of the calls that the model asks for. There are none once it has the results, in order."""
    work.step(0, marked=True)
    if results:
        assert results == [f"result {number}" for number in range(READS)], results
        return []
    return [{"number": number, "milliseconds": int(request)} for number in range(READS)]


def scripted_model():
    """That model for pydantic-ai, which Sayso's agents use too."""
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    async def reply(messages, info):
        parts = [part for message in messages for part in message.parts]
        [request] = [part.content for part in parts if part.part_kind == "user-prompt"]
        results = [part.content for part in parts if part.part_kind == "tool-return"]
        calls = [ToolCallPart("look_up", args) for args in next_calls(request, results)]
        return ModelResponse(calls or [TextPart("Done.")])

    return FunctionModel(reply, model_name="scripted")
