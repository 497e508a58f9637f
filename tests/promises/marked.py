"""Agents that put their input into every kind of payload."""

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from sayso import Agent, File, Preview, Retry, ToolCall, tool, workflow


@tool(effect="read", untrusted=True, retry=Retry(attempts=2, delay=0))
def fetch(text: str, call: ToolCall) -> dict:
    call.progress(text)
    if call.attempt == 1:
        raise OSError(text)
    return {text: text}


@tool(key=lambda args: args["text"], secret=["pin"])
def post(text: str, pin: str) -> str:
    raise ConnectionError(text, pin)


@post.preview
def _(text: str) -> Preview:
    files = [File(f"{text}.txt", text.encode())]
    links = {text: f"https://example.com/{text}"}
    return Preview(text, changes={text: (text, text)}, basis=text, code=("text", text), links=links, attachments=files)


@workflow
def failing(ctx, input):
    ctx.call(fetch, text=input)
    raise ValueError(ctx.ask(input, choices=[input, "No"]))


@workflow
def listening(ctx, input):
    return ctx.wait_for(input, 600)


def reply(messages, info):
    text = messages[0].parts[-1].content
    calls = [(f"{text}?", {}), ("failing", {"input": text}), ("post", {"text": text, "pin": f"pin {text}"})]
    return ModelResponse([TextPart(text), *(ToolCallPart(*each) for each in calls if len(messages) == 1)])


talker = Agent("talker", model=FunctionModel(reply), tools=[failing, post])
