"""A real installation: `sayso` processes in a folder of their own, reached over HTTP on loopback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx

from tests.support.services import free_port, wait_for

SAYSO = Path(sys.executable).with_name("sayso")


class Installation:
    """Embedded, unless it is given the URLs of PostgreSQL and Redis."""

    def __init__(self, folder, *, database_url=None, redis_url=None, command=SAYSO, **variables):
        self.folder, self.command, self.port = Path(folder), command, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.processes = []
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("SAYSO_", "DJANGO_"))}
        self.env |= {"SAYSO_DATA": str(self.folder / "data"), **variables}
        if database_url:
            keys = {name: self.sayso("keys", "generate") for name in ("SAYSO_SECRET_KEY", "SAYSO_ENCRYPTION_KEYS")}
            self.env |= {"SAYSO_DATABASE_URL": database_url, "SAYSO_REDIS_URL": redis_url or "", **keys}

    def attempt(self, *arguments, input="", **variables):
        """Run a command to its end, whatever its exit code."""
        options = {"cwd": self.folder, "env": self.env | variables, "capture_output": True, "text": True}
        return subprocess.run([self.command, *map(str, arguments)], input=input, timeout=120, check=False, **options)

    def sayso(self, *arguments, **options):
        """Run a command that must succeed, and return its output."""
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def launch(self, *arguments, **variables):
        """Start `serve`, `demo`, `web` or `worker`, and return once it says that it is ready."""
        port = [] if arguments[0] == "worker" else ["--port", self.port]
        log = self.folder / f"{arguments[0]}-{len(self.processes)}.log"
        with log.open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
            command = [self.command, *map(str, [*arguments, *port])]
            process = subprocess.Popen(command, cwd=self.folder, env=self.env | variables, **streams)
        process.log = log
        self.processes.append(process)
        wait_for(lambda: process.poll() is not None or "is ready" in log.read_text(), f"{arguments[0]} to start")
        assert "is ready" in log.read_text(), log.read_text()
        return process

    def api_for(self, user, *roles):
        """Add a user, and return an API client with their token."""
        self.sayso("user", "add", user, *(f"--role={role}" for role in roles))
        return self.api(self.sayso("token", "add", user))

    def api(self, token):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=60, trust_env=False)

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                process.send_signal(signal.SIGKILL)
            process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()
