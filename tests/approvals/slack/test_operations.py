"""Linked accounts and absences, through a restore, a move and a change of key."""

import pytest
from django.conf import settings
from django.test import override_settings

from approvals.absences.changing import end_away, set_away, unended
from approvals.absences.periods import Period
from approvals.models import SlackAccount
from approvals.slack import linking
from console import environment
from people import keys
from tests.console.operations.conftest import use_empty  # noqa: F401
from tests.console.operations.test_backups import sayso
from tests.support import databases
from tests.support.engine import events


@pytest.fixture
def run(ask, cast):
    """It waits for Abe, who covers Fay and is the only one with a linked account."""
    SlackAccount.objects.exclude(user__username="abe").delete()
    set_away(cast.fay, "fay", "abe", Period.read("tomorrow"))
    return ask()


@pytest.mark.parametrize("has_voted", [False, True])
def test_a_restore_revives_no_absence_or_link_and_keeps_the_votes(
    run, request, engine, cast, shop, slack, tmp_path, has_voted
):
    [message] = slack.inbox("abe")
    if has_voted:
        slack.click("abe", message, "Approve")
    sayso("backup", tmp_path / "backup")
    end_away(cast.fay, "fay")
    linking.unlink(cast.abe, "abe")
    request.getfixturevalue("use_empty")()
    sayso("restore", tmp_path / "backup")
    assert (unended().count(), SlackAccount.objects.count()) == (0, 0)
    slack.click("abe", message, "Approve")
    sayso("release", "--all")
    engine.work(run)
    assert shop.amounts == [77.25] * has_voted
    sayso("audit", "verify")


@pytest.mark.parametrize("change", ["key", pytest.param("move", marks=pytest.mark.full)])
def test_a_stand_ins_message_still_decides(run, request, engine, shop, slack, tmp_path, monkeypatch, change):
    if change == "move":
        databases.use(environment.postgresql(request.getfixturevalue("postgres").create_database(), 60))
        with override_settings(SAYSO_EMBEDDED=False):
            sayso("move", tmp_path)
    else:
        [old], new = keys.configured(), environment.new_key()
        request.addfinalizer(keys.forget)
        monkeypatch.setattr(settings, "SAYSO_KEYS_ARE_GIVEN", True)
        monkeypatch.setattr(settings, "SAYSO_ENCRYPTION_KEYS", [new, old])
        sayso("keys", "rotate")
        monkeypatch.setattr(settings, "SAYSO_ENCRYPTION_KEYS", [new])
    keys.forget()
    slack.click("abe", slack.inbox("abe")[0], "Approve")
    engine.work(run)
    assert (events(run, "approval.decided")[0].data["for_user"], shop.amounts) == ("fay", [77.25])
