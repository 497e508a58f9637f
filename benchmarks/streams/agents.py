"""An agent that streams from the benchmark's own provider, and a workflow that only waits."""

import os

from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from sayso import Agent, workflow

provider = OpenAIProvider(base_url=f"{os.environ['PROVIDER_URL']}/v1", api_key="unused")
talker = Agent("talker", model=OpenAIChatModel("gpt-4o", provider=provider), stream=True)


@workflow
def sleeper(ctx):
    ctx.sleep(86_400)
