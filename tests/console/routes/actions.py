from approvals.gate import BACKENDS
from runs.actions.requests import propose
from runs.actions.schemas import ActionIn

# An action or a thread is reached only by the agent that made it. tests/runs/actions has those cases.
ROUTES = [
    ("post", "/api/v1/actions", {"agent": "bot", "thread": "t", "key": "k", "tool": "mail", "args": {}}, "requester"),
    ("get", "/api/v1/actions/{action}", None, ""),
    ("post", "/api/v1/actions/{action}/claim", {"claim_key": "c"}, ""),
    ("post", "/api/v1/actions/{action}/result", {"ok": True}, ""),
    ("post", "/api/v1/actions/{action}/withdraw", None, ""),
    ("post", "/api/v1/runs/{thread}/finish", None, ""),
]


def ids(engine, cast, run):
    standing = propose(cast.rae, ActionIn(agent="bot", thread=run, key="k", tool="mail", args={}), BACKENDS)
    return {"action": standing.id, "thread": standing.run.id}
