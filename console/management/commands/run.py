"""`sayso run`."""

import sys
from dataclasses import replace
from typing import Any

from django.core.management import CommandParser

from approvals.gate import BACKENDS
from console.management import base
from console.management.following import Follower
from people.accounts import find_user
from people.models import agents_teams
from people.roles import COMMAND_LINE
from runs import starting
from runs.control.typed_values import typed_input, typed_object
from runs.files import intake
from runs.schemas import typed_label
from runs.states import State
from runs.sweeper import attended_agents
from sayso import codec


class Command(base.Command):
    help = "Start a run and follow it. Its steps go to stderr and its output to stdout. Exits 1 unless it completes."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("agent")
        parser.add_argument("input", help="text or JSON; - reads standard input")
        parser.add_argument(
            "--file", action="append", default=[], metavar="PATH", help="send it along; may be repeated"
        )
        parser.add_argument("--context", help="a JSON object that you vouch for; the model never sees it")
        parser.add_argument("--label", action="append", default=[], metavar="KEY:VALUE", help="may be repeated")
        parser.add_argument("--continues", metavar="RUN", help="an earlier run of the conversation")
        parser.add_argument(
            "--if-waiting", choices=starting.IF_WAITING, default="queue", help="what to do about an unfinished turn"
        )
        parser.add_argument("--as", dest="user", metavar="USER", help="the requester (default: nobody)")
        parser.add_argument("--key", default="", help="an idempotency key: the same one again gives the same run")
        parser.add_argument("--detach", action="store_true", help="print the run's id and do not follow it")

    def act(self, **options: Any) -> None:
        actor = (
            find_user(options["user"]).as_actor() if options["user"] else replace(COMMAND_LINE, teams=agents_teams())
        )
        text = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if options["input"] == "-" else options["input"]
        request = starting.RunRequest(
            agent=options["agent"],
            input=typed_input(options["agent"], text),
            context=typed_object("--context", options["context"] or ""),
            labels=dict(map(typed_label, options["label"])),
            continues=options["continues"],
            files=[*map(intake.read, options["file"])],
            if_waiting=options["if_waiting"],
        )
        run = starting.start(actor, request, idempotency_key=options["key"].strip(), backends=BACKENDS)
        if options["detach"]:
            return self.say(run.id)
        self.note(f"Run {run.id}. Ctrl-C stops following it, not the run.")
        if run.agent not in attended_agents():
            self.note(
                f"No worker has {run.agent} just now. The run waits until `sayso serve` or `sayso worker` starts."
            )
        follower = Follower(run, self.note)
        follower.follow()
        run, stop = follower.run, follower.history.stop
        if run.state != State.COMPLETED or stop is None:
            sys.exit(1)
        if run.flags:
            self.note(f"Flags: {', '.join(run.flag_list)}")
        return self.say(codec.as_text(stop.data.get("output"), indent=2))
