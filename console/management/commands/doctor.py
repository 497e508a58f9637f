"""`sayso doctor`."""

import sys
from typing import Any

from console.doctor.checks import run_checks
from console.doctor.findings import Severity
from console.management import base


class Command(base.Command):
    help = "Check the settings, database, keys, clock, workers, broker, mail, address and Slack. Exits 1 on a failure."

    def handle(self, *args: Any, **options: Any) -> None:
        failed = False
        for subject, finding in run_checks():
            failed |= finding.severity is Severity.FAILED
            self.say(f"{finding.severity:<9}{subject:<10}{finding.text}")
            if finding.fix:
                self.say(f"{'':<19}Fix: {finding.fix}")
        if failed:
            sys.exit(1)
