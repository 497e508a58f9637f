"""Every name that users can depend on, read from the product. `python -m tests.release.surface` records new ones."""

import argparse
import dataclasses
import dis
import inspect
import re
import typing
from importlib import import_module
from pathlib import Path

import tests.conftest  # noqa: F401  # isort: skip  # It sets Django up.
import yaml
from django.urls import URLResolver, get_resolver

from approvals.models import ApprovalState, Choice, Kind
from approvals.notifications import outbox
from approvals.notifications.channels.webhook import Sealed
from approvals.policies import rules
from approvals.policies.conditions.values import NAMES
from console import cli
from console.middleware import PROBES
from evaluation.cases.shape import Case
from evaluation.unit import Conversation, Sandbox
from people.roles import Role
from runs.actions.driver import ActionState
from runs.journal import Type
from runs.states import Flag, Pause, State, StepState, Wait
from sayso.tools import Effect
from tests.support import product
from tests.support.product import ROOT

RECORD = Path(__file__).with_name("public.yaml")
HEADER = "# What users can depend on. Nothing may leave this list. `python -m tests.release.surface` adds to it.\n"
VALUES = {
    "action state": ActionState,
    "approval kind": Kind,
    "approval state": ApprovalState,
    "decision": Choice,
    "effect": Effect,
    "event type": Type,
    "policy on_timeout": rules.OnTimeout,
    "policy then": rules.Then,
    "reason for a pause": Pause,
    "role": Role,
    "run flag": Flag,
    "run state": State,
    "step state": StepState,
    "wait": Wait,
    "webhook type": outbox.FOR_WEBHOOKS,
}


def surface(is_public=lambda name: True):
    """Names by heading. `is_public` picks among attributes, constructors and pages: many are for Sayso's own use."""
    found = [*_python(is_public), *_commands(), *_api(), *_formats(), ("settings", product.settings())]
    found.append(("pages", filter(is_public, [*PROBES, *_pages(get_resolver().url_patterns)])))
    return {heading: set(map(str, names)) for heading, names in found}


def missing(wanted, found):
    gone = [heading for heading in wanted if heading not in found]
    return gone + [
        f"{heading}: {name}" for heading in found for name in wanted.get(heading, ()) if name not in found[heading]
    ]


def recorded():
    return yaml.safe_load(RECORD.read_text())


def _python(is_public):
    things = {"sayso.testing sandbox": Sandbox, "sayso.testing conversation": Conversation}
    for module in map(import_module, product.MODULES):
        yield f"python {module.__name__}", module.__all__
        things |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for path, thing in things.items():
        if not inspect.isclass(thing) or is_public(f"{path.rpartition('.')[2]}("):
            yield from _parameters(path, thing)
        if inspect.isclass(thing) and (attributes := list(filter(is_public, _attributes(thing)))):
            yield f"python {path}", attributes
            for name in attributes:
                yield from _parameters(f"{path}.{name}", getattr(thing, name, None))


def _attributes(cls):
    for own in (each for each in cls.__mro__ if each.__module__.startswith(("sayso", "evaluation"))):
        setting_up = dis.get_instructions(own.__init__) if inspect.isfunction(own.__init__) else []
        assigned = [each.argval for each in setting_up if each.opname == "STORE_ATTR"]
        yield from (name for name in [*vars(own), *inspect.get_annotations(own), *assigned] if name[0] != "_")


def _parameters(path, thing):
    """One that may be given by position is listed with it, so that a change of order counts as a removal."""
    if inspect.isfunction(function := thing.__init__ if inspect.isclass(thing) else thing):
        names = []
        taken = [each for each in inspect.signature(function).parameters.values() if not re.match("self$|_", each.name)]
        for position, each in enumerate(taken, 1):
            if typing.get_origin(each.annotation) is typing.Unpack:
                names += typing.get_args(each.annotation)[0].__annotations__
            elif each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                names.append(each.name if each.kind is each.KEYWORD_ONLY else f"{position}.{each.name}")
        if names:
            yield f"python {path}()", names


def _commands():
    yield "command sayso", cli.COMMANDS
    for name in cli.COMMANDS:
        parser = argparse.ArgumentParser()
        if name != "migrate":  # Its flags are Django's.
            product.command(name).add_arguments(parser)
        yield from _arguments(f"command sayso {name}", parser)
    yield from _arguments("command sayso-client", product.parser("sayso-client"))


def _arguments(heading, parser):
    names = [*product.subcommands(parser)]
    for name, inner in product.subcommands(parser).items():
        yield from _arguments(f"{heading} {name}", inner)
    for action in product.arguments(parser):
        if action.nargs != argparse.PARSER and action.dest != "help":
            spellings = action.option_strings or [action.metavar or action.dest.upper()]
            names += [*spellings, *(f"{spellings[0]}={choice}" for choice in action.choices or ())]
    yield heading, names


def _api():
    known = product.openapi()["components"]["schemas"]
    for route, operation in product.operations().items():
        heading = f"api {route.replace(' ', ' /api/v1', 1)}"
        names = [each["name"] for each in operation.get("parameters", ()) if each["in"] != "path"]
        yield f"{heading} takes", [*names, *_fields(operation.get("requestBody", {}), known)]
        for status, answer in operation["responses"].items():
            if status != "default":
                yield f"{heading} answers {status}", _fields(answer, known)
    yield "api problem", _fields(known["Problem"], known)


def _fields(schema, known, prefix=""):
    if reference := schema.get("$ref", "").rpartition("/")[2]:
        schema, known = known.get(reference, {}), {name: each for name, each in known.items() if name != reference}
    for name, inner in schema.get("properties", {}).items():
        yield prefix + name
        yield from _fields(inner, known, f"{prefix}{name}.")
    yield from (f"{prefix[:-1]}={value}" for value in schema.get("enum", ()))
    within = [
        schema.get("items"),
        schema.get("additionalProperties"),
        *schema.get("anyOf", ()),
        *schema.get("allOf", ()),
    ]
    for inner in [*within, *(each.get("schema") for each in schema.get("content", {}).values())]:
        if isinstance(inner, dict):
            yield from _fields(inner, known, prefix)


def _formats():
    yield from ((f"values of {name}", values) for name, values in VALUES.items())
    shapes = {"policy": rules.Rule, "policy limit": rules.Limit, "policy escalate": rules.Escalation, "webhook": Sealed}
    for name, of in shapes.items():
        yield f"keys of {name}", [each.name for each in dataclasses.fields(of) if not each.metadata.get("internal")]
    yield "keys of policy when", [*NAMES, *(f"{name}.{part}" for name, parts in NAMES.items() for part in parts or ())]
    case = Case.model_json_schema()
    yield "keys of case", _fields(case, case["$defs"])


def _pages(patterns, prefix="/"):
    for each in patterns:
        route = prefix + re.sub(r"<.*?>", "{id}", str(each.pattern))
        if not route.startswith("/api/"):
            yield from _pages(each.url_patterns, route) if isinstance(each, URLResolver) else [route]


def record():
    manual = "".join(file.read_text() for file in (ROOT / "docs").rglob("*.md"))
    quoted = " ".join(re.findall(r"`([^`\n]+)`", manual))
    words = {*re.findall(r"\w+", quoted), *re.findall(r"/[\w/{}-]*", quoted), *re.findall(r"\w+\(", manual)}
    before, now = recorded() if RECORD.exists() else {}, surface(words.__contains__)
    merged = {heading: sorted({*before.get(heading, ()), *now.get(heading, ())}) for heading in {*before, *now}}
    RECORD.write_text(HEADER + yaml.safe_dump(merged, default_flow_style=None, width=110))
    print(f"Added {len(missing(now, before)):,} headings and names to {RECORD.relative_to(ROOT)}.")


if __name__ == "__main__":
    record()
