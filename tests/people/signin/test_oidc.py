"""Against a real OpenID Connect provider on loopback."""

from unittest.mock import patch
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
import requests
from authlib.integrations.django_client import DjangoOAuth2App
from django.test import Client

from people import accounts, admin_chain
from people.models import User
from people.signin import oidc, totp
from people.signin.relying_party import RelyingParty
from sayso.exceptions import Misconfigured
from tests.people.signin.test_totp import set_up
from tests.support.passkeys import give_passkey, touch
from tests.support.services import free_port
from tests.support.visiting import is_in, recorded, sign_in, stored

pytestmark = pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")  # The provider's.
CALLBACK = "http://sayso.example.com/accounts/sso/callback/"
ROLES = " Staff = requester ; CN=Pay,OU=Teams=Approver, viewer;"


@pytest.fixture(scope="module")
def provider():
    from oidc_provider_mock import run_server_in_thread

    with pytest.MonkeyPatch.context() as changes:
        changes.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")  # For the provider, which otherwise insists on TLS.
        with (
            run_server_in_thread(require_client_registration=True, require_nonce=True) as server,
            httpx.Client(base_url=f"http://localhost:{server.server_port}", trust_env=False) as http,
        ):
            http.registered = http.post("/oauth2/clients", json={"redirect_uris": [CALLBACK]}).json()
            yield http


@pytest.fixture
def arrive(cast, provider, configure):
    """`arrive(sub, **claims)` signs in at the provider, and returns Sayso's answer to the callback."""
    configure(
        PUBLIC_URL="http://sayso.example.com",
        OIDC_ISSUER=f"{provider.base_url}/",
        OIDC_CLIENT_ID=provider.registered["client_id"],
        OIDC_CLIENT_SECRET=provider.registered["client_secret"],
        OIDC_CLAIMS="groups, realm.roles",
        OIDC_ROLES=ROLES,
        OIDC_GROUPS="CN=Pay,OU=Teams=Finance; night=on-call",
    )

    def sign_on(sub, *, form=None, meddle=lambda url: url, **claims):
        provider.put(f"/users/{sub}", json=claims).raise_for_status()
        away = (client := Client()).get("/accounts/sso/", {"next": "/runs/"}).url
        assert parse_qs(urlsplit(away).query)["code_challenge_method"] == ["S256"]
        back = provider.post(meddle(away), data=form or {"sub": sub}).headers["location"]
        return client.get(back)

    return sign_on


def rights(name):
    user = accounts.find_user(name)
    return user.roles, sorted(user.as_actor().groups)


def test_roles_and_mapped_groups_follow_the_claims_at_every_sign_in(arrive, cast):
    totp.require(cast.ada, ["approver"])
    ana = {"preferred_username": "Ana Ruiz", "email": "ana@example.com", "email_verified": True}
    answer = arrive("s1", **ana, groups=["cn=pay,ou=teams", "admin", "managers", {}], realm={"roles": "STAFF"})
    assert (answer.url, is_in(answer.client)) == ("/runs/", True)
    assert rights("ana-ruiz") == (["requester", "viewer", "approver"], ["finance"])
    assert recorded("signin.succeeded")[0]["method"] == "single sign-on"
    assert not any(word in stored() for word in ("eyJ", "access_token", "refresh_token"))

    accounts.set_user(cast.ada, "ana-ruiz", roles=["admin"], groups=["finance", "managers"])
    arrive("s1", **ana | {"preferred_username": "renamed", "email": "ruiz@example.com"}, groups=["staff", "night"])
    assert rights("ana-ruiz") == (["requester"], ["managers", "on-call"])
    assert accounts.find_user("ana-ruiz").email == "ruiz@example.com"

    assert "no role in Sayso" in arrive("s1", **ana).text
    assert rights("ana-ruiz") == (["requester"], ["managers", "on-call"])
    accounts.set_active(cast.ada, "ana-ruiz", active=False)
    assert arrive("s1", **ana, groups=["staff"]).url == "/accounts/inactive/"


def test_neither_a_name_nor_an_unverified_address_claims_an_account(arrive, cast):
    accounts.set_email(cast.ada, "ada", "ada@example.com")
    for name in ("fay", "fin"):
        accounts.set_email(cast.ada, name, "finance@example.com")
    before = list(User.objects.order_by("id").values())
    for claims in [
        {"preferred_username": "ADA"},
        {"email": "ada@example.com"},
        {"email": "ada@example.com", "email_verified": "false"},
        {"email": "finance@example.com", "email_verified": True},
    ]:
        answer = arrive("s2", **claims, groups=["staff"])
        assert ("Another account here" in answer.text, is_in(answer.client)) == (True, False)
    assert "your subject at the provider is s2" in arrive("s2", groups=["guests"]).text
    assert list(User.objects.order_by("id").values()) == before


def test_a_verified_address_or_an_admin_links_an_account_which_then_has_no_password(arrive, cast, configure, signed_in):
    configure(OIDC_ROLES="")
    accounts.set_email(cast.ada, "abe", "abe@example.com")
    assert is_in(arrive("s3", email="ABE@example.com", email_verified=True).client)
    assert (rights("abe"), is_in(sign_in("abe").client)) == ((["approver"], []), False)
    assert arrive("s4", email="abe@example.com", email_verified=True).status_code == 403

    ada, page = signed_in("ada"), f"/people/{cast.val.user_id}/"
    assert "linked to abe already" in ada.post(page, {"roles": ["viewer"], "subject": "s3"}).text
    ada.post(page, {"roles": ["viewer"], "subject": " s4 "})
    val = arrive("s4").client
    assert val.get("/accounts/").context["person"].username == "val"
    ada.post(page, {"roles": ["viewer"], "subject": ""})
    assert not is_in(val)


def thin_token(*left_out):
    """Takes claims out of the ID token once it is checked, so that only the user information has them."""
    parse = DjangoOAuth2App.parse_id_token

    def thinned(*arguments, **options):
        return {name: value for name, value in parse(*arguments, **options).items() if name not in left_out}

    return patch.object(DjangoOAuth2App, "parse_id_token", thinned)


def everyone():
    return list(User.objects.order_by("id", "groups").values(*[each.name for each in User._meta.fields], "groups"))


def test_okta_verifies_an_address_only_in_the_user_information(arrive, cast, configure):
    configure(OIDC_CLAIMS="groups")
    accounts.set_email(cast.ada, "abe", "abe@example.com")
    with thin_token("email_verified"):
        answer = arrive("okta", email="abe@example.com", email_verified=True, groups=["staff"])
    assert answer.client.get("/accounts/").context["person"].username == "abe"


def test_a_claim_that_only_the_user_information_has_counts_beside_the_tokens(arrive):
    with thin_token("groups"):
        arrive("s6", email="a@example.com", email_verified=True, groups=["night"], realm={"roles": ["staff"]})
    assert rights("a@example.com") == (["requester"], ["on-call"])


def test_failing_user_information_costs_only_the_verification_of_an_address(arrive, configure):
    configure(OIDC_CLAIMS="groups")
    with patch.object(DjangoOAuth2App, "userinfo", side_effect=requests.HTTPError("401")):
        assert is_in(arrive("s7", preferred_username="ana", email="ana@example.com", groups=["staff"]).client)
    assert accounts.find_user("ana").email == ""


@pytest.mark.parametrize(
    ("said", "is_verified"),
    [
        ({"xms_edov": True}, True),
        ({"xms_edov": "1"}, True),
        ({"xms_edov": False}, False),
        ({"xms_edov": True, "email_verified": False}, False),
    ],
)
def test_entra_id_verifies_an_address_with_xms_edov(arrive, said, is_verified):
    arrive("entra", preferred_username="ana", email="ana@example.com", groups=["staff"], **said)
    assert accounts.find_user("ana").email == ("ana@example.com" if is_verified else "")


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_groups_that_entra_id_leaves_out_are_not_taken_for_none(arrive, configure, overage):
    configure(OIDC_ROLES="platform=admin; *=requester")
    arrive("many", preferred_username="ana", groups=["platform", "night"])
    answer = arrive("many", preferred_username="ana", **overage)
    assert ("more than 200 groups" in answer.text, is_in(answer.client)) == (True, False)
    assert rights("ana") == (["requester", "admin"], ["on-call"])

    configure(OIDC_CLAIMS="roles")
    assert is_in(arrive("many", roles=["platform"], **overage).client)


def test_a_refused_sign_on_changes_nothing(arrive, cast):
    accounts.set_email(cast.ada, "ada", "ada@example.com")
    before = everyone(), admin_chain.authority()
    answer = arrive("s8", email="ada@example.com", email_verified=True, groups=["night"])
    assert ("no role in Sayso" in answer.text, is_in(answer.client)) == (True, False)
    assert (everyone(), admin_chain.authority()) == before
    assert is_in(sign_in("ada").client)


def test_an_account_with_an_authenticator_is_linked_only_once_its_code_is_given(arrive, cast):
    accounts.set_email(cast.ada, "abe", "abe@example.com")
    _, spare = set_up(sign_in("abe").client)
    before = everyone()
    browser = arrive("s9", email="abe@example.com", email_verified=True, groups=["staff"]).client
    browser.post("/accounts/code/", {"code": "wrong"})
    assert (everyone(), is_in(browser)) == (before, False)

    browser.post("/accounts/code/", {"code": spare[0]})
    abe = accounts.find_user("abe")
    assert (is_in(browser), abe.sso_subject, abe.roles, abe.has_usable_password()) == (True, "s9", ["requester"], False)


def test_an_answer_that_was_not_asked_for_or_goes_wrong_signs_nobody_in(arrive, provider, configure, caplog):
    def refused(answer, advice, status=403):
        assert (answer.status_code, advice in answer.text, is_in(answer.client)) == (status, True, False), answer.text

    staff = {"sub": "s5", "groups": ["staff"]}
    refused(arrive(**staff, form={"action": "deny"}), "you cancelled")
    refused(arrive(**staff, meddle=lambda url: url.replace("state=", "state=x")), "begun in another browser")
    refused(arrive(**staff, meddle=lambda url: url.replace("nonce=", "nonce=x")), "not accepted")
    refused(arrive(**staff, aud="another-client"), "not accepted")
    refused(arrive(**staff, iss="https://another.example.com"), "not accepted")
    [key] = provider.get("/jwks").json()["keys"]
    other = {"keys": [key | {"n": key["n"][:20] + key["n"][20:40][::-1] + key["n"][40:]}]}
    with patch("authlib.integrations.django_client.DjangoOAuth2App.fetch_jwk_set", return_value=other):
        refused(arrive(**staff), "not accepted")
    refused(Client().get(CALLBACK), "begun in another browser")
    configure(OIDC_CLIENT_SECRET="wrong")
    refused(arrive(**staff), "SAYSO_OIDC_CLIENT_ID and its secret")
    configure(OIDC_ISSUER=f"http://127.0.0.1:{free_port()}")
    refused(Client().get("/accounts/sso/"), "check SAYSO_OIDC_ISSUER", 503)
    assert all(cause in caplog.text for cause in ("nonce", "aud", "iss", "bad_signature"))
    assert recorded("signin.failed")[0]["reasons"] == {"single sign-on refused": 1}


@pytest.mark.parametrize(
    ("variable", "advice"),
    [
        ({"OIDC_CLIENT_ID": ""}, "set both"),
        ({"OIDC_ISSUER": "http://id.example.com"}, "must start with https://"),
        ({"OIDC_ROLES": "staff=aprover"}, "In SAYSO_OIDC_ROLES: .*Did you mean 'approver'"),
        ({"OIDC_GROUPS": "finance"}, "takes pairs"),
        ({"OIDC_ROLE": "a=admin"}, "no setting SAYSO_OIDC_ROLE.*SAYSO_OIDC_ROLES"),
        ({"SESSION_HOURS": "nan"}, "number of hours"),
    ],
)
def test_a_bad_setting_is_named(configure, variable, advice):
    with pytest.raises(Misconfigured, match=advice):
        configure(**{"OIDC_ISSUER": "https://id.example.com", "OIDC_CLIENT_ID": "sayso"} | variable)


def test_a_passkey_neither_bypasses_the_provider_nor_outlives_the_link_to_it(arrive, cast, configure):
    arrive("s1", preferred_username="ana", groups=["staff"])
    configure(PUBLIC_URL="http://sayso.localhost")
    device = give_passkey("ana", RelyingParty("sayso.localhost", "http://sayso.localhost"))
    answer = touch(device)
    assert not is_in(answer.client)
    assert "Your account signs in through single sign-on" in answer.text
    oidc.link_identity(cast.ada, "ana", "")
    assert not is_in(touch(device).client)
    assert recorded("passkey.removed")[0]["reason"] == "no longer linked to that identity"
