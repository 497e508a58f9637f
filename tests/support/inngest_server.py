"""A stand-in for Inngest's server, which drives an application that is served by Inngest's real SDK.

It follows `docs/SDK_SPEC.md` in the repository inngest/inngest: syncing (4.3), call requests (4.4), and the steps Run
(5.3.1) and Wait for Event (5.3.3). A test moves each run on by hand, so that it can act between any two requests.
"""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

ATTEMPTS = 4


class InngestServer:
    def __init__(self):
        self.functions, self.runs, self.events = [], [], []
        self.http = httpx.Client(headers={"X-Inngest-Server-Kind": "dev"}, timeout=60, trust_env=False)
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if self.path.startswith("/fn/register"):
                    server.functions, answer = body["functions"], {"ok": True}
                else:
                    assert self.path.startswith("/e/"), self.path
                    answer = {"status": 200, "ids": [server.send(event) for event in body]}
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            def log_message(self, *line):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def send(self, event):
        """Start the functions that the event triggers, and wake the runs that wait for it now. It is not kept."""
        self.events.append(event)
        for run in self.runs:
            run.offer(event)
        for function in self.functions:
            if any(trigger.get("event") == event["name"] for trigger in function["triggers"]):
                self.runs.append(FunctionRun(self.http, function["steps"]["step"]["runtime"]["url"], event))
        return uuid.uuid4().hex

    def close(self):
        self.http.close()
        self._server.shutdown()
        self._server.server_close()


class FunctionRun:
    def __init__(self, http, url, event):
        self.http, self.url, self.event, self.id = http, url, event, uuid.uuid4().hex
        self.steps, self.attempt, self.wait = {}, 0, None
        self.state, self.output = "running", None

    def call(self, *, lose_answer=False):
        """Make one call request, and act on its answer."""
        assert self.state == "running", self.state
        stack = {"stack": list(self.steps), "current": len(self.steps)}
        ctx = {"run_id": self.id, "attempt": self.attempt, "disable_immediate_execution": False, "stack": stack}
        # The specification has `use_api` in `ctx`, and the Python SDK requires it beside `ctx`.
        body = {"event": self.event, "events": [self.event], "steps": self.steps, "use_api": False}
        body["ctx"] = ctx | {"use_api": False}
        response = self.http.post(self.url, json=body)
        assert "X-Inngest-Sdk" in response.headers, response.text
        answer = response.json()
        if lose_answer:
            self._retry(None)
        elif response.status_code == 200:
            self.state, self.output = "completed", answer
        elif response.status_code == 206:
            [step] = answer
            self._take(step)
        elif response.headers.get("X-Inngest-No-Retry") == "true":
            self.state, self.output = "failed", answer
        else:
            self._retry(answer)

    def advance(self):
        """Call the function until it waits or ends, and return its state."""
        while self.state == "running":
            self.call()
        return self.state

    def offer(self, event):
        if self.state == "waiting" and self.wait["name"] == event["name"]:
            name, value = re.fullmatch(r"async\.data\.(\w+) == '([^']*)'", self.wait["opts"]["if"]).groups()
            if event["data"].get(name) == value:
                self._remember(self.wait, event)

    def time_out(self):
        """End the current wait with no event, and return how long it was to last."""
        assert self.state == "waiting", self.state
        self._remember(self.wait, None)
        return self.wait["opts"]["timeout"]

    def _take(self, step):
        if step["op"] == "WaitForEvent":
            self.state, self.wait = "waiting", step
        elif step["op"] == "StepError":
            self._retry(step["error"])
        else:
            assert step["op"] == "StepRun", step
            self._remember(step, {"data": step["data"]})

    def _remember(self, step, memo):
        assert step["id"] not in self.steps, "A step that has a result was reported again."
        self.steps[step["id"]], self.attempt, self.state = memo, 0, "running"

    def _retry(self, error):
        self.attempt += 1
        if self.attempt == ATTEMPTS:
            self.state, self.output = "failed", error
