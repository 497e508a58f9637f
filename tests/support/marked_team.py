"""A team that has made every kind of content, with a marker in each that says whose it is and of what kind."""

from django.utils import timezone

from approvals.answering import deciding, drafts
from approvals.answering.granting import GrantRequest
from approvals.gate import BACKENDS
from approvals.models import Approval, Channel, Grant
from approvals.notifications import destinations
from evaluation.models import Evaluation, RunScore
from evaluation.reports import saving
from evaluation.reports.results import CaseResult, Results, Versions
from evaluation.trials.verdict import TrialResult
from people import tokens
from people.accounts import add_user
from people.roles import COMMAND_LINE
from runs import clock, holds, starting
from runs.actions.requests import propose
from runs.actions.schemas import ActionIn
from runs.control import forking, signalling, undoing
from runs.models import Circuit, PublishedSchedule, Run, Worker
from runs.schedules import operating as schedules
from sayso import Agent, File, Preview, Schedule, ToolCall, ToolError, Workspace, tool, workflow
from tests.support.engine import Script, call

ROLES = ["requester", "viewer", "approver", "operator"]


@tool(effect="read")
def shared(text: str) -> str:
    """Both teams call this."""
    return text


@workflow
def helper(ctx, input):
    """It has no team, and both teams delegate to it."""
    return ctx.call(shared, text=input)


class MarkedTeam:
    """Every marker is the team's `prefix` and a word. `made` holds them all."""

    def __init__(self, name, prefix):
        self.name, self.prefix, self.made = name, prefix, set()
        mark = self.mark
        self.member = add_user(COMMAND_LINE, mark("member"), roles=ROLES, groups=[name])

        @tool(name=mark("pay"), description=mark("tooldescription"))
        def pay(to: str) -> str:
            return mark("result")

        @pay.preview
        def _(to):
            return Preview(
                mark("summary"),
                changes={mark("change"): (1, 2)},
                diff={mark("diffpath"): (None, mark("diff"))},
                attachments=[self.attachment],
            )

        @pay.undo
        def _():
            return mark("undone")

        @tool(name=mark("edit"), effect="workspace")
        def edit(call: ToolCall):
            (call.workspace / mark("path")).write_text(mark("workspace"))

        @tool(name=mark("fail"), effect="read")
        def fail():
            raise ToolError(mark("error"))

        @tool(name=mark("mail"))
        def mail(to: str):
            pass

        @tool(name=mark("lose"))
        def lose():
            raise ConnectionError(mark("doubt"))

        @workflow(name=mark("flow"), team=name, workspace=Workspace(), schedule=self._schedule())
        def flow(ctx, input):
            if input == "delay":
                return ctx.call(mail, to=mark("delayed"))
            if input == "ask":
                return ctx.ask(mark("question"))
            if input == "lose":
                return ctx.call(lose)
            if input == "batch":
                return ctx.call_all(pay, [{"to": mark("batched")}, {"to": "2"}])
            ctx.note(mark("notename"), mark("note"))
            ctx.call(edit)
            ctx.delegate(helper, mark("delegated"))
            ctx.wait_for(mark("signalkey"), 3600)
            ctx.call(pay, to=mark("argument"))
            return mark("output")

        script = Script(
            [mark("thought"), call(fail.name), call("shared", text=mark("sharedargument"))],
            call(pay.name, to=mark("proposed")),
            name=mark("model"),
        )
        self.agent = Agent(
            mark("agent"),
            model=script.model,
            instructions=mark("instructions"),
            description=mark("description"),
            tools=[pay, fail, shared],
            team=name,
        )
        self.flow, self.pay, self.fail = flow, pay, fail
        self.attachment = File(f"{mark('attachmentname')}.txt", mark("attachment").encode())
        self.policies = [
            f"{{name: {mark('policy')}, tools: [{pay.name}], then: ask, grants: {{calls: 5}}}}",
            f"{{name: {mark('delaypolicy')}, tools: [{mail.name}], then: allow, delay: 1h}}",
            f"{{name: {mark('sharedpolicy')}, tools: [shared], agents: [{self.agent.name}], then: allow}}",
        ]

    def mark(self, kind):
        self.made.add(self.prefix + kind)
        return self.prefix + kind

    def _schedule(self):
        return Schedule("0 0 29 2 *", input=self.mark("scheduled"))

    def work(self, engine):
        """Make one of everything, and return its ids by the words that routes have for them."""
        mark, name = self.mark, self.member.username
        member = self.member.as_actor()
        upload = File(f"{mark('filename')}.txt", mark("file").encode())

        def start(agent, input, **more):
            return engine.work(starting.start(member, starting.RunRequest(agent.name, input, **more)))

        said = {"context": {"who": mark("context")}, "labels": {"ticket": mark("label")}, "files": [upload]}
        done = start(self.flow, mark("input"), **said)
        signalling.send(member, self.flow.name, mark("signalkey"), mark("signal"))
        [decided] = [each.approval for each in engine.pending(engine.work(done))]
        deciding.comment(member, decided.id, mark("comment"))
        deciding.decide(member, decided.id, deciding.Answer("approve", mark("reason"), grant=GrantRequest()))
        engine.work(done)
        child = Run.objects.get(parent=done)
        fork = forking.fork(member, done.id, forking.ForkOptions(1, input=mark("forked")))
        undo = undoing.undo(member, done.id)
        waiting = start(self.agent, mark("request"))
        [pending] = [each.approval for each in engine.pending(waiting)]
        draft = drafts.propose(member, pending, {"to": mark("draft")}, "")
        batch = [start(self.flow, input) for input in ("delay", "ask", "lose", "batch")][-1]
        action = self._act_from_outside(name)
        engine.digest()
        RunScore.objects.filter(run__in=[done, child]).update(recovery="partial", faults=["crash"])
        schedule = PublishedSchedule.objects.get(agent=self.flow.name)
        schedules.run_now(member, schedule.id)
        self._have_trouble(member)
        destinations.add(
            COMMAND_LINE, Channel.WEBHOOK, f"https://{self.prefix}host.example.com", audience=f"team:{self.name}"
        )
        return {
            "run": [done.id, child.id, fork.id, waiting.id, undo.id, action.run.id],
            "approval": [pending.id, decided.id],
            "name": [self.flow.name, self.pay.name, self.agent.name, mark("outside"), mark("outsidetool")],
            "file": [upload.sha256, self.attachment.sha256],
            "draft": [draft.id],
            "action": [action.id],
            "batch": [Approval.objects.filter(run=batch).first().batch],
            "grant": [Grant.objects.get(pk=decided.id).pk],
            "schedule": [schedule.id],
            "evaluation": [self._evaluate()],
        }

    def _act_from_outside(self, user):
        token = tokens.authenticate(tokens.add_token(COMMAND_LINE, user, team=self.name))
        names = {"agent": self.mark("outside"), "tool": self.mark("outsidetool"), "thread": "t", "key": "k"}
        said = {"args": {"to": self.mark("outsideargument")}, "description": self.mark("outsidedescription")}
        return propose(token, ActionIn(**names, **said), BACKENDS)

    def _evaluate(self):
        case = CaseResult(self.mark("case"), "a", self.agent.name, "edge", [TrialResult([self.mark("problem")])])
        saving.save(Results(timezone.now(), "1", False, 1, {self.agent.name: Versions("1", "1", "")}, [case], []))
        return Evaluation.objects.get(agent=self.agent.name).id

    def _have_trouble(self, member):
        holds.hold(member, self.fail.name)
        holds.hold(member, self.agent.name)
        for name in (f"tool {self.fail.name}", f"model {self.mark('model')}"):
            Circuit.objects.update_or_create(name=name, defaults={"failures": 5, "open_until": clock.after(60)})
        Worker.objects.create(name=self.mark("worker"), agents=[self.agent.name], alive_until=clock.after(600))
        Worker.objects.update(problem=self.mark("workerproblem"))
