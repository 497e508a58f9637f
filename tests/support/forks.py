"""Starts `sayso` as a fork of a process that has imported the libraries, which is most of what a start costs.

It is a process of its own all the same, and loads all of Sayso afresh, under its own variables.
"""

import atexit
import gc
import multiprocessing
import multiprocessing.connection
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress

# None of them may read Django's settings as it is imported.
LIBRARIES = """
    authlib.integrations.requests_client cel_expr_python.cel cel_expr_python.ext.ext_strings celery.app.amqp
    celery.app.base celery.app.control celery.app.log celery.app.trace celery.concurrency.thread celery.fixups.django
    celery.worker.components celery.worker.consumer celery.worker.worker cryptography.hazmat.primitives.ciphers.aead
    cryptography.x509 django.contrib.auth.hashers django.contrib.humanize.templatetags.humanize django.core.asgi
    django.core.mail.backends.smtp django.core.management.commands.migrate django.core.paginator
    django.db.backends.postgresql.base django.db.backends.sqlite3.base django.db.migrations.executor django.shortcuts
    django.template.loader_tags django.test google.protobuf.any_pb2 httpx joserfc.jwt jsonschema_rs
    kombu.transport.redis openai.resources.chat prometheus_client.core psycopg_pool pydantic_ai.direct
    pydantic_ai.models.function pydantic_ai.models.openai pydantic_ai.providers.openai re2 redis regex rich.console
    servestatic.middleware standardwebhooks uvicorn uvicorn.protocols.http.auto yaml
""".split()  # noqa: SIM905
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ", "COVERAGE")
_context = multiprocessing.get_context("forkserver")
_lock = threading.Lock()  # Starting one process polls the others, and only one thread can read an exit code.

enabled = False
"""Tests turn it on. Benchmarks, which measure time and memory, do not."""


def can_serve(env):
    """Not if the interpreter itself would have started differently."""
    names = {name for name in (*env, *os.environ) if name.startswith(_READ_AT_START)} - {"PYTHONDONTWRITEBYTECODE"}
    return enabled and all(env.get(name) == os.environ.get(name) for name in names)


class Fork:
    """As much of `subprocess.Popen` as tests use. The streams are open files."""

    def __init__(self, command, *, cwd, env, stdin, stdout, stderr):
        self.args, self.returncode = [str(word) for word in command], None
        files = [stream.name for stream in (stdin, stdout, stderr)]
        variables = {name: os.fspath(value) for name, value in env.items()}
        self._process = _context.Process(target=_become_sayso, args=[self.args, cwd, variables, files])
        with _lock:
            _context.set_forkserver_preload(LIBRARIES)
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _lock:
            self.returncode = self._process.exitcode
        return self.returncode

    def wait(self, timeout=None):
        if self.poll() is None and not multiprocessing.connection.wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _become_sayso(arguments, cwd, env, files):
    gc.freeze()
    assert "console" not in sys.modules, "One of LIBRARIES has loaded the settings."
    for number, file in enumerate(files):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, sys.stdin, sys.dont_write_bytecode, tempfile.tempdir = arguments, os.fdopen(0), False, None
    from django.contrib.auth.hashers import PBKDF2PasswordHasher

    from console.cli import main

    PBKDF2PasswordHasher.iterations = 1000  # A million take half a second for each user who is added or signs in.
    try:
        main()
    finally:
        atexit._run_exitfuncs()  # noqa: SLF001
