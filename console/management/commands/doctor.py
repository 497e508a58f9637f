"""`sayso doctor`."""

import sys
from typing import Any

from console import command
from console.doctor.checks import examine
from console.doctor.findings import Verdict


class Command(command.Command):
    help = "Check the settings, database, keys, clock, workers, broker, mail and public address. Exits 1 on a failure."

    def handle(self, *args: Any, **options: Any) -> None:
        failed = False
        for subject, finding in examine():
            failed |= finding.verdict is Verdict.FAILED
            self.say(f"{finding.verdict:<9}{subject:<10}{finding.text}")
            if finding.fix:
                self.say(f"{'':<19}Fix: {finding.fix}")
        if failed:
            sys.exit(1)
