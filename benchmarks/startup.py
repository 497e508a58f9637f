"""How long `sayso demo` takes from the command to its first page, once it is installed.

python -m benchmarks.startup
"""

import tempfile
import time
from statistics import median

import httpx

from benchmarks.stage import print_table
from tests.support.processes import Installation

ROUNDS = 5


def seconds_to_start(site, browser):
    began = time.monotonic()
    demo = site.launch("demo")
    browser.get(f"{site.url}/accounts/login/").raise_for_status()
    seconds = time.monotonic() - began
    demo.terminate()
    demo.wait()
    return seconds


if __name__ == "__main__":
    times = {"a new data folder": [], "the same folder again": []}
    for _ in range(ROUNDS):
        with (
            tempfile.TemporaryDirectory() as folder,
            Installation(folder) as site,
            httpx.Client(trust_env=False) as web,
        ):
            for each in times.values():
                each.append(seconds_to_start(site, web))
    rows = [[name, f"{median(each):.1f} s", f"{max(each):.1f} s"] for name, each in times.items()]
    print_table(["`sayso demo` on", "median", f"slowest of {ROUNDS}"], rows)
