"""A real installation: `sayso` processes in a folder of their own, reached over HTTP on loopback."""

import base64
import itertools
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from tests.support import forks
from tests.support.services import free_port, wait_for

SAYSO = Path(sys.executable).with_name("sayso")
KEYS = {
    name: base64.urlsafe_b64encode(os.urandom(32)).decode() for name in ("SAYSO_SECRET_KEY", "SAYSO_ENCRYPTION_KEYS")
}


def await_ready(process):
    wait_for(lambda: process.poll() is not None or "is ready" in process.log.read_text(), f"{process.log} to be ready")
    assert "is ready" in process.log.read_text(), process.log.read_text()
    return process


def refusal(installation, *arguments, **options):
    """Run a command that must fail with one line and no other output, and return that line."""
    done = installation.attempt(*arguments, **options)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1), done.stdout + done.stderr
    assert done.stderr.startswith("sayso: "), done.stderr
    return done.stderr


class Installation:
    """Embedded, unless it is given the URLs of PostgreSQL and Redis."""

    def __init__(self, folder, *, database_url=None, redis_url=None, command=SAYSO, **variables):
        self.folder, self.command, self.port = Path(folder), command, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.processes, self._numbers = [], itertools.count()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("SAYSO_", "DJANGO_"))}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every process would compile Sayso afresh.
        self.env |= {"SAYSO_DATA": str(self.folder / "data"), **variables}
        if database_url:
            self.env |= {"SAYSO_DATABASE_URL": database_url, "SAYSO_REDIS_URL": redis_url or ""} | KEYS

    def attempt(self, *arguments, input="", **variables):
        """Run a command to its end, whatever its exit code."""
        with tempfile.TemporaryDirectory() as folder:
            given, out, errors = (Path(folder, name) for name in ("in", "out", "errors"))
            given.write_bytes(input if isinstance(input, bytes) else input.encode())
            with given.open() as stdin, out.open("a") as stdout, errors.open("a") as stderr:
                process = self._start(arguments, variables, stdin=stdin, stdout=stdout, stderr=stderr)
            try:
                return subprocess.CompletedProcess(process.args, process.wait(120), out.read_text(), errors.read_text())
            finally:
                process.kill()

    def sayso(self, *arguments, **options):
        """Run a command that must succeed, and return its output."""
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def spawn(self, *arguments, **variables):
        """Start a command in the background. Its output goes to the file `log`."""
        port = ["--port", self.port] if arguments[0] in ("serve", "demo", "web") else []
        log = self.folder / f"{Path(arguments[0]).stem}-{next(self._numbers)}.log"
        with Path(os.devnull).open() as nothing, log.open("w") as output:
            process = self._start([*arguments, *port], variables, stdin=nothing, stdout=output, stderr=output)
        process.log = log
        self.processes.append(process)
        return process

    def _start(self, arguments, variables, **streams):
        env = self.env | variables
        start = forks.Fork if self.command == SAYSO and forks.can_serve(env) else subprocess.Popen
        return start([self.command, *map(str, arguments)], cwd=self.folder, env=env, **streams)

    def launch(self, *arguments, **variables):
        """Start `serve`, `demo`, `web` or `worker`, and return once it says that it is ready."""
        return await_ready(self.spawn(*arguments, **variables))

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
