"""Writes what a worker's agents and tools are to the database. Only workers import agent code."""

import json
from dataclasses import asdict
from typing import Any

from django.db import transaction

from people.models import Installation
from runs import clock
from runs.engine.catalog import Catalog, text_of
from runs.models import AgentVersion, PublishedAgent, PublishedTool
from sayso import Tool, codec
from sayso.agents import Workflow


def lock() -> None:
    """Keep other workers from publishing until the transaction ends."""
    Installation.objects.select_for_update().values("pk").get()


def record_version(catalog: Catalog, name: str) -> None:
    agent = catalog.agents[name]
    made_of = {"text": codec.plain(text_of(agent)), "tools": sorted(agent.tools)}
    made_of["models_used"] = [model.name for model in catalog.models.get(name, [])]
    AgentVersion.objects.get_or_create(agent=name, version=catalog.versions[name], defaults=made_of)


def put_in_force(catalog: Catalog, name: str) -> None:
    """Make this worker's version of an agent, and of its tools, the one that the console shows and new runs get."""
    agent, models = catalog.agents[name], catalog.models.get(name)
    for tool in catalog.tools_of(name):
        _publish_tool(tool)
    described = {
        "kind": "workflow" if isinstance(agent, Workflow) else "model",
        "version": catalog.versions[name],
        "description": agent.description,
        "model": models[0].name if models else "",
        "owner": agent.owner or "",
        "tools": sorted(agent.tools),
        "budget": asdict(agent.budget),
        "input_schema": agent.input.schema if isinstance(agent, Workflow) and agent.input else None,
    }
    PublishedAgent.objects.update_or_create(name=name, defaults=described)


@transaction.atomic
def add_tool(agent: str, tool: Tool) -> None:
    """Publish a tool that was first seen when a workflow called it."""
    lock()
    _publish_tool(tool)
    for published in PublishedAgent.objects.filter(name=agent):
        published.tools = sorted({*published.tools, tool.name})
        published.save(update_fields=["tools"])


def tools_agree(catalog: Catalog, name: str) -> bool:
    """Return whether the published tools promise what this worker's tools of an agent do."""
    own = {tool.name: {"name": tool.name, **_promises(tool)} for tool in catalog.tools_of(name)}
    rows = PublishedTool.objects.filter(name__in=own).values("name", "effect", "reversible", "untrusted", "secret")
    return all(own[row["name"]] == row for row in rows)


def _promises(tool: Tool) -> dict[str, Any]:
    flags = {"reversible": tool.reversible, "untrusted": tool.untrusted}
    return {"effect": tool.effect.value, "secret": list(tool.secret), **flags}


def _publish_tool(tool: Tool) -> None:
    if tool.effect == "read":
        PublishedTool.objects.filter(name=tool.name).exclude(effect="read").update(read_since=clock.now())
    shape = {"description": tool.description, "schema_json": json.dumps(tool.schema), "outside": False}
    shape["result_schema"] = tool.returns and tool.returns.schema
    PublishedTool.objects.update_or_create(name=tool.name, defaults=_promises(tool) | shape)
