"""`sayso doctor`."""

import sys
from typing import Any

from console.doctor.checks import Severity, examine
from console.management import base


class Command(base.Command):
    help = "Check the settings, database, keys, clock, workers, broker, mail and public address. Exits 1 on a failure."

    def handle(self, *args: Any, **options: Any) -> None:
        failed = False
        for subject, finding in examine():
            failed |= finding.verdict is Severity.FAILED
            self.say(f"{finding.verdict:<9}{subject:<10}{finding.text}")
            if finding.fix:
                self.say(f"{'':<19}Fix: {finding.fix}")
        if failed:
            sys.exit(1)
