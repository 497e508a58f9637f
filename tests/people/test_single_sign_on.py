"""Against a real OpenID Connect provider on loopback."""

from unittest.mock import patch
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from django.test import Client

from people import accounts
from people.models import User
from people.refusals import Misconfigured
from people.signin import totp
from tests.people.visiting import is_in, recorded, sign_in, stored
from tests.support.services import free_port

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
    assert rights("ana-ruiz") == ([], ["managers"])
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
