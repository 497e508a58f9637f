"""The API of a real installation, as the tests and the benchmarks use it."""

import httpx

from tests.support.services import wait_for


class Caller:
    def __init__(self, client):
        self.client = client

    def get(self, path, **query):
        return _json(self.client.get(path, params=query))

    def post(self, path, **body):
        return _json(self.client.post(path, json=body))

    def every(self, path, **query):
        page = self.get(path, limit=200, **query)
        return page["items"] + (self.every(path, **query | {"cursor": page["next"]}) if page["next"] else [])

    def start(self, agent, input, **more):
        return self.post("/runs", agent=agent, input=input, **more)["id"]

    def decide(self, approval, decision="approve", **more):
        return self.post(f"/approvals/{approval['id']}/decisions", decision=decision, **more)

    def await_approval(self, run, kind="action"):
        found = wait_for(lambda: self.every("/approvals", run=run, state="pending", kind=kind), f"an {kind} approval")
        return found[0]

    def await_wait(self, run, kind):
        wait_for(lambda: (self.get(f"/runs/{run}")["waiting_on"] or {}).get("kind") == kind, f"a wait for a {kind}")

    def await_output(self, run):
        ended = self.get(f"/runs/{run}", wait=30, until="ended")
        if ended["state"] != "completed":
            ended = self.get(f"/runs/{run}", wait=30, until="ended")
        assert ended["state"] == "completed", (ended, self.event_types(run))
        return ended["output"]

    def event_types(self, run):
        return [event["type"] for event in self.every(f"/runs/{run}/events")]

    def probe(self, path):
        return httpx.get(self.client.base_url.join(path), trust_env=False, timeout=60)


def _json(response):
    assert response.is_success, response.text
    return response.json()
