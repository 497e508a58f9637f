"""Every rule of every stand-in can refuse. Each case spoils a request that Sayso really made, in one way."""

import copy

import pytest

from sayso import Agent
from tests.support.providers import KINDS
from tests.support.providers.anthropic import BINDING_MODEL
from tests.support.providers.server import Call
from tests.support.shop import Shop

GONE = object()
CALL = ("messages", 1, "tool_calls", 0)
# For each rule, a place in the second request of a conversation, and what to put there.
SPOILS = {
    "chat": {
        "plain_schemas": (("tools", 0, "function", "parameters", "anyOf"), []),
        "arrays_say_what_they_hold": (("tools", 0, "function", "parameters", "properties", "a"), {"type": "array"}),
        "valid_names": ((*CALL, "function", "name"), "multi_tool_use.parallel"),
        "short_ids": ((*CALL, "id"), "c" * 41),
        "every_call_is_answered": (("messages", 2), GONE),
        "reasoning_content_comes_back": (("messages", 1, "reasoning_content"), GONE),
        "reasoning_details_come_back": (("messages", 1, "reasoning_details"), GONE),
    },
    "responses": {
        "plain_schemas": (("tools", 0, "parameters", "oneOf"), []),
        "arrays_say_what_they_hold": (("tools", 0, "parameters", "properties", "a"), {"type": "array"}),
        "valid_names": (("input", 2, "name"), "multi_tool_use.parallel"),
        "short_ids": (("input", 2, "call_id"), "c" * 65),
        "every_call_is_answered": (("input", 3), GONE),
        "known_items": (("input", 1, "id"), "rs_of_another_account"),
        "reasoning_keeps_its_following_item": (("input", 2, "id"), GONE),
        "items_keep_their_reasoning": (("input", 1), GONE),
    },
    "anthropic": {
        "plain_schemas": (("tools", 0, "input_schema", "anyOf"), []),
        "valid_property_names": (("tools", 0, "input_schema", "properties", "filter[id]"), {}),
        "no_blank_text": (("messages", 0, "content", 0, "text"), "\n\n"),
        "valid_ids": (("messages", 1, "content", 1, "id"), "functions.look:0"),
        "every_call_is_answered": (("messages", 2), GONE),
        "room_for_thinking": (("max_tokens",), 2048),
        "no_forced_tool_while_thinking": (("tool_choice",), {"type": "any"}),
        "a_turn_begins_with_thinking": (("messages", 1, "content", 0), GONE),
        "genuine_thinking": (("messages", 1, "content", 0, "thinking"), "Something else."),
        "thinking_keeps_its_prefix": (("messages", 0, "content", 0, "text"), "Something else."),
        "few_cache_points": (("tools",), [{"input_schema": {}, "cache_control": {}}] * 5),
    },
    "gemini": {
        "valid_names": (("tools", 0, "functionDeclarations", 0, "name"), "3d_print"),
        "every_call_is_answered": (("contents", 2), GONE),
        "calls_of_this_turn_are_signed": (("contents", 1, "parts", 0, "thoughtSignature"), GONE),
    },
}
RULES = [pytest.param(kind, rule, id=f"{kind}-{rule.__name__}") for kind in KINDS for rule in KINDS[kind].rules]


@pytest.mark.parametrize(("kind", "rule"), RULES)
def test_a_rule_refuses_what_it_is_for(engine, stand_in, kind, rule):
    server = stand_in(kind).script(Call("get_order", order_id="A1"), "Found.")
    server.reasoning = {"reasoning_content": "Hm.", "reasoning_details": [{"type": "reasoning.text"}]}
    model = server.model(BINDING_MODEL if rule.__name__ == "thinking_keeps_its_prefix" else None)
    engine.run(Agent("chat", model=model, tools=Shop().tools, settings={"thinking": "low"}))
    (*path, last), value = SPOILS[kind][rule.__name__]
    holder = spoiled = copy.deepcopy(server.requests[1])
    for key in path:
        holder = holder[key]
    if value is GONE:
        del holder[last]
    else:
        holder[last] = value
    assert list(rule(server, spoiled))
    assert rule.__doc__, "A rule names its source."
