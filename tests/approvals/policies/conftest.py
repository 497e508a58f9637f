import json
from pathlib import Path

import pytest

from approvals.policies import files, store
from runs.models import PublishedAgent, PublishedTool

TOOLS = {
    "get_order": ("read", {"order_id": {"type": "string"}}),
    "refund": ("write", {"order_id": {"type": "string"}, "amount": {"type": "number"}}),
    "send_email": ("write", {"to": {"type": "string"}, "kind": {"type": "string", "enum": ["receipt", "apology"]}}),
}


@pytest.fixture
def published(db):
    """What a worker would have said of a small shop."""
    PublishedAgent.objects.create(name="support", kind="workflow", version="1", tools=list(TOOLS))
    for name, (effect, properties) in TOOLS.items():
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        PublishedTool.objects.create(name=name, effect=effect, schema_json=json.dumps(schema))


@pytest.fixture
def example(cast, published):
    """example.yaml, saved as version 1."""
    return store.save(cast.ada, files.parse(Path(__file__).with_name("example.yaml").read_bytes())).rules
