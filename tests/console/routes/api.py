from tests.console.routes import ADMIN, ANYONE, AUDITS, DECIDES, OPERATES, SEES_ALL, STARTS

ROUTES = [
    ("post", "/api/v1/runs", {"agent": "payer", "input": 1}, STARTS),
    ("post", "/api/v1/signals", {"agent": "payer", "key": "paid"}, "requester approver operator admin"),
    ("post", "/api/v1/chat-tokens", {"agent": "payer"}, STARTS),
    ("post", "/api/v1/agents/payer/ag-ui", {"threadId": "t", "runId": "r", "messages": []}, STARTS),
    ("get", "/api/v1/runs", None, ANYONE),
    *[("get", f"/api/v1/runs/{{run}}{part}", None, SEES_ALL) for part in ("", "/steps", "/events", "/stream")],
    *[("post", f"/api/v1/runs/{{run}}/{action}", None, OPERATES) for action in ("pause", "resume", "cancel")],
    *[("get", f"/api/v1/{of}/files/{{file}}", None, SEES_ALL) for of in ("runs/{run}", "approvals/{approval}")],
    ("get", "/api/v1/runs/{run}/steps/1/state", None, SEES_ALL),
    ("post", "/api/v1/runs/{run}/fork", {"step": 1}, OPERATES),
    ("post", "/api/v1/runs/{run}/undo", {}, OPERATES),
    ("get", "/api/v1/approvals", None, ANYONE),
    ("get", "/api/v1/approvals/{approval}", None, SEES_ALL),
    ("post", "/api/v1/approvals/{approval}/decisions", {"decision": "approve"}, DECIDES),
    ("post", "/api/v1/approvals/{outcome}/decisions", {"decision": "happened"}, OPERATES),
    ("post", "/api/v1/approvals/{approval}/comments", {"text": "Hm."}, "approver operator admin"),
    ("post", "/api/v1/approvals/decisions", {"ids": ["{approval}"], "decision": "reject"}, DECIDES),
    *[("get", f"/api/v1/groups{name}", None, AUDITS) for name in ("", "/finance")],
    ("put", "/api/v1/groups/finance/members", {"members": []}, ADMIN),
    *[(method, "/api/v1/groups/finance/members/abe", None, ADMIN) for method in ("put", "delete")],
]
