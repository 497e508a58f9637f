"""Recorded conversations go through the real model loop, a run for each customer turn: six, or all fifty."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.installations import AGENTS
from tests.support.recordings import DATA, Playback, is_write

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"τ-bench's airline conversations are not in {DATA}.")
SAMPLE = (0, 14, 15, 37, 43, 48)
"""Between them they have each of the writes, failed calls, and call ids that the model used twice."""


def converse(ada, recording):
    """Says each of the customer's turns, approves whatever is asked, and returns the calls that were."""
    run, approved = None, []
    for turn, answer in zip(recording.turns, recording.answers, strict=True):
        run = ada.start("airline", turn, context={"opening": recording.opening}, continues=run)
        while (seen := ada.get(f"/runs/{run}", wait=30))["state"] in ("queued", "running", "waiting"):
            if seen["waiting_on"]:
                approval = ada.get(f"/approvals/{seen['waiting_on']['id']}")
                assert [call for call in recording.ledger if is_write(call[0])] == approved
                approved.append((approval["tool"], approval["args"]))
                ada.decide(approval)
        assert (seen["state"], seen["output"]) == ("completed", answer), seen
    return approved


@pytest.mark.timeout(600)
def test_every_recorded_write_waits_for_approval_and_runs_once(embedded, sized):
    with Playback() as playback:
        tools = [tool | {"effect": "write" if is_write(tool["name"]) else "read"} for tool in playback.tools]
        (embedded.folder / "airline.json").write_text(
            json.dumps({"instructions": playback.instructions, "tools": tools})
        )
        reach = {"OPENAI_BASE_URL": playback.url, "OPENAI_API_KEY": "unused", "AIRLINE_URL": f"{playback.url}/airline"}
        embedded.launch("serve", AGENTS / "airline.py", SAYSO_LEASE_SECONDS="60", **reach)
        recordings = [list(playback.recordings.values())[number] for number in sized(SAMPLE, full=range(50))]
        with ThreadPoolExecutor(4) as customers:
            approved = list(customers.map(lambda recording: converse(embedded.ada, recording), recordings))

    assert playback.departures == []
    assert [recording.ledger for recording in recordings] == [recording.calls for recording in recordings]
    assert approved == [[call for call in recording.calls if is_write(call[0])] for recording in recordings]
    assert (sum(len(each.ledger) for each in recordings), sum(map(len, approved))) == sized((30, 8), full=(282, 58))
    assert {name for calls in approved for name, _ in calls} == {t["name"] for t in tools if t["effect"] == "write"}
    assert playback.replies == sum(len(each.calls) + len(each.answers) for each in recordings)
    assert embedded.sayso("audit", "verify").startswith("Intact")
