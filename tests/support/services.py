"""Throwaway PostgreSQL, Redis and HTTP servers on loopback. The benchmarks use them too."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psycopg
import redis

longest_pause = 0.02
"""Between two looks of `wait_for`. Tests raise it, since looking costs. Benchmarks, which time the wait, do not."""


def free_port():
    """Below those of outgoing connections, one of which could otherwise take it while its server restarts."""
    while True:
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", 12_000 + secrets.randbelow(20_000)))
            return probe.getsockname()[1]


@contextmanager
def closed_port():
    """A port that refuses every connection, and that no other server can take meanwhile."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def wait_for(condition, what="the condition", timeout=60):
    """Returns the first truthy value of `condition`."""
    began = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - began) > timeout:
            raise TimeoutError(f"Waited {timeout} seconds for {what}.")
        time.sleep(min(0.02 + waited / 5, longest_pause))
    return value


def postgres_folder():
    """Where the server's programs are: by the first `initdb` on PATH, or else the newest of Debian's."""
    installed = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(found).resolve().parent for found in installed if found), None)


class Postgres:
    def __init__(self, *, durable=False, tls=None, under=None, **settings):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="sayso-postgres-", dir=under))
        # PostgreSQL refuses to run as root.
        self._as = {"user": "nobody", "cwd": self.folder} if os.geteuid() == 0 else {}
        if self._as:
            shutil.chown(self.folder, "nobody")
        self._settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        self._settings |= {"max_connections": 200} | ({} if durable else {"fsync": "off", "autovacuum": "off"})
        initdb = [postgres_folder() / "initdb", "-D", self.folder, "-U", "sayso", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run([*initdb, "--locale=C"], check=True, capture_output=True, **self._as)
        if tls:  # It then takes nothing else, but for the database `postgres`.
            for file, name in ((tls.certificate, "server.crt"), (tls.key, "server.key")):
                os.chown(shutil.copy(file, self.folder / name), self.folder.stat().st_uid, -1)
            rules = "host postgres all 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 trust\n"
            (self.folder / "pg_hba.conf").write_text(rules)
            self._settings["ssl"] = "on"
        self._settings |= settings
        self._databases = 0
        # From version 15 the default is to copy through the log, which costs nearly twice as much.
        self._strategy = "STRATEGY FILE_COPY" if int((self.folder / "PG_VERSION").read_text()) >= 15 else ""
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://sayso@127.0.0.1:{self.port}/{database}"

    def create_database(self, template="template1"):
        """Returns its URL."""
        self._databases += 1
        self.execute(f"CREATE DATABASE db{self._databases} TEMPLATE {template} {self._strategy}")
        return self.url(f"db{self._databases}")

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {url.rsplit('/', 1)[1]} WITH (FORCE)")

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def start(self):
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        command = [postgres_folder() / "postgres", "-D", self.folder, *options]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **self._as)
        wait_for(self._answers, "PostgreSQL to start")

    def stop(self):
        """As abruptly as a crash: the next start recovers from the write-ahead log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def _answers(self):
        try:
            self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True


class PgBouncer:
    """PgBouncer in front of a `Postgres`, with few server connections, which it hands out in turn."""

    def __init__(self, postgres, mode="transaction", **settings):
        self.port, self._behind = free_port(), postgres.port
        self.folder = Path(tempfile.mkdtemp(prefix="sayso-pgbouncer-"))
        self.folder.chmod(0o755)
        usual = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": "", "auth_type": "any"}
        usual |= {"pool_mode": mode, "default_pool_size": 3, "server_round_robin": 1}
        lines = ["[databases]", f"* = host=127.0.0.1 port={postgres.port} user=sayso", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in (usual | settings).items()]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines))
        user = {"user": "nobody"} if os.geteuid() == 0 else {}  # It too refuses to run as root.
        self.process = subprocess.Popen([pgbouncer_program(), "--quiet", "pgbouncer.ini"], cwd=self.folder, **user)
        wait_for(self._listens, "PgBouncer to start")

    def before(self, url):
        """The address of that database through the pooler."""
        return url.replace(f":{self._behind}/", f":{self.port}/")

    def close(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)

    def _listens(self):
        assert self.process.poll() is None, "PgBouncer refuses its settings."
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def pgbouncer_program():
    return shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")


class Redis:
    def __init__(self, *, tls=None):
        self.port = free_port()
        self.url, self._listen, trust = f"redis://127.0.0.1:{self.port}/0", ["--port", str(self.port)], {}
        if tls:
            self.url = f"rediss://127.0.0.1:{self.port}/0"
            self._listen = ["--port", "0", "--tls-port", str(self.port), "--tls-auth-clients", "no"]
            self._listen += ["--tls-cert-file", tls.certificate, "--tls-key-file", tls.key]
            trust = {"ssl": True, "ssl_ca_certs": tls.issuer}
        self.client = redis.Redis(port=self.port, host="127.0.0.1", retry=None, **trust)
        self.start()

    def start(self):
        command = ["redis-server", *self._listen, "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for(self._answers, "Redis to start")

    def stop(self):
        self.process.kill()
        self.process.wait()

    close = stop

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False


class JsonServer(ThreadingHTTPServer):
    """Answers each POST with the status and body that `answer(path, body)` returns."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _JsonHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _JsonHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers.get("Content-Length", 1))
        with suppress(ConnectionError):  # Callers get killed, before or after they have said it all.
            if len(sent := self.rfile.read(length)) == length:
                status, answer = self.server.answer(self.path, json.loads(sent))
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *message):
        pass
