"""A served agent whose model is given by name, with its key and address in the environment, against each stand-in."""

import pytest

from tests.support.installations import AGENTS
from tests.support.providers.server import Call, Reply, outage

OPENAI = ("OPENAI_API_KEY", "OPENAI_BASE_URL")


@pytest.mark.parametrize(
    ("kind", "prefix", "variables"),
    [
        ("chat", "openai-chat", OPENAI),
        ("responses", "openai-responses", OPENAI),
        ("anthropic", "anthropic", ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")),
        ("gemini", "google", ("GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL")),
    ],
)
def test_tool_turn_works_and_only_sayso_retries(embedded, stand_in, kind, prefix, variables):
    without_usage = Reply("Leave the umbrella.", edit=lambda body: kind == "chat" and body.pop("usage"))
    server = stand_in(kind).script(Call("weather", city="Oslo"), without_usage, *[outage()] * 9)
    environment = dict(zip(variables, ["unused", server.url], strict=True))
    embedded.launch("serve", AGENTS / "models.py", MODEL=f"{prefix}:{server.default_model}", **environment)
    ada = embedded.ada

    assert ada.await_output(ada.start("forecaster", "Rain in Oslo?")) == "Leave the umbrella."
    assert (len(server.requests), server.told) == (2, ["Sunny in Oslo"])

    run = ada.start("forecaster", "Rain in Atlantis?")
    assert ada.get(f"/runs/{run}", wait=30, until="ended")["state"] == "failed"
    assert len(server.requests) - 2 == ada.event_types(run).count("model.failed") == 2
