from django.test import Client

from people import accounts
from people.models import AdminEvent, User
from people.signin import link_for
from tests.support.fixtures import PASSWORD


def sign_in(client, name, password=PASSWORD):
    return client.post("/accounts/login/", {"login": name, "password": password})


def test_a_name_signs_in_whatever_its_case_and_spaces(cast):
    client = Client()
    assert sign_in(client, " Abe ").url == "/approvals/"
    assert client.get("/approvals/").status_code == 200


def test_wrong_passwords_are_throttled(cast):
    for _ in range(6):
        sign_in(Client(), "abe", "wrong")
    assert b"Too many failed" in sign_in(Client(), "abe").content


def test_a_link_works_once(cast):
    link, first, second = link_for(User.objects.get(username="abe")), Client(), Client()
    assert first.get(link, follow=True).redirect_chain == [("/approvals/", 302)]
    assert second.get(link).status_code == 403
    assert second.get("/approvals/").url.startswith("/accounts/login/")


def test_disabling_someone_ends_their_sign_in(cast, signed_in):
    client = signed_in("abe")
    accounts.set_active(cast.ada, "abe", active=False)
    assert client.get("/approvals/").url.startswith("/accounts/login/")
    assert client.get("/approvals/", headers={"HX-Request": "true"})["HX-Refresh"] == "true"
    assert sign_in(Client(), "abe").url == "/accounts/inactive/"


def test_a_changed_password_is_on_the_record(signed_in):
    client = signed_in("abe")
    client.post(
        "/accounts/password/", {"oldpassword": PASSWORD, "password1": "a new secret", "password2": "a new secret"}
    )
    assert AdminEvent.objects.filter(type="user.password_set", actor="abe").exists()
    assert client.get("/approvals/").status_code == 200
    assert sign_in(Client(), "abe", "a new secret").url == "/approvals/"


def test_a_form_from_another_site_is_refused(cast):
    client = Client(enforce_csrf_checks=True)
    client.force_login(User.objects.get(username="rae"))
    assert client.post("/runs/new/", {"agent": "any"}).status_code == 403
