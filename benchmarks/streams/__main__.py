"""The time from a provider's delta to the client, and what a web process holds for its open streams.

python -m benchmarks.streams [--replies 10] [--words 100] [--streams 1000] [--only embedded|production]

The delay is all that lies between the provider's write and `client.stream` yielding the word, the provider's SDK
included. Each word is checked against a redaction pattern. It is measured again while the other streams are open.
"""

import argparse
import resource
import time
from contextlib import ExitStack, closing
from pathlib import Path

from sayso_client import Client

from benchmarks.outside import holdings, status
from benchmarks.stage import percentile, print_table, stage
from tests.support.providers.openai_chat import OpenAIChat
from tests.support.providers.server import Reply
from tests.support.streams import Stream

SECONDS_BETWEEN_WORDS = 0.02
FIRST_WORD_SECONDS = 0.3
PATTERN = r"\b\d{4}(?: \d{4}){3}\b"


def delays_of_a_reply(client, provider, words):
    """Return the milliseconds that each word took."""
    written, read = [], []

    def paced(events):
        time.sleep(FIRST_WORD_SECONDS)
        for event in events:
            if getattr(event, "text", ""):
                time.sleep(SECONDS_BETWEEN_WORDS)
                written.append(time.perf_counter())
            yield event

    provider.script(Reply("word " * words, edit_stream=paced))
    for event in client.stream(client.start("talker", "Talk.").id):
        read += [time.perf_counter()] * event.delta.count(" ")
    assert event.state == "completed", event
    return [(came - left) * 1000 for left, came in zip(written, read, strict=True)]


def delay_row(client, provider, options):
    delays = [each for _ in range(options.replies) for each in delays_of_a_reply(client, provider, options.words)]
    return [len(delays), *(f"{percentile(delays, share):.1f}" for share in (0.5, 0.95, 0.99))]


def at_rest(site, web):
    """Return the web process's holdings once the threads of its last requests have ended."""
    threads = None
    while threads != (threads := status(web, "Threads")):
        time.sleep(1)
    return holdings(site, web)


def measure(way, provider, options):
    variables = {"SAYSO_AGENTS": str(Path(__file__).with_name("agents.py")), "PROVIDER_URL": provider.url}
    with stage("policies: []", production=way == "production", **variables) as site, ExitStack() as stack:
        site.sayso("redact", "add", PATTERN)
        web = site.launch("web" if way == "production" else "serve")
        if way == "production":
            site.launch("worker")
        token = site.sayso("token", "add", "ada")
        client, headers = Client(site.url, token), {"Authorization": f"Bearer {token}"}
        delays_of_a_reply(client, provider, 10)  # To warm up.
        alone = delay_row(client, provider, options)

        runs = [client.start("sleeper").id for _ in range(options.streams)]
        site.ada.await_wait(runs[-1], "timer")
        before = at_rest(site, web)
        for run in runs:
            stream = stack.enter_context(closing(Stream(f"{site.url}/api/v1/runs/{run}/stream", headers)))
            stream.until("waiting")
        during = at_rest(site, web)
        among_others = delay_row(client, provider, options)

        began = time.perf_counter()
        site.ada.post(f"/runs/{runs[-1]}/cancel")
        stream.until("ended")
        ended = f"{(time.perf_counter() - began) * 1000:.0f}"
    held = [way, len(runs), *(f"{was} → {now}" for was, now in zip(before, during, strict=True)), ended]
    return [[way, 0, *alone], [way, len(runs), *among_others]], held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replies", type=int, default=10)
    parser.add_argument("--words", type=int, default=100)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--only", choices=["embedded", "production"])
    options = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))

    provider, delays, held = OpenAIChat(), [], []
    for way in [options.only] if options.only else ["embedded", "production"]:
        delay_rows, held_row = measure(way, provider, options)
        delays, held = delays + delay_rows, [*held, held_row]
    print_table(["", "other streams open", "words", "p50 ms", "p95 ms", "p99 ms"], delays)
    print()
    print_table(["", "streams open", "threads", "connections", "memory MB", "cancel to `ended`, ms"], held)


if __name__ == "__main__":
    main()
