"""`sayso policy`."""

from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandParser

from approvals.policies import catalogue, files, store
from approvals.policies.cautions import all_cautions
from approvals.policies.changes import summary
from approvals.policies.documents import MAX_BYTES
from approvals.policies.history.backtest import Backtest, backtest
from approvals.policies.history.calls import count_calls, past_calls
from approvals.policies.rules import Rule
from console import command
from console.files import reading
from console.progress import tracked
from people.roles import COMMAND_LINE
from sayso.words import counted


class Command(command.Command):
    help = "Import, export and test policies."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        replace = actions.add_parser("import", help="replace the whole list with a file's, or change nothing")
        actions.add_parser("export", help="print the policies in force as YAML")
        test = actions.add_parser("test", help="replay past calls against a file, and save nothing")
        for each in (replace, test):
            each.add_argument("file", help="a YAML file, or - for standard input")

    def do_import(self, file: str, **options: Any) -> None:
        rules, before = self._read(file), store.current()
        count = counted(len(rules), "policy", "policies")
        if rules == before.rules:
            self.say(f"Nothing has changed: version {before.version} has the same {count}.")
            return
        note = "Imported" if file == "-" else f"Imported {Path(file).name}"
        saved = store.save(COMMAND_LINE, rules, note=note)
        self.say(f"Imported {count} as version {saved.version}. {summary(before.rules, saved.rules)}.")

    def do_export(self, **options: Any) -> None:
        self.stdout.write(files.dump(store.current().rules), ending="")

    def do_test(self, file: str, **options: Any) -> None:
        calls = tracked(past_calls(), "Replaying", count_calls(), "calls")
        result = backtest(self._read(file), store.current().rules, calls)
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
                f"{settings.SAYSO_PUBLIC_URL}/approvals/{past.approval}/"
            )

    def _read(self, file: str) -> tuple[Rule, ...]:
        with reading(file) as stream:
            data = stream.read(MAX_BYTES + 1)
        rules = files.parse(data, "Standard input" if file == "-" else file, store.group_names())
        for rule, caution in all_cautions(rules, catalogue.load()):
            self.note(f"Warning about {rule.name}: {caution}")
        return rules
