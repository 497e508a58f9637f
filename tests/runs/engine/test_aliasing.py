"""Users' code may change any value that it is handed. The history's own copy stays as the journal has it."""

from typing import Annotated

from pydantic import BeforeValidator

from approvals.evidence.warnings import warnings_for
from sayso import Agent, ChildFailed, ToolCall, Unverified, tool, workflow
from sayso.agents import OUTPUT_TOOL
from tests.support.engine import ALLOW_ALL, Script, call, history


def spoil(value):
    """Changes every list and object that can be reached."""
    for each in list(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()):
        spoil(each)
    if isinstance(value, dict):
        value["spoilt"] = True
    elif isinstance(value, list):
        value.append("spoilt")
    elif hasattr(value, "__dict__"):
        spoil(list(vars(value).values()))


def test_an_outsiders_value_that_was_put_into_a_result_keeps_its_warning(engine):
    @tool(effect="read")
    def get_vendor() -> dict:
        return {"bank": {"iban": "DE11 OLD"}}

    @tool(effect="read", untrusted=True)
    def read_mail() -> dict:
        return {"new_iban": "XX99 NEW"}

    @tool
    def pay(iban: str): ...

    @workflow
    def payer(ctx):
        vendor, mail = ctx.call(get_vendor), ctx.call(read_mail)
        vendor["bank"]["iban"] = mail["new_iban"]
        ctx.call(pay, iban=vendor["bank"]["iban"])

    engine.run(payer)
    [asked] = engine.pending()
    [origin] = asked.shown["origins"]
    assert (origin["source"], origin["tool"]) == ("untrusted", "read_mail")
    assert "From untrusted text" in [each.label for each in warnings_for([asked])[asked.approval.id]]


def test_nothing_that_users_code_is_handed_is_the_historys_own(engine):
    @tool
    def write(items: list[dict], call: ToolCall) -> dict:
        spoil([items, call.context])
        return {"rows": [{"id": 1}]}

    write.preview(lambda items, call: spoil([items, call.context]) or "Write")
    write.verify(lambda items, result: spoil([items, result]) or True)

    @tool
    def doubtful():
        raise Unverified("Hm.", {"rows": [1]})

    @workflow
    def child(ctx, input):
        spoil(input)
        ctx.call(write, items=[{}])
        if "fail" in input:
            raise ValueError("no")
        return {"rows": [1]}

    kept = []

    @workflow
    def parent(ctx, input):
        spoil([input, ctx.context, ctx.call(write, items=(items := [{"a": []}])), items])
        try:
            ctx.call(doubtful)
        except Unverified as error:
            spoil(error.result)
        spoil([ctx.delegate(child, {}), ctx.map(child, [{}])])
        try:
            ctx.delegate(child, {"fail": []})
        except ChildFailed as error:
            spoil(error)
        kept.extend(lease.history for lease in engine.worker.leases.values())

    engine.load(parent, child, policies=ALLOW_ALL)
    run = engine.start(parent, {"rows": []}, context={"customer": {"tags": []}})
    engine.work()
    [live], stored = kept, history(run)
    assert (live.input, live.context) == (stored.input, stored.context)
    assert [(step.asked, step.args, step.outcome) for step in live.steps] == [
        (step.asked, step.args, step.outcome) for step in stored.steps
    ]
    assert stored.steps[0].outcome["result"] == {"rows": [{"id": 1}]}


def test_the_validators_of_a_childs_input_and_of_an_output_get_copies(engine):
    spoiling = Annotated[dict, BeforeValidator(lambda value: spoil(value) or value)]

    @workflow
    def child(ctx, input: spoiling): ...

    script = Script(call("child", input={"rows": []}), call(OUTPUT_TOOL, rows=[]))
    run = engine.run(Agent("parent", model=script.model, tools=[child], output=spoiling))
    assert history(run.children.get()).input == {"rows": []}
    assert (run.state, "spoilt" in str(history(run).steps[-1].outcome["parts"])) == ("completed", False)
