"""Whatever a model or a tool once said, the conversation can be sent to any provider."""

import pytest
from pydantic import BaseModel, Field

from runs.llm import replies
from runs.loop import agent_loop
from sayso import Agent, Retry, Tool, tool, workflow
from tests.support.engine import Script, call, output
from tests.support.providers import KINDS
from tests.support.providers.server import Call, Reply, dumps, outage
from tests.support.shop import Shop

ONCE = Retry(attempts=1, delay=0)
LOOK = Call("get_order", order_id="A1")


def reader(name, schema=None):
    return Tool(name=name, schema=schema or {}, effect="read", function=lambda args: f"{name} ran")


@pytest.mark.parametrize("name", ["multi_tool_use.parallel", "get order", "查询", "x" * 300])
def test_an_invented_tool_name_is_corrected(engine, provider, name):
    provider.script(Call(name), "Sorry.")
    assert output(engine.run(Agent("chat", model=provider.model(), tools=Shop().tools))) == "Sorry."
    assert provider.told[0]["status"] == "invalid"


def test_a_tool_whose_name_starts_with_a_digit_is_offered_and_runs(engine, provider):
    provider.script(Call("_3d_print"), "Printed.")
    assert output(engine.run(Agent("chat", model=provider.model(), tools=[reader("3d_print")]))) == "Printed."
    assert provider.told == ["3d_print ran"]


def test_names_that_would_collide_once_changed_stay_apart(engine, stand_in):
    names, server = ["3d", "_3d", "1" * 63 + "a", "1" * 63 + "b"], stand_in("gemini").script("Hello.")
    engine.run(agent := Agent("chat", model=server.model(), tools=map(reader, names)))
    offered = [each["name"] for each in server.requests[0]["tools"][0]["functionDeclarations"]]
    server.script([Call(name) for name in offered], "Done.")
    engine.run(agent)
    assert server.told == [f"{name} ran" for name in names]


@pytest.mark.parametrize("blank", ["", "\n\n"])
def test_blank_text_from_anyone_does_not_block_the_run(engine, provider, blank):
    @tool(effect="read")
    def nothing() -> str:
        return blank

    provider.script([blank, Call("nothing")], "Nothing.")
    agent = Agent("chat", model=provider.model(), instructions=blank, tools=[nothing])
    assert output(engine.run(agent)) == "Nothing."


def test_dropping_blank_text_does_not_join_two_thoughts(engine, stand_in):
    server = stand_in("anthropic")
    server.script(Reply("\n\n", LOOK, edit=lambda body: body["content"].insert(2, body["content"][0])), "Done.")
    engine.run(Agent("chat", model=server.model(), tools=Shop().tools, settings={"thinking": "low"}))
    assert [block["type"] for block in server.requests[1]["messages"][1]["content"]] == ["thinking", "tool_use"]


def test_a_blank_answer_of_a_workflow_earlier_in_the_conversation(engine, provider):
    first = engine.run(workflow(name="chat")(lambda ctx: " "))
    engine.load(agent := Agent("chat", model=provider.script("Hello.").model()))
    assert output(engine.work(engine.start(agent, continues=first.id))) == "Hello."


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("call_id", ["functions.look:0", "c" * 100])
def test_another_models_ids_are_replaced(engine, stand_in, kind, call_id):
    look = Call("get_order", _id=call_id, order_id="A1")
    main, spare = stand_in("gemini").script([look, look], outage()), stand_in(kind, 2).script("Found.")
    agent = Agent("chat", model=main.model(), fallback_model=spare.model(), tools=Shop().tools, retry=ONCE)
    assert (output(engine.run(agent)), len(spare.told), call_id in dumps(spare.requests)) == ("Found.", 2, False)


def test_a_model_gets_its_own_ids_back(engine, stand_in):
    server = stand_in("chat").script(Call("get_order", _id="functions.get_order:0", order_id="A1"), "Found.")
    engine.run(Agent("chat", model=server.model(), tools=Shop().tools))
    assert server.requests[1]["messages"][-1]["tool_call_id"] == "functions.get_order:0"


BY_ID = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
BY_NAME = {"type": "object", "properties": {"nickname": {"type": "string"}}, "required": ["nickname"]}


@pytest.mark.parametrize(
    "schema",
    [
        {"anyOf": [BY_ID, BY_NAME]},
        {"oneOf": [{"$ref": "#/$defs/id"}, {"$ref": "#/$defs/name"}], "$defs": {"id": BY_ID, "name": BY_NAME}},
        {"allOf": [BY_ID, {"properties": BY_NAME["properties"]}], "not": {"required": ["nickname"]}},
    ],
    ids=["anyOf", "oneOf", "allOf"],
)
def test_a_schema_that_combines_others_is_offered_flat_and_still_enforced(engine, provider, schema):
    provider.script([Call("find"), Call("find", id=7)], "Found.")
    assert output(engine.run(Agent("chat", model=provider.model(), tools=[reader("find", schema)]))) == "Found."
    assert (provider.told[0]["status"], provider.told[1]) == ("invalid", "find ran")
    assert '"nickname": {' in dumps(provider.prompt(provider.requests[0])[0])


def test_arguments_whose_names_a_provider_refuses_are_renamed_only_on_the_way(engine, provider):
    class Account(BaseModel):
        number: int = Field(alias="Account Number")

    properties = {"filter[id]": {"type": "integer"}, "$top": {"type": "array"}}
    schema = {"properties": properties, "required": list(properties), "additionalProperties": False}
    find = Tool(name="find", schema=schema, effect="read", function=lambda args: args)
    provider.script(Call("find", filter_id_=7, _top=[1]), *(Call("final_result", Account_Number=n) for n in ("x", 7)))
    run = engine.run(Agent("chat", model=provider.model(), tools=[find], output=Account))

    assert (output(run), provider.told[0]) == ({"Account Number": 7}, {"filter[id]": 7, "$top": [1]})
    assert dumps(provider.requests[-1]).count("filter_id_") == 3  # Among the properties, as required, and in the call.


def test_names_of_arguments_stay_apart_too(engine, stand_in):
    server, names = stand_in("anthropic").script("Hello."), ["$top", "@top", "_top", "größe", "grüße", "x" * 70, ""]
    echo = Tool(name="echo", schema={"properties": {n: {} for n in names}}, effect="read", function=lambda args: args)
    engine.run(agent := Agent("chat", model=server.model(), tools=[echo]))
    offered = server.requests[0]["tools"][0]["input_schema"]["properties"]
    server.script(Call("echo", **dict(zip(offered, names, strict=True))), "Done.")
    engine.run(agent)
    assert server.told == [{name: name for name in names}]


def test_an_output_that_refers_to_itself(engine, provider):
    class Tree(BaseModel):
        branches: list["Tree"]

    provider.script(Call("final_result", response={"branches": [{"branches": []}]}))
    assert output(engine.run(Agent("chat", model=provider.model(), output=Tree))) == {"branches": [{"branches": []}]}


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": ""},
        {"reasoning_content": "I should look."},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "sealed", "id": "c", "format": "g", "x": 1}]},
        {"reasoning": "I should look.", "reasoning_details": [{"type": "reasoning.text", "text": "I should look."}]},
    ],
)
def test_reasoning_fields_go_back_as_they_came_and_only_to_their_own_model(engine, stand_in, fields):
    main, spare = stand_in("chat").script(LOOK, outage()), stand_in("chat", 2).script("Found.")
    main.reasoning = fields
    agent = Agent("chat", model=main.model(), fallback_model=spare.model("gpt-4o"), tools=Shop().tools, retry=ONCE)
    assert output(engine.run(agent)) == "Found."
    assert main.requests[1]["messages"][1].items() >= fields.items()
    assert spare.requests[0]["messages"][1].keys() == {"role", "content", "tool_calls"}


def test_a_server_that_demands_reasoning_of_another_models_calls_gets_an_empty_one(engine, stand_in):
    main, spare = stand_in("anthropic").script(LOOK, outage(), outage()), stand_in("chat").script(LOOK, "Found.")
    spare.reasoning = {"reasoning_content": "Hm."}
    agent = Agent("chat", model=main.model(), fallback_model=spare.model("deepseek-v4"), tools=Shop().tools, retry=ONCE)
    assert (output(engine.run(agent)), len(spare.refusals)) == ("Found.", 1)
    spare.refusals.clear()


def test_an_answer_as_the_first_release_stored_it_can_be_continued(engine, provider, monkeypatch):
    """It kept the text of a `final_result` call, but not the call."""

    def judged(agent, parts):
        verdict = real(agent, parts)
        return verdict | {"parts": [{k: v for k, v in part.items() if k != "call"} for part in verdict["parts"]]}

    real = replies.extract_output
    monkeypatch.setattr(agent_loop.replies, "extract_output", judged)
    provider.script([Call("final_result", response=0), LOOK], *(Call("final_result", response=n) for n in ("x", 7)))
    assert output(engine.run(Agent("judge", model=provider.model(), tools=Shop().tools, output=int))) == 7


def test_a_model_that_changes_its_messages_changes_nothing_of_the_run(engine):
    class Meddling(Script):
        async def reply(self, messages, info):
            for message in messages[1:2]:
                seen.append(list(message.parts[0].args["ids"]))
                message.parts[0].args["ids"].append(9)
            return await super().reply(messages, info)

    seen, script = [], Meddling(call("find", ids=[1]), call("find", ids=[2]), "Found.")
    engine.run(Agent("chat", model=script.model, tools=[reader("find")]))
    assert seen == [[1], [1]]
