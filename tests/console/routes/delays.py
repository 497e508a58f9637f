from tests.console.routes import ANYONE

# The run's first step waits for a decision, so whoever may stop it is told that it is in no delay.
STOPS = "approver operator admin"
ROUTES = [
    ("get", "/approvals/delayed-calls/", None, ANYONE),
    ("post", "/approvals/delayed-calls/", {"run": "{run}", "step": "1"}, STOPS),
    ("post", "/approvals/{approval}/", {"stop": "1"}, STOPS),
    ("get", "/api/v1/delayed-calls", None, ANYONE),
    ("post", "/api/v1/runs/{run}/steps/1/stop", {}, STOPS),
]
