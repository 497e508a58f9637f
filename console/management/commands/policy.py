"""`sayso policy`."""

import socket
import sys
from collections.abc import Collection, Sequence
from difflib import ndiff
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandParser

from approvals.audit.search import TimeRange
from approvals.policies import catalogue, files, store
from approvals.policies.cautions import all_cautions
from approvals.policies.changes import changes, identify, summary
from approvals.policies.files import MAX_BYTES
from approvals.policies.history.backtest import Backtest, backtest, count_calls, count_erased, past_calls
from approvals.policies.options import MAX_MISTAKES
from approvals.policies.rules import Rule
from console import database
from console.files import reading
from console.management import base
from console.management.base import tracked
from people.keys import keyring
from people.roles import COMMAND_LINE
from sayso.exceptions import Conflict, Invalid
from sayso.text import counted

_FILE = "a YAML file, or - for standard input"
NOTHING_TO_JUDGE = 2
"""The exit code of a test that was to guard against loosening, and had no past calls to do it with."""


class Command(base.Command):
    help = "Check, test, import and export policies."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        check = actions.add_parser("check", help="name each mistake in files, with no database; exits 1 if any")
        check.add_argument("files", nargs="+", metavar="file", help=_FILE)
        check.add_argument("--strict", action="store_true", help="exit 1 for a warning too")
        replace = actions.add_parser("import", help="replace the whole list with a file's, or change nothing")
        actions.add_parser("export", help="print the policies in force as YAML")
        test = actions.add_parser("test", help="replay past calls against a file, and save nothing")
        for each in (replace, test):
            each.add_argument("file", help=_FILE)
        replace.add_argument("--dry-run", action="store_true", help="print the changes, and save nothing")
        if_stale = replace.add_mutually_exclusive_group()
        if_stale.add_argument("--merge", action="store_true", help="keep what others saved after the file was exported")
        if_stale.add_argument("--replace", action="store_true", help="undo what others saved after it was exported")
        test.add_argument(
            "--fail-on-loosened",
            action="store_true",
            help="exit 1 if a call that was rejected or denied would now pass, and 2 if there are no past calls",
        )
        test.add_argument("--since", default="", help="judge only later calls: a date, a time, or a length like 90d")

    def handle(self, *args: Any, **options: Any) -> None:
        only_looks = options["action"] == "test" or options.get("dry_run")
        if options["action"] == "check":
            self.act(**options)
        elif only_looks and database.is_absent():
            self._without_installation(**options)
        else:
            super().handle(*args, **options)

    def do_check(self, files: list[str], strict: bool, **options: Any) -> None:
        if not all([self._check(file, strict=strict) for file in dict.fromkeys(files)]):  # noqa: C419
            sys.exit(1)

    def _check(self, file: str, *, strict: bool) -> bool:
        """Print all that is wrong with one file, and return whether it passes."""
        try:
            read = _parse(file, groups=None)
        except Invalid as error:
            mistakes = error.mistakes if isinstance(error, files.InvalidPolicyFile) else [str(error)]
            self.note("\n".join(mistakes))
            if len(mistakes) == MAX_MISTAKES:
                self.note(f"{_name(file)}: These are the first {MAX_MISTAKES} mistakes, and there may be more.")
            return False
        lines, warnings = dict(zip(read.rules, read.lines, strict=True)), all_cautions(read.rules, None)
        for rule, caution in warnings:
            self.note(f"{files.place(_name(file), lines[rule])}: Warning about {rule.name}: {caution}")
        warned = f", with {counted(len(warnings), 'warning')}" if warnings else ""
        self.say(f"{_name(file)} is valid: {_count(read.rules)}{warned}.")
        return not (strict and warnings)

    def do_import(self, file: str, merge: bool, replace: bool, dry_run: bool, **options: Any) -> None:
        read = self._read(file)
        source = _source(file, read)
        planned = store.plan_import(read, source)
        if planned.undoes_others and not replace and (planned.merged.clashes or not merge):
            raise Conflict(_what_it_would_undo(planned))
        rules, before = planned.merged.rules if merge else planned.rules, planned.today
        if identify(rules, before.rules) == before.rules:
            tense = "would change" if dry_run else "has changed"
            self.say(f"Nothing {tense}: version {before.version} has the same {_count(rules)}.")
            return
        if dry_run:
            self._show_changes(before, rules)
        else:
            note = "Imported" if file == "-" else f"Imported {Path(file).name}"
            source = source if rules == planned.rules else ""  # After a merge, the file still lacks what was kept.
            saved = store.save(COMMAND_LINE, rules, based_on=before.version, note=note, source=source)
            self.say(f"Imported {_count(rules)} as version {saved.version}. {summary(before.rules, saved.rules)}.")
        for change in changes(before.rules, rules):
            if change.restarts_limit:
                self.note(f"The limit of {change.name} counts something else now, so its totals start from zero.")

    def _show_changes(self, before: store.PolicySet, rules: Sequence[Rule]) -> None:
        for change in changes(before.rules, rules):
            moved = " (from place {} to {})".format(*change.moved) if change.moved else ""
            self.say(f"{change.verb} {change.subject}{moved}")
            was, now = change.as_yaml
            lines = () if change.verb == "Moved" else ndiff(was.splitlines(), now.splitlines())
            self.say("".join(f"  {line}\n" for line in lines if not line.startswith("?")) + "\n")
        self.say(f"Nothing was saved. This would import {_count(rules)} as version {before.version + 1}.")

    def do_export(self, **options: Any) -> None:
        today = store.current()
        self.stdout.write(files.export(today.rules, today.stamp), ending="")

    def do_test(self, file: str, fail_on_loosened: bool, since: str, **options: Any) -> None:
        start, rules = TimeRange.read(since, "").since, self._read(file).rules
        calls = tracked(past_calls(), "Replaying", count_calls(), "calls")
        result = backtest(rules, store.current().rules, calls, start)
        if result.since:
            self.say(f"{counted(result.calls, 'past call')} since {result.since:%d %b %Y}.\n\n")
            rows = [(outcome, *(f"{count:,}" for count in counts)) for outcome, *counts in result.rows]
            self.table(("", "AT THE TIME", "TODAY'S POLICIES", "THIS FILE"), rows)
            self.say("")
            by_rule = [(name or "(no policy)", f"{count:,}") for name, count in result.by_rule.items()]
            self.table(("DECIDED BY", "CALLS"), by_rule)
            self.say("\n" + "\n".join([_verdict(result) if fail_on_loosened else result.headline, *result.remarks]))
            self._list_calls(result, loosened=fail_on_loosened)
        if gaps := _not_judged(result, count_erased(start)):
            self.say("\nNot judged:\n" + "".join(f"  {gap}\n" for gap in gaps))
        if not result.since:
            self._no_past_calls(must_judge=fail_on_loosened)
        elif fail_on_loosened and result.loosened:
            sys.exit(1)

    def _list_calls(self, result: Backtest, *, loosened: bool) -> None:
        count, latest = (result.loosened, result.loosenings) if loosened else (result.missed, result.misses)
        if count > len(latest):
            self.say(f"The latest {len(latest)}:")
        for miss in latest:
            past = miss.past
            was = "stopped" if past.stopped_in else past.verdict if past.objected else "denied"
            self.say(
                f"\n{past.at:%Y-%m-%d %H:%M}  {past.summary}\n"
                f"  {was}, and now allowed {f'by {miss.rule}' if miss.rule else 'as a read'}: "
                f"{settings.SAYSO_PUBLIC_URL}{past.page}"
            )

    def _no_past_calls(self, *, must_judge: bool) -> None:
        self.say("The file is valid. There are no past calls to test it against yet.")
        if must_judge:
            self.note("sayso: Nothing was checked for loosening. Run this against the installation that has the calls.")
            sys.exit(NOTHING_TO_JUDGE)

    def _without_installation(self, action: str, file: str, **options: Any) -> None:
        """Answer as an empty installation would, without making one."""
        self.note(f"There is no installation in {settings.SAYSO_DATA}. Set SAYSO_DATA or SAYSO_DATABASE_URL.")
        rules = _parse(file, groups=() if action == "import" else None).rules
        if action == "import":
            self._show_changes(store.NO_POLICIES, rules)
        else:
            self._no_past_calls(must_judge=options["fail_on_loosened"])

    def _read(self, file: str) -> files.PolicyFile:
        read = _parse(file, store.group_names())
        for rule, caution in all_cautions(read.rules, catalogue.load()):
            self.note(f"Warning about {rule.name}: {caution}")
        return read


def _parse(file: str, groups: Collection[str] | None) -> files.PolicyFile:
    with reading(file) as stream:
        return files.parse_file(stream.read(MAX_BYTES + 1), _name(file), groups)


def _name(file: str) -> str:
    return "Standard input" if file == "-" else file


def _count(rules: Sequence[Rule]) -> str:
    return counted(len(rules), "policy", "policies")


def _verdict(result: Backtest) -> str:
    refused = "rejected, sent back, stopped, edited or denied"
    if not result.refused:
        return f"None of these calls was {refused}, so none can show that the file is looser."
    verdict = f"Of {counted(result.refused, 'call')} {refused}, {result.loosened or 'none'} would now pass."
    if result.loosened_already:
        verdict += (
            f" Today's policies let {result.loosened_already:,} of those pass too: --since leaves out older calls."
        )
    return verdict


def _not_judged(result: Backtest, erased: int) -> list[str]:
    gaps = [f"The calls of {counted(erased, 'erased run')}."] if erased else []
    gaps += [f"{counted(result.earlier, 'call')} from before --since."] if result.earlier else []
    return gaps + [
        f"“{name}” for {counted(count, 'call')}: it could not be evaluated, and so allowed none of them."
        for name, count in result.unevaluated.items()
    ]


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
