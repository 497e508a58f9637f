"""`sayso policy`."""

import socket
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandParser

from approvals.policies import catalogue, files, store
from approvals.policies.cautions import all_cautions
from approvals.policies.changes import changes, identify, summary
from approvals.policies.files import MAX_BYTES
from approvals.policies.history.backtest import Backtest, backtest, count_calls, past_calls
from console.files import reading
from console.management import base
from console.management.base import tracked
from people.keys import keyring
from people.roles import COMMAND_LINE
from sayso.exceptions import Conflict
from sayso.text import counted


class Command(base.Command):
    help = "Import, export and test policies."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        replace = actions.add_parser("import", help="replace the whole list with a file's, or change nothing")
        actions.add_parser("export", help="print the policies in force as YAML")
        test = actions.add_parser("test", help="replay past calls against a file, and save nothing")
        for each in (replace, test):
            each.add_argument("file", help="a YAML file, or - for standard input")
        if_stale = replace.add_mutually_exclusive_group()
        if_stale.add_argument("--merge", action="store_true", help="keep what others saved after the file was exported")
        if_stale.add_argument("--replace", action="store_true", help="undo what others saved after it was exported")

    def do_import(self, file: str, merge: bool, replace: bool, **options: Any) -> None:
        read = self._read(file)
        source = _source(file, read)
        planned = store.plan_import(read, source)
        if planned.undoes_others and not replace and (planned.merged.clashes or not merge):
            raise Conflict(_what_it_would_undo(planned))
        rules, before = planned.merged.rules if merge else planned.rules, planned.today
        count = counted(len(rules), "policy", "policies")
        if identify(rules, before.rules) == before.rules:
            self.say(f"Nothing has changed: version {before.version} has the same {count}.")
            return
        note = "Imported" if file == "-" else f"Imported {Path(file).name}"
        source = source if rules == planned.rules else ""  # After a merge, the file still lacks what was kept.
        saved = store.save(COMMAND_LINE, rules, based_on=before.version, note=note, source=source)
        self.say(f"Imported {count} as version {saved.version}. {summary(before.rules, saved.rules)}.")
        for change in changes(before.rules, saved.rules):
            if change.restarts_limit:
                self.note(f"The limit of {change.name} counts something else now, so its totals start from zero.")

    def do_export(self, **options: Any) -> None:
        today = store.current()
        self.stdout.write(files.export(today.rules, today.stamp), ending="")

    def do_test(self, file: str, **options: Any) -> None:
        calls = tracked(past_calls(), "Replaying", count_calls(), "calls")
        result = backtest(self._read(file).rules, store.current().rules, calls)
        if not result.since:
            self.say("The file is valid. There are no past calls to test it against yet.")
            return
        self.say(f"{counted(result.calls, 'past call')} since {result.since:%d %b %Y}.\n\n")
        rows = [(outcome, *(f"{count:,}" for count in counts)) for outcome, *counts in result.rows]
        self.table(("", "AT THE TIME", "TODAY'S POLICIES", "THIS FILE"), rows)
        self.say("")
        self.table(("DECIDED BY", "CALLS"), [(name or "(no policy)", f"{n:,}") for name, n in result.by_rule.items()])
        self.say("\n" + "\n".join([result.headline, *result.remarks]))
        self._list_misses(result)

    def _list_misses(self, result: Backtest) -> None:
        if result.missed > len(result.misses):
            self.say(f"The latest {len(result.misses)}:")
        for miss in result.misses:
            past = miss.past
            self.say(
                f"\n{past.at:%Y-%m-%d %H:%M}  {past.summary}\n"
                f"  {past.verdict}, and now allowed {f'by {miss.rule}' if miss.rule else 'as a read'}: "
                f"{settings.SAYSO_PUBLIC_URL}{past.page}"
            )

    def _read(self, file: str) -> files.PolicyFile:
        with reading(file) as stream:
            data = stream.read(MAX_BYTES + 1)
        read = files.parse_file(data, "Standard input" if file == "-" else file, store.group_names())
        for rule, caution in all_cautions(read.rules, catalogue.load()):
            self.note(f"Warning about {rule.name}: {caution}")
        return read


def _source(file: str, read: files.PolicyFile) -> str:
    """Return a key that tells this copy of an export from anyone else's, so that it can be imported repeatedly."""
    if file == "-" or not read.based_on:
        return ""
    return keyring().keyed_hash("policy file", socket.gethostname(), str(Path(file).resolve()), read.based_on)


def _what_it_would_undo(planned: store.ImportPlan) -> str:
    opened, today, clashes = planned.opened, planned.today, planned.merged.clashes
    ways = "Export again and make your change there" if clashes else "Add --merge to keep both"
    return " ".join(
        [
            f"Nothing was imported, since it conflicts with later changes. It is based on version {opened.version},",
            f"and {store.authors_since(opened, today)} saved version {today.version}.",
            f"{summary(opened.rules, today.rules)}.",
            *(clash.sentence for clash in clashes),
            f"{ways}, or add --replace to undo theirs.",
        ]
    )
