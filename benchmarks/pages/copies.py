"""Stores copies of patterns in bulk. Each has its own ids, requester, labels, key and chain, and passes an audit."""

import copy
import os
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from functools import cache
from types import SimpleNamespace

from django.db import connection, transaction

from approvals.models import Approval
from people.keys import wrap
from runs import ids
from runs.journal.events import FORMAT
from runs.journal.journal import Journal, _clear_columns, _hash, _mac
from runs.journal.swap import EVENT_COLUMNS
from runs.models import Event, Run, SearchTerm
from runs.redaction.masking import Mask
from runs.search import contents, indexing, words
from runs.stats.counting import _add, _sums_by_key
from sayso import codec

CUSTOMERS = 5000


def store(wanted, chance, teams=0):
    """`wanted` holds a pattern, a shift in time and a requester for each. Each team has its own copy of every agent."""
    tables, events, terms, counts = defaultdict(list), [], [], []
    for pattern, shift, requester in wanted:
        names = _names(pattern, shift, chance) | {"ada": requester.username}
        run = _run(pattern, names, shift, requester)
        run.agent += f"-{chance.randrange(teams)}" if teams else ""
        events += _events(pattern, run, names, shift)
        terms += _terms(pattern, run, names, shift)
        run.head_mac = _mac(run)
        tables[Run].append([_prepared(run, field) for field in _fields(Run)])
        for row in pattern.rows:
            own = names | {row.agent: run.agent} if type(row) is Approval else names
            tables[type(row)].append([_own(value, own, shift) for value in _values(row)])
        counts.append(_count(pattern.count, run, shift))
    with transaction.atomic():
        connection.cursor().execute("SET LOCAL session_replication_role = replica")  # No check of foreign keys.
        for model, rows in tables.items():
            insert(model, [field.column for field in _fields(model)], rows)
        insert(Event, ["run_id", *EVENT_COLUMNS], events)
        insert(SearchTerm, ["digest", "approval", "run_id", "seq"], sorted(terms))
    places = _sums_by_key(counts)
    with transaction.atomic():
        _add(places)


def insert(model, columns, rows):
    target = f"{model._meta.db_table} ({', '.join(map(connection.ops.quote_name, columns))})"
    with connection.cursor() as cursor:
        if connection.vendor != "postgresql":
            return cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(columns))})", list(rows))
        with cursor.cursor.copy(f"COPY {target} FROM STDIN") as stream:
            for row in rows:
                stream.write_row(row)
    return None


def _names(pattern, shift, chance):
    """What the copy has in place of each id, hash and label of its pattern."""
    customer = chance.randrange(CUSTOMERS)
    names = {"c-any": f"c-{customer}", "t-any": chance.choice("abcd"), "e-any": f"customer{customer}@example.com"}
    names["o-any"] = f"ORD-{chance.randrange(10**5, 10**6)}"
    for row in (pattern.run, *pattern.approvals):
        names[row.id] = ids.id_at(round((row.created_at + shift).timestamp() * 1e6), chance.getrandbits(45))
    return names | {record.args_hash: chance.randbytes(16).hex() for record in pattern.records if record.args_hash}


def _run(pattern, names, shift, requester):
    run = copy.copy(pattern.run)
    run.id = run.conversation = names[run.id]
    run.requester, run.labels = requester, {"customer": names["c-any"], "team": names["t-any"]}
    run.wrapped_key, run.head_seq, run.head_hash = wrap(os.urandom(32), f"run {run.id}"), 0, b""
    for name in ("created_at", "updated_at", "ended_at", "due_at"):
        setattr(run, name, _own(getattr(run, name), names, shift))
    return run


def _events(pattern, run, names, shift):
    journal, rows = Journal(run), []
    for record, stored in zip(pattern.records, pattern.stored, strict=True):
        clear = [names.get(value, value) for value in _clear_columns(record)]
        columns = (record.seq, FORMAT, record.at + shift, record.type.value, *clear)
        stored = stored or codec.encode(_own(record.data, names, shift))
        payload = journal.cipher.seal(stored, journal._place(record.seq))
        run.head_seq, run.head_hash = record.seq, _hash(run.id, run.head_hash, columns, payload)
        rows.append((run.id, *columns, payload, run.head_hash))
    return rows


def _terms(pattern, run, names, shift):
    created = replace(pattern.records[0], data=_own(pattern.records[0].data, names, shift))
    rows = {(digest, names.get(approval, "")): seq for approval, digest, seq in pattern.terms}
    for content in contents.of_run(run, created):
        rows |= {(digest, ""): 1 for digest in _digests(content.text(Mask()))}
    return [(*key, run.id, seq) for key, seq in rows.items()]


@cache
def _digests(text):
    return [indexing.digest_of(term, 0) for term in words.terms(text)]


def _count(count, run, shift):
    events = {(hour + shift, tool): sums for (hour, tool), sums in count.events.items()}
    endings = {hour + shift: sums for hour, sums in count.endings.items()}
    return SimpleNamespace(run=run, events=events, endings=endings, ended=count.ended)


def _own(value, names, shift):
    kind = type(value)
    if kind is str:
        return names.get(value, value)
    if kind is dict:
        return {key: _own(item, names, shift) for key, item in value.items()}
    if kind is list:
        return [_own(item, names, shift) for item in value]
    return value + shift if kind is datetime else value


@cache
def _fields(model):
    return [field for field in model._meta.concrete_fields if field is not model._meta.auto_field]


def _values(row):
    if "values" not in vars(row):
        row.values = [_prepared(row, field) for field in _fields(type(row))]
    return row.values


def _prepared(row, field):
    value = getattr(row, field.attname)
    return field.get_db_prep_save(value, connection) if type(value) in (dict, list) else value
