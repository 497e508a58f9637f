"""The pages and the API of absences."""

from approvals.absences.changing import unended
from people import accounts, teams
from people.models import AdminEvent
from people.roles import COMMAND_LINE
from tests.support.api import problem
from tests.support.engine import events
from tests.support.forms import Page, browser_of, form_on

AWAY = {"stand_in": " Abe ", "until": "tomorrow"}


def test_the_api_sets_reads_and_ends_ones_own_absence(api, ask):
    fay, abe, approval = api("fay"), api("abe"), ask().approval
    absence = fay.send("put", "/me/away", AWAY | {"time_zone": "Asia/Tokyo"}).json()
    assert (absence["stand_in"], absence["until"][10:]) == ("abe", "T15:00:00Z")
    assert api("ada").items("/absences") == [fay.get("/me/away").json()] == [absence]
    decided = abe.post(f"/approvals/{approval.id}/decisions", {"decision": "approve"}).json()
    assert [(each["user"], each["for_user"]) for each in decided["decisions"]] == [("abe", "fay")]
    assert [fay.send("delete", "/me/away").status_code for _ in range(2)] == [204, 204]
    assert problem(fay.get("/me/away"), 404)


def test_the_same_request_again_records_nothing(api):
    fay = api("fay")
    assert fay.send("put", "/me/away", AWAY).json() == fay.send("put", "/me/away", AWAY).json()
    assert AdminEvent.objects.filter(type__startswith="user.away").count() == 1


def test_a_stand_in_must_be_another_enabled_approver(api):
    accounts.set_active(COMMAND_LINE, "fin", active=False)
    fay = api("fay")
    for name in ("val", "fin", "nobody", "a\0b"):
        assert "No enabled approver" in problem(fay.send("put", "/me/away", AWAY | {"stand_in": name}), 422)
    assert "themselves" in problem(fay.send("put", "/me/away", AWAY | {"stand_in": "fay"}), 422)
    assert not unended().exists()


def test_a_narrowed_token_neither_sets_an_absence_nor_gains_by_one(api, ask, away):
    assert "limited to some" in problem(api("fay", agents=["goodwill"]).send("put", "/me/away", AWAY), 403)
    path = f"/approvals/{ask().approval.id}/decisions"
    away("fay", "ada")
    assert problem(api("ada", roles=["operator"]).post(path, {"decision": "approve"}), 403)
    assert problem(api("ada", agents=["other"]).post(path, {"decision": "approve"}), 404)


def test_the_pages_say_for_whom_before_and_after_the_click(engine, signed_in, ask):
    approval, abe = ask().approval, signed_in("abe")
    saved = signed_in("fay").post("/accounts/away/", AWAY | {"seen": "0"}, follow=True)
    assert "Covered by abe until the end of" in saved.text
    assert "Standing in for fay" in abe.get("/accounts/").text
    assert "You stand in for fay" in abe.get("/approvals/").text
    assert "You decide this <strong>for fay</strong>" in abe.get(approval.get_absolute_url()).text
    assert "Approved by abe for fay" in abe.post(approval.get_absolute_url(), {"decision": "approve"}, follow=True).text
    assert "abe has approved this for you" in signed_in("fay").get(approval.get_absolute_url()).text
    engine.work()
    assert "abe for fay approved" in signed_in("val").get(approval.run.get_absolute_url()).text


def test_a_stale_page_changes_nothing_and_keeps_what_was_typed(signed_in, away):
    fay, seen = signed_in("fay"), away("fay", "max").seq
    away("fay", "fin", by="ada")
    assert fay.post("/accounts/away/", {"end": "1", "seen": seen}).status_code == 409
    page = fay.post("/accounts/away/", AWAY | {"seen": seen})
    assert (page.status_code, unended().get().stand_in.username) == (409, "fin")
    assert "out of date: fin covers until" in page.text
    assert 'type="text" name="until" value="tomorrow"' in page.text


def test_with_teams_only_an_admin_is_offered_people_from_other_groups(signed_in, cast):
    def offered(name, path):
        return signed_in(name).get(path).context["approvers"]

    assert offered("fay", "/accounts/away/") == ["abe", "ada", "fin", "max"]
    teams.assign(COMMAND_LINE, "goodwill", "finance")
    assert offered("fay", "/accounts/away/") == ["fin", "max"]
    assert offered("ada", f"/people/absences/{cast.fay.user_id}/") == ["abe", "ada", "fin", "max"]


def test_an_admin_sees_every_absence_and_which_of_them_will_not_work(signed_in, away):
    away("fay", "abe"), away("abe", "fin")
    accounts.set_active(COMMAND_LINE, "fin", active=False)
    page = signed_in("ada").get("/people/absences/").text
    assert "their own stand-in does not cover fay" in page
    assert "fin is no longer an enabled approver" in page


def test_only_an_approver_has_a_stand_in(signed_in):
    assert signed_in("opal").post("/accounts/away/", AWAY).status_code == 403
    assert "stand-in" not in signed_in("opal").get("/accounts/").text


def test_a_vote_counts_only_for_the_person_whom_the_page_named(engine, ask, away):
    approval = ask(600).approval
    away("fay", "abe"), away("fin", "abe")
    for_fay = form_on(browser_of("abe"), approval.get_absolute_url(), "Approve")
    engine.decide("fay", "approve")
    refused = for_fay.send()
    assert (refused.status_code, "would now be for fin" in refused.text) == (409, True)
    Page(refused).form("Approve").send()
    assert [each.data.get("for_user") for each in events(approval.run, "approval.decided")] == [None, "fin"]
