"""Approves a waiting DBOS workflow from another process."""

import sys

from dbos import DBOSClient

from benchmarks.peers.programs.orders import obey, time_commit

client = DBOSClient(system_database_url=sys.argv[1])


def approve(name):
    return time_commit(lambda: client.send(name, "approve"))


obey(approve)
