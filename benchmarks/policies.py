"""How long the policies take to decide one call, and to be backtested over a long history.

python benchmarks/policies.py [--calls 100000] [--postgres]
"""

import argparse
import base64
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CALLS_A_RUN = 5
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}, "amount": {"type": "number"}}}


def policy_file():
    """200 rules. Ten are for `refund`, and a small refund fails nine conditions before the last allows it."""
    lines = []
    for n in range(199):
        tool = "refund" if n % 20 == 19 else f"tool_{n}_*"
        when = f"args.amount > {1000 - n} && run.context.customer != 'c{n}'"
        lines.append(f'- {{name: rule-{n}, tools: ["{tool}"], when: "{when}", then: ask}}')
    limit = "{sum: args.amount, max: 100, per: run.context.customer, window: 24h}"
    when = "args.amount > 0 && args.amount <= 20"
    return "\n".join([*lines, f"- {{name: small, tools: [refund], when: {when}, then: allow, limit: {limit}}}"])


def time_matching():
    from approvals.policies.files import parse
    from approvals.policies.matching import match
    from approvals.policies.rules import CallFacts

    args, context = {"order_id": "o-1", "amount": 12.5}, {"customer": "ana"}
    call = CallFacts(agent="support", tool="refund", effect="write", schema=SCHEMA, args=args, context=context)
    for title, rules in (("200 rules, 10 for the tool", parse(policy_file())), ("no rules", ())):
        times = []
        for _ in range(10_000):
            began = time.perf_counter()
            found = match(rules, call)
            times.append((time.perf_counter() - began) * 1e6)
        assert found.rule.name == ("small" if rules else "")
        p50, p99 = (statistics.quantiles(times, n=100)[at] for at in (49, 98))
        print(f"Deciding a call, {title}: p50 {p50:.0f} µs, p99 {p99:.0f} µs")


def write_history(calls):
    """Encrypted journals in which every call is a refund that a person decided, the dearest kind to read back."""
    from django.db import transaction

    from runs.ids import new_id
    from runs.journal import Change, Entry, Journal, Type
    from runs.models import PublishedTool, Run

    PublishedTool.objects.create(name="refund", effect="write", schema_json=json.dumps(SCHEMA))
    chance = random.Random(1)

    def refund(step):
        args = {"order_id": f"o-{chance.randrange(10**6)}", "amount": round(chance.lognormvariate(3, 1), 2)}
        shown = {"kind": "action", "asked": args, "effect": "write", "schema": SCHEMA}
        events = {Type.OPENED: shown | {"preview": {"summary": f"Refund ${args['amount']:.2f}"}}}
        if chance.random() < 0.02:
            events[Type.DECIDED] = {"decision": "reject", "reason": "Not owed"}
            events[Type.CLOSED] = {"state": "rejected"}
            events[Type.REFUSED] = {"reason": "Not owed", "cause": "person"}
        else:
            events[Type.DECIDED] = {"decision": "approve"}
            events[Type.CLOSED] = {"state": "approved", "approvers": ["abe"], "edited": False}
            events[Type.INTENDED] = {"attempt": 1, "timeout": 60, "worker": "benchmark"}
            events[Type.SUCCEEDED] = {"attempt": 1, "result": "x" * 200, "source": "tool"}
        return [Entry(type, data, step, "refund", args_hash="0" * 32) for type, data in events.items()]

    with transaction.atomic():
        for _ in range(calls // CALLS_A_RUN):
            created = {"input": "", "context": {"customer": f"c{chance.randrange(5000)}"}, "labels": {}, "budget": {}}
            steps = [entry for step in range(1, CALLS_A_RUN + 1) for entry in refund(step)]
            entries = (Entry(Type.CREATED, created), *steps, Entry(Type.COMPLETED, {"output": ""}))
            Journal.create(Run(id=new_id(), agent="support")).append(Change(entries))


def time_backtest(calls, folder):
    """The real command, start-up included."""
    (file := folder / "policies.yaml").write_text(policy_file())
    began = time.perf_counter()
    command = [sys.executable, ROOT / "manage.py", "policy", "test", file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    assert f"{calls:,} past calls" in output, output
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"Backtest over {calls:,} calls: {time.perf_counter() - began:.1f} s, peak memory {megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--postgres", action="store_true", help="use a throwaway PostgreSQL server, not SQLite")
    options = parser.parse_args()
    sys.path.insert(0, str(ROOT))
    for name in [name for name in os.environ if name.startswith("SAYSO_")]:
        del os.environ[name]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ |= {"SAYSO_DATA": str(folder), "DJANGO_SETTINGS_MODULE": "console.settings"}
        if options.postgres:
            from tests.support.services import Postgres

            stack.callback((server := Postgres(durable=True)).close)
            key = base64.urlsafe_b64encode(os.urandom(32)).decode()
            os.environ.update(SAYSO_DATABASE_URL=server.url(), SAYSO_SECRET_KEY=key, SAYSO_ENCRYPTION_KEYS=key)

        import django

        django.setup()
        from django.db import connection

        from console.database import open_database

        open_database(migrate=True)
        time_matching()
        calls = options.calls // CALLS_A_RUN * CALLS_A_RUN
        write_history(calls)
        if options.postgres:
            connection.cursor().execute("ANALYZE")
        time_backtest(calls, folder)


if __name__ == "__main__":
    main()
