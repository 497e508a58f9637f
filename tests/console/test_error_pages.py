"""Each error page says what happened, and leads somewhere."""

import pytest
from django.db import OperationalError
from django.test import Client

from console.operations import erasure
from people.models import User
from sayso import workflow


@workflow
def idle(ctx, input):
    return "Done"


def test_a_refusal_says_who_is_signed_in_and_a_wrong_address_leads_to_its_list(signed_in):
    rae = signed_in("rae")
    refused, missing, unusable = rae.get("/policies/"), rae.get("/runs/nothing/"), rae.get("/approvals/together/")
    assert (refused.status_code, "signed in as <strong>rae</strong>" in refused.text) == (403, True)
    assert (missing.status_code, 'href="/runs/">Go to the runs' in missing.text) == (404, True)
    assert (unusable.status_code, unusable["Allow"], "Go to the approvals" in unusable.text) == (405, "POST", True)


def test_a_refused_form_names_the_cause_and_leads_back_only_within_sayso(cast):
    client = Client(enforce_csrf_checks=True)
    client.force_login(User.objects.get(username="rae"))
    assert "A cookie is missing" in client.post("/runs/new/").text
    client.get("/runs/new/")
    stale = client.post("/runs/new/", headers={"Referer": "http://testserver/agents/"}).text
    assert ("out of date" in stale, 'href="http://testserver/agents/">Back to the page' in stale) == (True, True)
    foreign = client.post("/runs/new/", headers={"Origin": "http://other.test", "Referer": "http://other.test/"}).text
    assert ("SAYSO_PUBLIC_URL" in foreign, "other.test" in foreign) == (True, False)


def test_an_erased_run_leads_an_admin_to_its_trail(engine, signed_in):
    run = engine.run(idle)
    erasure.erase(engine.cast.ada, run.id)
    trail = f'href="/audit/runs/{run.id}/"'
    assert [trail in signed_in(name).get(run.get_absolute_url()).text for name in ("ada", "val")] == [True, False]


@pytest.mark.parametrize(("fault", "status"), [(KeyError("private"), 500), (OperationalError("private"), 503)])
def test_a_fault_offers_another_try_and_keeps_its_details_to_the_log(signed_in, monkeypatch, fault, status):
    def fail(*arguments):
        raise fault

    ada = signed_in("ada")
    ada.raise_request_exception = False
    monkeypatch.setattr("console.dashboard.selectors.needs", fail)
    page = ada.get("/")
    assert (page.status_code, ">Try again</a>" in page.text, "private" in page.text) == (status, True, False)
