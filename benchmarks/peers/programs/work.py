"""What a step does, in every system alike."""

import base64
import json
import os
import random
import signal
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

TEXT_BYTES = 1024


def step(number, marked):
    """Returns random text. A marked step first tells the benchmark when it began."""
    if marked:
        began, marks = time.monotonic(), os.open(os.environ["BENCHMARK_MARKS"], os.O_WRONLY)
        os.write(marks, f"{began}\n".encode())
        os.close(marks)
    return base64.b64encode(random.Random(number).randbytes(TEXT_BYTES * 3 // 4)).decode()


def is_marked(number, steps):
    return number in (0, steps - 1)


def die_once(flag):
    """Marks when it began, and is killed there the first time."""
    is_first = not Path(flag).exists()
    Path(flag).touch()
    step(0, True)
    if is_first:
        os.kill(os.getpid(), signal.SIGKILL)


def pay(ledger, order):
    """Has its effect, and the first time for each order is then killed before it can return."""
    if _ask(ledger, "pay", order) == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return "paid"


def was_paid(ledger, order):
    return _ask(ledger, "count", order) > 0


def _ask(ledger, operation, order):
    with build_opener(ProxyHandler({})).open(f"{ledger}/{operation}", json.dumps(order).encode()) as answer:
        return json.load(answer)
