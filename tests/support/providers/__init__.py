"""Strict stand-ins for the model providers: local servers that the real SDKs talk to.

Each speaks one provider's wire format, gives scripted replies, keeps a ledger of requests, and refuses what the real
service refuses. Every rule names its source: the provider's own SDK, or a public report of the service's error.
Each streams when it is asked to, a word at a time. `server.py` has what they share, such as the `Hold` that stops a
stream in mid-sentence. To add a rule, add a function to the provider's `rules` and a case to
`tests/runs/llm/test_stand_ins.py`, which shows that it can refuse.
"""

import pytest

from tests.support.providers.anthropic import Anthropic
from tests.support.providers.gemini import Gemini
from tests.support.providers.openai_chat import OpenAIChat
from tests.support.providers.openai_responses import OpenAIResponses

KINDS = {"chat": OpenAIChat, "responses": OpenAIResponses, "anthropic": Anthropic, "gemini": Gemini}


@pytest.fixture(scope="session")
def _stand_ins():
    """Kept for the session, since an SDK's client is slow to make."""
    started = {}
    yield started
    for server in started.values():
        server.shutdown()
        server.server_close()


@pytest.fixture
def stand_in(_stand_ins):
    """`stand_in("gemini")` gives that server with an empty ledger. A second one of a kind needs another `number`."""
    used = []

    def get(kind, number=1):
        if (kind, number) not in _stand_ins:
            _stand_ins[kind, number] = KINDS[kind]()
        used.append(server := _stand_ins[kind, number])
        server.reset()
        return server

    yield get
    assert [refusal for server in used for refusal in server.refusals] == [], "A provider refused a request."


@pytest.fixture(params=KINDS)
def provider(request, stand_in):
    """Each of the four in turn."""
    return stand_in(request.param)
