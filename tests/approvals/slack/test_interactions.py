import pytest
from django.db import connection

from approvals.absences.changing import set_away
from approvals.absences.periods import Period
from approvals.audit.findings import describe
from approvals.audit.search import Search
from approvals.models import Approval, SlackAccount, SlackClick
from approvals.slack import clicks, interactions
from people import accounts, teams
from people.roles import COMMAND_LINE
from runs.journal import locked
from sayso import workflow
from tests.approvals.slack.conftest import policy, under_full
from tests.support.engine import at, events, in_thread, output
from tests.support.slack import buttons, words


def votes(run):
    return [(each.actor, each.data["decision"]) for each in events(run, "approval.decided")]


def test_approve_goes_on_the_record_as_from_slack_and_every_copy_is_rewritten(ask, engine, shop, slack, send):
    run = ask()
    assert slack.click("fay", slack.inbox("fay")[0], "Approve") == {}
    engine.work()
    send()
    [vote] = events(run, "approval.decided")
    assert (vote.actor, vote.data["via"], shop.amounts) == ("fay", "Slack", [77.25])
    for [message] in map(slack.inbox, ("fay", "fin")):
        assert "Approved by fay in Slack.\nIt has run." in words(message)
        assert buttons(message) == ["Open in Sayso"]


def test_reject_takes_a_reason_that_the_agent_reads(ask, engine, slack, only_fay):
    run = ask()
    slack.click("fay", slack.inbox("fay")[0], "Reject")
    assert votes(run) == []
    assert slack.submit("fay", "Too <much>.") == {}
    assert output(engine.work(run)) == "Rejected by fay: Too <much>."


def test_asking_for_changes_needs_words(ask, slack, send):
    run = ask()
    slack.click("fay", slack.inbox("fay")[0], "Ask for changes")
    assert slack.submit("fay", "  ")["response_action"] == "errors"
    slack.submit("fay", "Make it 50.")
    send()
    assert votes(run) == [("fay", "revise")]
    assert "Changes requested by fay" in words(slack.inbox("fin")[0])


def test_a_reason_typed_too_late_stays_in_its_form(ask, engine, slack, only_fay):
    run = ask()
    slack.click("fay", slack.inbox("fay")[0], "Reject")
    engine.decide("fin", "approve")
    assert "already approved" in slack.submit("fay", "No.")["errors"]["text"]
    assert votes(run) == [("fin", "approve")]


def test_a_form_that_cannot_open_is_reported_privately(ask, slack, move_clock, only_fay):
    ask()
    payload = slack.click_payload("fay", slack.inbox("fay")[0], "Reject")
    move_clock(seconds=4)
    slack.receive(payload)
    assert "did not open" in slack.private[0].text


@pytest.mark.parametrize(
    ("choices", "label", "answer"),
    [
        (None, "Answer", "Blue"),
        under_full(["Red", "Blue"], "Blue", "Blue"),
        (["Red", "Blue " * 9], "Choose 2", "Blue " * 9),
    ],
)
def test_a_question_is_answered(engine, slack, send, choices, label, answer):
    @workflow
    def curious(ctx, input):
        return ctx.ask("Which colour?", choices)

    run = engine.run(curious, policies=policy("decide_from: [slack]", "agents: [curious]", tools="ask_person"))
    send()
    slack.click("abe", slack.inbox("abe")[0], label)
    if not choices:
        assert "Which colour?" in words(slack.modals[0])
        slack.submit("abe", answer)
    assert output(engine.work(run)) == answer


def test_a_quorum_shows_its_progress_and_one_person_is_one_vote(ask, engine, shop, slack, send):
    run = ask("quorum: 2")
    payload = slack.click_payload("fay", slack.inbox("fay")[0], "Approve, as one of 2")
    slack.receive(payload)
    slack.receive(payload)
    send()
    assert votes(run) == [("fay", "approve")]
    assert buttons(slack.inbox("fay")[0]) == ["Open in Sayso"]
    assert "decided nothing" not in words(slack.inbox("fay")[0])
    assert "and has that of fay" in words(slack.inbox("fin")[0])
    slack.click("fin", slack.inbox("fin")[0], "Approve")
    engine.work()
    assert shop.amounts == [77.25]


def test_a_retry_does_not_cast_a_vote_again_that_was_taken_back(ask, engine, slack, only_fay):
    run = ask("quorum: 2")
    payload = slack.click_payload("fay", slack.inbox("fay")[0], "Approve")
    slack.receive(payload)
    engine.decide("fay", "retract")
    slack.receive(payload)
    assert votes(run) == [("fay", "approve"), ("fay", "retract")]


def test_an_old_message_decides_nothing_once_the_call_is_asked_again(ask, engine, shop, slack, send):
    run = ask()
    [old] = slack.inbox("fin")
    engine.decide("fay", "approve")
    shop.paid["A1"] = 900.0
    engine.work()
    slack.click("fin", old, "Approve")
    send()
    first, second = slack.inbox("fin")
    assert votes(run) == [("fay", "approve")]
    assert "Superseded" in words(first)
    assert "decided nothing" in words(first)
    assert "Asked again" in words(second)
    assert "Approve" in buttons(second)


def test_a_new_warning_stops_the_click_and_is_then_shown(ask, engine, shop, slack, send, only_fay):
    run = ask()
    [message] = slack.inbox("fay")
    engine.work(engine.start(shop.goodwill, 77.25))
    slack.click("fay", message, "Approve")
    send()
    assert votes(run) == []
    message = slack.inbox("fay")[0]
    assert "Asked twice" in words(message)
    assert "A warning had come up" in words(message)
    slack.click("fay", message, "Approve")
    [vote] = events(run, "approval.decided")
    assert vote.data["warnings"] == ["Another request for this same action has not run yet. Both would."]


@pytest.mark.parametrize(("who", "told"), [("fin", "sent to someone else"), ("max", "link your Slack account")])
def test_someone_elses_click_is_refused_privately(ask, slack, send, who, told):
    run = ask()
    [message] = slack.inbox("fay")
    slack.click(who, message, "Approve")
    send()
    [reply] = slack.private
    assert (reply.member, reply.response_type, reply.replace_original) == (f"U0{who.upper()}", "ephemeral", False)
    assert told in reply.text
    assert (votes(run), slack.inbox("fay")) == ([], [message])


def test_a_button_cannot_be_altered_or_moved_and_counts_only_in_its_workspace(ask, engine, shop, slack, send, only_fay):
    runs = [ask(), engine.work(engine.start(shop.goodwill, 900))]
    send()
    first, second = slack.inbox("fay")
    reject, other = (slack.click_payload("fay", each, "Reject")["actions"][0] for each in (first, second))
    payload = slack.click_payload("fay", first, "Approve")
    [approve] = payload["actions"]
    values = [
        reject["value"].replace("reject", "approve"),
        approve["value"].replace(approve["value"].split()[1], other["value"].split()[1]),
        "é nonsense",
    ]
    for value in values:
        slack.receive(payload | {"actions": [approve | {"value": value}]})
    slack.receive(payload | {"container": payload["container"] | {"message_ts": second["ts"]}})
    slack.receive(payload | {"team": {"id": "T0OTHER"}})
    assert ([votes(run) for run in runs], len(slack.private)) == ([[], []], 5)


@pytest.mark.parametrize("change", ["group", under_full("disabled"), "policy"])
def test_rights_and_the_policy_are_those_of_the_moment_of_the_click(ask, engine, slack, send, change, only_fay):
    run = ask()
    [message] = slack.inbox("fay")
    if change == "policy":
        engine.set_policies(policy("approvers: [finance]"))
    elif change == "group":
        accounts.set_member(COMMAND_LINE, "finance", "fay", belongs=False)
    else:
        accounts.set_active(COMMAND_LINE, "fay", active=False)
    slack.click("fay", message, "Approve")
    send()
    [message] = slack.inbox("fay")
    assert (votes(run), buttons(message)) == ([], ["Open in Sayso"])
    assert slack.private or "decided nothing" in words(message)  # Disabling someone also unlinks them.
    assert "77.25" not in words(message)


@pytest.mark.full
def test_a_click_past_the_deadline_decides_nothing(ask, slack, move_clock, only_fay):
    run = ask("timeout: 1h")
    move_clock(hours=1)
    slack.click("fay", slack.inbox("fay")[0], "Approve")
    assert (votes(run), Approval.objects.get().state) == ([], "expired")


def test_a_delayed_call_can_be_stopped(ask, engine, shop, slack, send):
    run = ask("delay: 10m")
    slack.click("fay", slack.inbox("fay")[0], "Approve")
    engine.work()
    send()
    slack.click("fin", slack.inbox("fin")[0], "Stop")
    engine.after(minutes=11)
    send()
    assert shop.amounts == []
    assert "fin stopped the call" in words(slack.inbox("fay")[0])
    assert events(run, "call.refused")[0].data["via"] == "Slack"
    found = {each.title: each.notes for each in describe(Search(person="fin").page()[0])}
    assert found["fin stopped refund during its delay"] == ["goodwill", "through Slack"]


def test_a_teams_call_reaches_only_its_members_and_only_while_they_are(engine, shop, slack, send):
    engine.load(shop.goodwill, policies=policy("decide_from: [slack]"))
    teams.assign(COMMAND_LINE, "goodwill", "finance")
    accounts.set_member(COMMAND_LINE, "finance", "rae", belongs=True)
    engine.cast.rae = accounts.find_user("rae").as_actor()
    run = engine.work(engine.start(shop.goodwill, 77.25))
    send()
    assert [len(slack.inbox(name)) for name in ("fay", "fin", "abe")] == [1, 1, 0]
    [message] = slack.inbox("fay")
    accounts.set_member(COMMAND_LINE, "finance", "fay", belongs=False)
    slack.click("fay", message, "Approve")
    assert votes(run) == []
    slack.click("fin", slack.inbox("fin")[0], "Approve")
    send()
    assert votes(run) == [("fin", "approve")]
    assert words(slack.inbox("fay")[0]).startswith("No longer yours\nYou may no longer decide this.")


def test_a_stand_ins_click_counts_only_for_the_person_whom_the_message_named(ask, engine, cast, slack, send):
    SlackAccount.objects.exclude(user__username="abe").delete()
    for name in ("fay", "fin"):
        set_away(getattr(cast, name), name, "abe", Period.read("tomorrow"))
    run = ask("quorum: 2")
    [message] = slack.inbox("abe")
    assert "You decide this for fay" in words(message)
    engine.decide("fay", "approve")
    slack.click("abe", message, "Approve")
    send()
    assert votes(run) == [("fay", "approve")]
    [message] = slack.inbox("abe")
    assert "You decide this for fin" in words(message)
    slack.click("abe", message, "Approve")
    assert events(run, "approval.decided")[1].data["for_user"] == "fin"


@pytest.mark.on_postgresql
def test_a_click_is_acknowledged_while_its_run_is_locked(ask, slack, only_fay):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has one writer, so storing the click waits for the lock.")
    run = ask()
    payload = slack.click_payload("fay", slack.inbox("fay")[0], "Approve")
    with locked(run.id):
        assert in_thread(interactions.handle, payload).result(30) == {}
        assert votes(run) == []
    clicks.finish()
    assert votes(run) == [("fay", "approve")]


@pytest.mark.full
def test_a_reject_form_opens_without_holding_up_the_acknowledgement(ask, slack, only_fay):
    ask()
    slack.open.clear()
    assert in_thread(interactions.handle, slack.click_payload("fay", slack.inbox("fay")[0], "Reject")).result(30) == {}
    assert slack.modals == []
    slack.open.set()
    clicks.finish()
    assert len(slack.modals) == 1


def _die():
    raise RuntimeError("a private reason")


@pytest.mark.parametrize("is_unlinked", [False, under_full(True)])
def test_an_acknowledged_decision_outlives_its_process(ask, slack, move_clock, caplog, is_unlinked, only_fay):
    run = ask()
    slack.click("fay", slack.inbox("fay")[0], "Reject")
    with at("slack:acknowledged", _die):
        slack.submit("fay", "a private reason")
    assert votes(run) == []
    assert b"private" not in bytes(SlackClick.objects.get().sealed) + caplog.text.encode()
    if is_unlinked:
        SlackAccount.objects.filter(user__username="fay").delete()
    move_clock(seconds=11)
    clicks.settle_abandoned()
    clicks.finish()
    assert (votes(run), SlackClick.objects.count()) == ([] if is_unlinked else [("fay", "reject")], 0)


def test_a_passkey_that_the_policy_has_since_come_to_want_stops_the_click(ask, engine, slack, only_fay):
    run = ask()
    engine.set_policies(policy("approvers: [finance]", "decide_from: [slack]", "confirm: passkey"))
    slack.click("fay", slack.inbox("fay")[0], "Approve")
    assert votes(run) == []


def test_an_outside_agent_is_allowed_by_a_click(engine, api, slack, send, only_fay):
    engine.set_policies(policy("decide_from: [slack]"))
    agent = api("rae")
    body = {"agent": "bot", "thread": "t", "key": "k", "tool": "refund", "args": {"amount": 5}}
    action = agent.post("/actions", body).json()
    send()
    slack.click("fay", slack.inbox("fay")[0], "Approve")
    assert agent.get(f"/actions/{action['id']}").json()["state"] == "allowed"
