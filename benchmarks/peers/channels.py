"""The benchmark's two lines to a system: orders to its programs, and the marks that its steps leave."""

import json
import os
import select
import subprocess
import sys
from contextlib import suppress

from benchmarks.peers.environment import ROOT

PATIENCE = 300


class Died(Exception):
    pass


class Program:
    """One of `programs/`, in a process of its own."""

    def __init__(self, python, name, *arguments, env):
        command = [python, "-m", f"benchmarks.peers.programs.{name}", *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": sys.stderr}
        self.name, self.process = name, subprocess.Popen(command, cwd=ROOT, env=env, text=True, **pipes)
        try:
            self._answer()
        except BaseException:
            self.close()
            raise

    def __call__(self, *order):
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return self._answer()

    def _answer(self):
        _await_input(self.process.stdout, f"an answer from {self.name}")
        if not (line := self.process.stdout.readline()):
            raise Died(f"{self.name} ended with {self.process.wait()}.")
        return json.loads(line)

    def close(self):
        self.process.kill()
        with suppress(BrokenPipeError):
            self.process.communicate()


class Marks:
    """A pipe on which steps say when they began, so that nothing polls a system while it is being timed."""

    def __init__(self, path):
        os.mkfifo(path)
        self.path, self._pipe, self._unread = path, os.open(path, os.O_RDWR), b""

    def take(self, count):
        while self._unread.count(b"\n") < count:
            _await_input(self._pipe, "a step to begin")
            self._unread += os.read(self._pipe, 65536)
        *lines, self._unread = self._unread.split(b"\n", count)
        return [float(line) for line in lines]

    def close(self):
        os.close(self._pipe)


def _await_input(source, what):
    if not select.select([source], [], [], PATIENCE)[0]:
        raise TimeoutError(f"Waited {PATIENCE} seconds for {what}.")
