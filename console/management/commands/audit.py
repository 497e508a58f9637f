"""`sayso audit`."""

import sys
from typing import Any

from django.core.management import CommandParser

from approvals.audit import seals
from approvals.audit.export import ALTERED, FORMATS, Export, check, runs_in, signed
from approvals.audit.search import TimeRange
from approvals.audit.signatures import SignatureCheck
from approvals.audit.verify import Verification, count_events
from console import database
from console.files import creating, reading
from console.management import base
from console.management.base import ProgressLine
from people.roles import COMMAND_LINE
from runs.models import Run
from sayso.text import counted

_TIME = "a date, a time, or a length of time back from now like 7d; UTC unless it says otherwise"


class Command(base.Command):
    help = "Check that no record was altered, and give evidence of it."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        verify = actions.add_parser("verify", help="check every hash chain; exits 1 and names what was altered")
        verify.add_argument("--seal", action="append", default=[], help="a seal, or a file of them; - is stdin")
        export = actions.add_parser("export", help="write a signed export; exits 1 if it met anything altered")
        export.add_argument("--since", default="", help=_TIME)
        export.add_argument("--until", default="", help="the same; a date includes its whole day")
        export.add_argument("--format", type=str.lower, choices=FORMATS, help="default: FILE's, or jsonl")
        export.add_argument("--output", "-o", metavar="FILE", default="-", help="a new file; default: stdout")
        export.add_argument("--no-content", action="store_true", help="leave out runs' summaries and details")
        check = actions.add_parser("check", help="check an export and its signed approvals, with the public key alone")
        check.add_argument("file", metavar="FILE")
        check.add_argument("--key", required=True, metavar="PEM", help="a file with what `sayso audit key` printed")
        actions.add_parser("seal", help="seal the record now, and print the seal")
        actions.add_parser("key", help="print the public key that checks exports and seals")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["action"] != "check":  # An auditor has the file and the key, and no database.
            database.open_database()
        self.act(**options)

    def do_verify(self, seal: list[str], **options: Any) -> None:
        texts = [(each, "--seal") if "sayso-seal-" in each and " " in each else (_text(each), each) for each in seal]
        given = [found for text, source in texts for found in seals.read(text, source)]
        progress = ProgressLine("Verifying", count_events(Run.objects.all()), "events")
        checked, problems = Verification(given, progress.advance), 0
        for problem in checked.problems():
            progress.clear()
            self.say(problem)
            problems += 1
        progress.clear()
        if problems:
            self.say(f"Problems found: {problems:,}.")
            sys.exit(1)
        erased = f" ({checked.erased:,} erased)" if checked.erased else ""
        held = f"{counted(checked.runs, 'run')}{erased}, {counted(checked.events, 'event')}"
        self.say(f"Intact: the admin chain and {held} in all.")
        if given:
            self.say(f"It holds all that was sealed up to {max(given, key=lambda each: each.seq).time}.")

    def do_export(self, since: str, until: str, format: str | None, output: str, **options: Any) -> None:
        span = TimeRange.read(since, until)
        form = FORMATS[format or ("csv" if output.lower().endswith(".csv") else "jsonl")]
        progress = ProgressLine("Exporting", count_events(runs_in(span)), "events")
        with creating(output) as file:
            export = Export(COMMAND_LINE, span, content=not options["no_content"], advance=progress.advance)
            file.writelines(signed(export.rows(), form))
        progress.clear()
        self.note(f"Exported and signed {counted(export.events, 'event')}.")
        _stop_if_altered(export.altered)

    def do_check(self, file: str, key: str, **options: Any) -> None:
        public = seals.read_public_key(_text(key))
        passkeys = SignatureCheck()
        with reading(file) as lines:
            said = check(passkeys.watching(lines), public)
        if passkeys.problems:
            for problem in passkeys.problems:
                self.say(problem)
            sys.exit(f"sayso: Problems with approvals that are signed, or had to be: {len(passkeys.problems):,}.")
        span = f"from {said['since'] or 'the beginning'} until {said['until'] or 'then'}"
        events = counted(said["events"], "event")
        self.say(f"The signature is good. It was made at {said['made']}, and has {events} {span}.")
        if passkeys.good:
            hidden = f" Masked values, which could not be compared: {passkeys.hidden:,}." if passkeys.hidden else ""
            self.say(f"Approvals whose passkey signature fits: {passkeys.good:,}.{hidden}")
        if passkeys.is_csv or not said["content"]:
            self.note("No passkey signature was checked. That takes an export in JSON Lines, with its content.")
        _stop_if_altered(said["altered"])

    def do_seal(self, **options: Any) -> None:
        self.say(seals.seal(COMMAND_LINE).line)

    def do_key(self, **options: Any) -> None:
        self.say(seals.public_pem())


def _stop_if_altered(count: int) -> None:
    if count:
        sys.exit(f"sayso: Chains that had been altered: {count:,}. The rows of type {ALTERED} name them.")


def _text(name: str) -> str:
    with reading(name) as file:
        return file.read().decode("utf-8-sig", "replace")
