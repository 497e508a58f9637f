"""A definition that cannot work is refused when its file is imported, with the place and the fix."""

import socket
import subprocess
import sys

import pytest
from pydantic import SecretStr

from runs.engine.catalog import Catalog
from sayso import Agent, Breaker, Budget, Preview, Retry, Tool, tool, workflow
from sayso.exceptions import DefinitionError


def fine(order_id: str) -> None: ...
def untyped(order_id): ...
def opaque(link: socket.socket): ...
def opaque_result() -> socket.socket: ...
def variadic(*order_ids: str): ...
def hidden(password: SecretStr): ...
def unresolved(order: "Missing"): ...  # noqa: F821
async def asynchronous(ctx): ...


def from_schema(schema, function=lambda args: None):
    return Tool(name="post", schema=schema, function=function)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: tool(untyped), "Tool 'untyped': parameter 'order_id' has no type. Annotate it"),
        (lambda: tool(opaque), "parameter 'link' has the type socket.socket, which has no JSON schema"),
        (lambda: tool(opaque_result), "its return type has no JSON schema"),
        (lambda: tool(variadic), "*order_ids has no schema"),
        (lambda: tool(hidden), "Read secrets in the tool"),
        (lambda: tool(unresolved), "Import it in the module"),
        (lambda: tool("read"), "options by name"),
        (lambda: tool(effect="raed")(fine), "Did you mean 'read'?"),
        (lambda: tool(timeut=5)(fine), "Did you mean 'timeout'?"),
        (lambda: tool(secret=["order"])(fine), "which is not an argument"),
        (lambda: tool(timeout="30s")(fine), "timeout must be a number"),
        (lambda: tool(retry=3)(fine), "like Retry(attempts=3)"),
        (lambda: tool(fallback=fine)(fine), "fallback must be another tool"),
        (lambda: tool(key="order_id")(fine), "key must be a plain function"),
        (lambda: tool(name="get order")(fine), "cannot be the name of a tool"),
        (lambda: tool(fine).preview(lambda order: None), "Did you mean 'order_id'?"),
        (lambda: from_schema({"type": "array"}), "must describe an object"),
        (lambda: from_schema({"required": 1}), "not valid JSON Schema"),
        (lambda: from_schema({"$ref": "#/$defs/missing"}), "not valid JSON Schema"),
        (lambda: from_schema({}, lambda: None), "must take (args, call)"),
        (lambda: Retry(attempts=0), "Retry.attempts must be a whole number above 0"),
        (lambda: Breaker(cooldown=float("nan")), "Breaker.cooldown"),
        (lambda: Budget(steps=None), "The budget's steps"),
        (lambda: Agent("a", model="test", tools=[fine]), "'fine' is not a tool. Put @tool above"),
        (lambda: Agent("a", model="test", tools=[tool(fine), tool(fine)]), f"two tools named 'fine', at {__file__}:"),
        (lambda: Agent("a", model="test", instruction=""), "Did you mean 'instructions'?"),
        (lambda: Agent("a", model="test", output=socket.socket), "its output type has no JSON schema"),
        (lambda: workflow(asynchronous), "must be a plain function"),
        (lambda: workflow(name="w")(lambda: None), "must take (ctx, input)"),
        (lambda: Catalog([Agent("a", model="test"), Agent("a", model="test")]), "Two agents are named 'a'"),
        (lambda: Catalog([Agent("a", model="openai-chat:gpt-4.1")]), "OPENAI_API_KEY"),
        (lambda: Catalog([Agent("a", model=4)]), "4 is not a model"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_mistake_is_named_with_its_fix(define, message):
    with pytest.raises(DefinitionError) as raised:
        define()
    assert message in str(raised.value)


def test_a_preview_must_have_a_summary_and_pairs():
    with pytest.raises(TypeError, match="needs a summary"):
        Preview(" ")
    with pytest.raises(TypeError, match="before, after"):
        Preview("Refund", changes={"Paid": 5})


def test_defining_an_agent_loads_neither_django_nor_a_model_sdk():
    program = """
import sys, sayso
@sayso.tool
def refund(amount: float) -> dict: ...
sayso.Agent("support", model="openai-chat:gpt-4.1", tools=[refund])
print(sorted({"django", "celery", "pydantic_ai", "openai", "anthropic"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


def test_an_owner_is_a_groups_name_in_its_one_spelling():
    assert Agent("a", model="m", owner="  On  Call ").owner == "on call"
    for wrong in ("x" * 65, "ops|sales", 7):
        with pytest.raises(DefinitionError, match="The owner of 'a' must name a group"):
            Agent("a", model="m", owner=wrong)
