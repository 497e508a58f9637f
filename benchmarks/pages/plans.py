"""What each address costs in this process, and what its queries read, from the plans that PostgreSQL really ran."""

import json
import re
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from django.db import connection
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve
from django.urls.exceptions import Resolver404

from benchmarks.pages.addresses import UNTIMED

LARGE = 5000
"""So many rows of one table, read for one request, count as a scan."""
_EXPLAINING = {"log_analyze": "on", "log_timing": "off", "log_format": "json", "log_level": "notice"}


def explain(requests):
    """For each address with its headers: processor time in Python and in PostgreSQL, queries, and tables scanned."""
    client, found = Client(SERVER_NAME="127.0.0.1"), []
    for address, headers in requests:
        client.cookies.clear()
        visit = partial(client.get, address, headers=headers)
        python, database = map(min, zip(*(processor_ms(visit) for _ in range(3)), strict=True))
        with _plans() as plans:
            visit()
        read = sum((_rows_read(json.loads(plan[plan.index("{") :])["Plan"]) for plan in plans), Counter())
        scans = [f"{table} {rows:,.0f}" for table, rows in read.most_common() if rows >= LARGE]
        found.append([round(python), round(database), len(plans), ", ".join(scans)])
    return found


def processor_ms(visit):
    """The processor time that a call takes in this process, and in the PostgreSQL process that serves it."""
    connection.ensure_connection()
    server = Path(f"/proc/{connection.connection.info.backend_pid}/schedstat")
    before = time.process_time_ns(), int(server.read_text().split()[0])
    visit()
    return (time.process_time_ns() - before[0]) / 1e6, (int(server.read_text().split()[0]) - before[1]) / 1e6


def uncovered(addresses, headers):
    """The routes that answer GET, and that none of the addresses leads to."""
    client, covered = Client(SERVER_NAME="127.0.0.1"), set(map(_route_of, addresses))
    untimed = " ".join(UNTIMED.values()).split()
    others = [route for route, name in _routes(get_resolver()) if route not in covered and name not in untimed]
    return [each for each in others if client.get("/" + re.sub("<.*?>", "1", each), headers=headers).status_code != 405]


def _routes(resolver, prefix=""):
    for each in resolver.url_patterns:
        route = prefix + str(each.pattern)
        yield from _routes(each, route) if isinstance(each, URLResolver) else [(route, each.name)]


def _route_of(address):
    try:
        return resolve(address.partition("?")[0]).route
    except Resolver404:  # The probes and the metrics are answered by middleware.
        return None


@contextmanager
def _plans():
    plans, cursor = [], connection.cursor()
    cursor.execute("LOAD 'auto_explain'")
    for name, value in (_EXPLAINING | {"log_min_duration": 0}).items():
        cursor.execute(f"SET auto_explain.{name} = {value!r}")
    connection.connection.add_notice_handler(note := lambda notice: plans.append(notice.message_primary))
    yield plans
    connection.connection.remove_notice_handler(note)
    cursor.execute("SET auto_explain.log_min_duration = -1")


def _rows_read(node):
    read = sum(map(_rows_read, node.get("Plans", [])), Counter())
    if "Relation Name" in node:
        how = "whole" if node["Node Type"] == "Seq Scan" else "by index"
        rows = node["Actual Rows"] + node.get("Rows Removed by Filter", 0)
        read[f"{node['Relation Name']} ({how})"] += rows * node["Actual Loops"]
    return read
