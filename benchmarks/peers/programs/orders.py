"""How a program takes orders from the benchmark: a line of JSON in, and a line out."""

import json
import sys
import time
from unittest.mock import patch

import psycopg


def obey(*functions):
    named, answers, sys.stdout = {each.__name__: each for each in functions}, sys.stdout, sys.stderr
    print(json.dumps("ready"), file=answers, flush=True)
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(named[name](*arguments)), file=answers, flush=True)


def time_commit(decide):
    """When `decide` was called, and when its commit returned. Both systems commit through psycopg."""
    commits, commit = [], psycopg.Connection.commit

    def timed(connection):
        commit(connection)
        commits.append(time.monotonic())

    with patch.object(psycopg.Connection, "commit", timed):
        called = time.monotonic()
        decide()
    assert len(commits) == 1, f"A decision made {len(commits)} commits, so there is no one instant to time from."
    return called, commits[0]
