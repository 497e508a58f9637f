import re
from contextlib import closing

from django.test import Client, override_settings

from people import accounts
from tests.support.receivers import MailServer
from tests.support.services import wait_for
from tests.support.visiting import PASSWORD, is_in, recorded, sign_in

NEW = {"password1": "a new secret", "password2": "a new secret"}


def test_changing_a_password_takes_the_old_one_and_ends_other_sessions(cast):
    here, there = sign_in("abe").client, sign_in("abe").client
    for mistake, advice in [
        ({"oldpassword": "wrong"}, "not your current password"),
        ({"password2": "another"}, "differ"),
        ({"password1": "qwertyuiop", "password2": "qwertyuiop"}, "too common"),
    ]:
        assert advice in here.post("/accounts/password/", {"oldpassword": PASSWORD} | NEW | mistake).text
    assert recorded("user.password_set") == []
    here.post("/accounts/password/", {"oldpassword": PASSWORD} | NEW)
    assert (is_in(here), is_in(there), len(recorded("user.password_set"))) == (True, False, 1)
    assert (is_in(sign_in("abe").client), is_in(sign_in("abe", "a new secret").client)) == (False, True)


def test_a_forgotten_password_is_reset_by_mail_without_telling_who_exists(cast, configure):
    assert "Ask an admin" in Client().get("/accounts/password/forgotten/").text
    configure(PUBLIC_URL="http://sayso.example.com")
    accounts.set_email(cast.ada, "abe", "Abe@example.com")
    stolen = sign_in("abe").client
    for _ in range(5):
        sign_in("abe", "wrong")

    def ask(who):
        return Client().post("/accounts/password/forgotten/", {"who": who})

    with closing(MailServer()) as smtp, override_settings(EMAIL_HOST="127.0.0.1", EMAIL_PORT=smtp.port):
        assert [ask("nobody").status_code for _ in range(4)] == [302, 302, 302, 429]
        assert ask("fay").url == ask(" abe@EXAMPLE.com").url
        [mail] = wait_for(lambda: smtp.messages, "the mail")
    path = re.search(r"http://sayso\.example\.com(\S+)", mail.body)[1]
    assert Client().get(path).status_code == 200  # As a mail scanner does.
    done = Client().post(path, NEW)
    assert (is_in(done.client), is_in(stolen)) == (False, False)
    assert Client().post(path, NEW).status_code == 403
    assert is_in(sign_in("abe", "a new secret").client)


def test_a_reset_link_ends_with_a_change_of_address_or_of_access(cast, signed_in):
    ada = signed_in("ada")

    def toggle():
        for active in (False, True):
            accounts.set_active(cast.ada, "abe", active=active)

    for change in (toggle, lambda: accounts.set_email(cast.ada, "abe", "new@example.com")):
        link = ada.post(f"/people/{cast.abe.user_id}/password-link/").context["link"]
        assert Client().get(link).status_code == 200
        assert Client().get(link.replace("/password/", "/link/")).status_code == 403
        change()
        assert Client().get(link).status_code == 403
