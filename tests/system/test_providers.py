"""Each provider's real SDK, against a local server that speaks its wire format and counts the requests."""

import json
from importlib.util import find_spec

import pytest

from tests.support.services import JsonServer
from tests.system.conftest import AGENTS
from tests.system.recordings import chat_completion

ARGS = {"city": "Oslo"}


def openai(text):
    call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": json.dumps(ARGS)}}
    return chat_completion({"role": "assistant", "content": text} | ({} if text else {"tool_calls": [call]}))


def without_usage(text):
    return {key: value for key, value in openai(text).items() if key != "usage"}


def anthropic(text):
    part = {"type": "text", "text": text} if text else {"type": "tool_use", "id": "c", "name": "weather", "input": ARGS}
    message = {"id": "1", "type": "message", "role": "assistant", "model": "claude-haiku-4-5", "content": [part]}
    usage = {"input_tokens": 10, "output_tokens": 5}
    return message | {"stop_reason": "end_turn" if text else "tool_use", "usage": usage}


def google(text):
    part = {"text": text} if text else {"functionCall": {"name": "weather", "args": ARGS}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-2.5-flash"}


class Provider(JsonServer):
    def __init__(self, reply):
        self.reply, self.requests = reply, []
        super().__init__()

    def answer(self, path, body):
        self.requests.append(sent := json.dumps(body))
        if "Atlantis" in sent:
            return 503, {"error": {"code": 503, "message": "Overloaded"}}
        return 200, self.reply("Leave the umbrella." if "Sunny in Oslo" in sent else None)


@pytest.mark.parametrize(
    ("model", "sdk", "key", "address", "reply"),
    [
        ("openai-chat:gpt-4o", "openai", "OPENAI_API_KEY", "OPENAI_BASE_URL", openai),
        ("openai-chat:gpt-4o", "openai", "OPENAI_API_KEY", "OPENAI_BASE_URL", without_usage),
        ("anthropic:claude-haiku-4-5", "anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", anthropic),
        ("google:gemini-2.5-flash", "google.genai", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL", google),
    ],
    ids=["openai", "a server that reports no usage", "anthropic", "google"],
)
def test_tool_turn_works_and_only_sayso_retries(embedded, model, sdk, key, address, reply):
    if not is_installed(sdk):
        pytest.skip(f"{sdk} is not installed. Get it with `scripts/uv sync --all-extras`.")
    with Provider(reply) as provider:
        embedded.launch("serve", AGENTS / "models.py", MODEL=model, **{key: "unused", address: provider.url})
        ada = embedded.ada

        assert ada.await_output(ada.start("forecaster", "Rain in Oslo?")) == "Leave the umbrella."
        assert len(provider.requests) == 2

        run = ada.start("forecaster", "Rain in Atlantis?")
        assert ada.get(f"/runs/{run}", wait=30, until="ended")["state"] == "failed"
        assert len(provider.requests) - 2 == ada.event_types(run).count("model.failed") == 2


def is_installed(module):
    return all(find_spec(name) for name in (module.partition(".")[0], module))
