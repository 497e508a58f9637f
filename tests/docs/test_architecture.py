"""The architecture's tour of one refund matches the code."""

import re
import runpy

import pytest

from runs.models import Event
from sayso.testing import approve, call, sandbox
from tests.docs.pages import PAGES, ROOT

TEXT = PAGES["docs/architecture.md"].text
NAMED = re.findall(r"`(\w+)`\s+in\s+`([\w/]+\.py)`", TEXT + PAGES["docs/internals.md"].text)


def test_the_tutorials_refund_has_the_events_that_the_page_lists(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    support = runpy.run_path(ROOT / "examples/first_agent/agents.py")["support"]
    replies = [call("get_order", order_id="1001"), call("refund", order_id="1001", amount=480), "Refunded."]
    with sandbox() as sayso:
        sayso.run(support, "Please refund order 1001 in full.", model=replies, decisions=[approve()])
        stored = [(each.type, str(each.step or "")) for each in Event.objects.order_by("seq")]
    assert re.findall(r"(?m)^\| `(\w+\.\w+)` \| (\d*) ?\|", TEXT) == stored


@pytest.mark.parametrize(("name", "file"), sorted(set(NAMED)))
def test_a_function_or_class_is_in_the_file_that_the_page_names(name, file):
    assert re.search(rf"\b(def|class) {name}\b", (ROOT / file).read_text())
