"""Who is told of a team's runs."""

import pytest
from django.core.management import call_command

from approvals.gate import BACKENDS
from approvals.models import ALL_TEAMS, Channel, Delivery, Destination
from approvals.notifications import destinations, outbox
from people import accounts, teams
from people.roles import COMMAND_LINE
from runs.control import operating
from sayso import tool, workflow
from sayso.exceptions import Forbidden, Invalid
from tests.support.visiting import recorded


@tool
def pay():
    pass


@workflow
def helper(ctx, input):
    ctx.call(pay)


@pytest.fixture
def billing(engine, cast):
    """Max, Fay and Fin are in the team, and so is the operator Oli. Max is also one of the managers, as Moe is."""
    for name, role, group in (("oli", "operator", "finance"), ("moe", "approver", "managers")):
        accounts.add_user(COMMAND_LINE, name, roles=[role], groups=[group], email=f"{name}@example.com")

    def start(policies=None, delegates=False, **options):
        @workflow(team="finance", **options)
        def biller(ctx, input):
            ctx.delegate(helper, 1) if delegates else ctx.call(pay)

        engine.load(biller, helper, policies=policies)
        return engine.work(engine.start(biller, by="max"))

    return start


@pytest.fixture
def add(cast, receiver):
    def add(channel, audience):
        url = receiver.url if channel is Channel.WEBHOOK else receiver.chat_url
        return destinations.add(cast.ada, channel, url, audience=audience)[0]

    return add


def told():
    return set(Delivery.objects.filter(state="sent").values_list("destination__audience", flat=True))


@pytest.mark.parametrize("channel", [Channel.CHAT, Channel.WEBHOOK])
@pytest.mark.parametrize("delegates", [False, True])
def test_a_shared_destination_hears_of_a_team_only_if_it_was_given_that_team(billing, add, send, channel, delegates):
    wanted = {"team:finance", ALL_TEAMS, "group:finance", "user:fay"}
    for audience in wanted | {"", "team:managers", "group:managers", "user:abe", "user:moe"}:
        add(channel, audience)
    billing(delegates=delegates)
    send()
    assert told() == wanted


def test_a_teams_destination_hears_nothing_of_an_agent_with_no_team(billing, engine, add, send):
    for audience in ("", "team:finance", ALL_TEAMS):
        add(Channel.WEBHOOK, audience)
    engine.run(helper)
    send()
    assert told() == {"", ALL_TEAMS}


def test_a_teams_webhook_gets_its_endings_and_no_seal(billing, engine, add, send, receiver):
    add(Channel.WEBHOOK, "team:finance")
    billing("policies: [{name: all, then: allow}]")
    outbox.tell_sealed("seal")
    send()
    assert receiver.seen("type") == ["run.ended"]


def test_any_approver_and_the_reminder_mean_those_in_the_team(billing, smtp, send, move_clock):
    billing("policies: [{name: ask, then: ask, timeout: 4h}]")
    send()
    assert smtp.take() == ["fay", "fin", "max"]
    move_clock(hours=3.5)
    send()
    assert smtp.take() == ["fay", "fin", "max"]


def test_a_group_outside_the_team_is_told_what_a_policy_puts_to_it(billing, add, send):
    for audience in ("", "group:managers", "user:moe", "user:abe"):
        add(Channel.CHAT, audience)
    billing("policies: [{name: ask, then: ask, approvers: [managers]}]")
    send()
    assert told() == {"group:managers", "user:moe"}


@pytest.mark.parametrize(("owner", "mailed"), [(None, ["ada", "oli"]), ("managers", ["max"]), ("none", ["ada", "oli"])])
def test_trouble_is_told_to_owners_in_the_team_or_else_to_its_operators(billing, cast, smtp, add, send, owner, mailed):
    add(Channel.CHAT, "group:managers")
    run = billing(owner=owner)
    send()
    smtp.take()
    operating.pause(cast.ada, run.id, BACKENDS)
    send()
    assert smtp.take() == mailed
    assert "group:managers" not in told()


def test_a_schedules_trouble_stays_in_its_team(billing, smtp, add, send):
    billing("policies: [{name: all, then: allow}]")
    add(Channel.CHAT, "")
    outbox.tell_of_schedule("biller", "schedule.missed", "today")
    send()
    assert told() == {"user:ada", "user:oli"}


@pytest.mark.parametrize("channel", [Channel.CHAT, Channel.WEBHOOK])
def test_a_retry_is_dropped_once_the_agent_has_joined_a_team(billing, engine, add, send, receiver, move_clock, channel):
    add(channel, "")
    receiver.statuses = [500]
    engine.run(helper)
    send()
    teams.assign(COMMAND_LINE, "helper", "finance")
    move_clock(minutes=2)
    send()
    assert (len(receiver.requests), Delivery.objects.get().state) == (1, "dropped")


def test_an_admin_gives_a_destination_a_team_on_its_page(billing, add, send, signed_in):
    billing()
    page = add(Channel.CHAT, "").get_absolute_url()
    assert '<option value="team:finance">' in signed_in("ada").get(page).text
    signed_in("ada").post(f"{page}team/", {"audience": "team:finance"})
    send()
    assert told() == {"team:finance"}
    assert recorded("destination.team_set")[0]["told_of"] == "the team finance"


def test_the_command_gives_a_webhook_a_team(cast, receiver):
    call_command("webhook", "add", receiver.url, "--team", "Finance")
    hook = Destination.objects.get()
    audiences = [hook.audience]
    for option in ("--all-teams", "--no-team"):
        call_command("webhook", "team", hook.id, option)
        audiences.append(Destination.objects.get().audience)
    assert audiences == ["team:finance", ALL_TEAMS, ""]


def test_a_team_is_refused_from_others_for_a_persons_destination_and_if_it_is_no_group(cast, add):
    shared, own = add(Channel.CHAT, ""), add(Channel.CHAT, "user:abe")
    with pytest.raises(Forbidden):
        destinations.set_team(cast.opal, shared.id, "team:finance")
    with pytest.raises(Invalid, match="takes no team"):
        destinations.set_team(cast.ada, own.id, "team:finance")
    with pytest.raises(Invalid, match="Did you mean 'finance'"):
        destinations.set_team(cast.ada, shared.id, "team:finanse")
