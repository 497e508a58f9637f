"""The reference names all that is public."""

import importlib
import inspect
import re

import pytest
from django.core.management.commands import migrate

import sayso
from sayso.tools import Options
from tests.docs.pages import PAGES, ROOT
from tests.support import product

PAGES_OF = dict.fromkeys(product.MODULES, ("client",)) | {
    "sayso": ("python", "remote-tools"),
    "sayso.testing": ("testing",),
    "sayso_client.serving": ("remote-tools",),
}


def page(name):
    return PAGES[f"docs/reference/{name}.md"]


def words(*names):
    """Only those that are set as code."""
    code = [text for each in map(page, names) for text in (*each.spans, *(block.text for block in each.blocks))]
    return set(re.findall(r"\w+", " ".join(code)))


@pytest.mark.parametrize("module", product.MODULES)
def test_every_python_name(module):
    assert set(importlib.import_module(module).__all__) - words(*PAGES_OF[module]) == set()


def test_every_option_of_a_definition():
    takers = (sayso.Agent, sayso.Budget, sayso.Breaker, sayso.Preview, sayso.Retry, sayso.ToolCall, sayso.Outcome)
    takers += (sayso.Tool.http, sayso.ask_person, sayso.app_tools, sayso.mcp_tools, sayso.Schedule, sayso.workflow)
    taken = [each for taker in takers for each in inspect.signature(taker).parameters.values()]
    names = {*(each.name for each in taken if each.kind is not each.VAR_KEYWORD), *Options.__annotations__}
    public = {name for name in (*names, *vars(sayso.Context)) if not name.startswith("_")}
    assert public - words(*PAGES_OF["sayso"]) == set()


@pytest.mark.parametrize(("name", "parser"), product.commands().items(), ids=product.commands())
def test_every_command_with_its_flags(name, parser):
    text, named = page("commands").text, rf"`{name}[ `]"
    rows = re.findall(rf"(?m)^\| (?:[^|]*, )?{named}.*", text)
    sections = re.findall(rf"(?ms)^## [\w ]*{named}.*?(?=^## |\Z)", text)
    djangos = migrate.Command().create_parser("", "") if name == "migrate" else product.parser("doctor")
    own = {flag for flag in product.flags(parser) - product.flags(djangos) if flag.startswith("--")}

    assert rows or sections
    assert own - set(re.findall(r"--[a-z-]+", " ".join(rows + sections))) == set()
    for synopsis in re.findall(rf"`{name} ([^`]*)`", " ".join(rows)):
        assert set(re.findall(r"--[a-z-]+", synopsis)) <= own


def test_every_setting():
    assert product.settings() - words("settings") == set()


def test_every_route_and_no_other():
    listed = {span for span in page("api").spans if re.match(r"(GET|POST|PUT|PATCH|DELETE) /", span)}
    assert listed == product.operations().keys()


def test_every_parameter_and_field_of_a_request():
    names = set()
    for operation in product.operations().values():
        names |= {each["name"] for each in operation["parameters"] if each["in"] == "query"}
        for body in re.findall(r"#/components/schemas/(\w+)", str(operation.get("requestBody"))):
            names |= product.openapi()["components"]["schemas"][body]["properties"].keys()
    assert names - words("api") == set()


def test_every_alert():
    assert set(re.findall(r"alert: (\w+)", (ROOT / "deploy/alerts.yml").read_text())) - words("telemetry") == set()
