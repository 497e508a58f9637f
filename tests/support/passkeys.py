"""Passkeys for tests: a device in software for Django's test client, and Chromium's virtual one for a page."""

import base64
import hashlib
import json
import secrets

import cbor2
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from django.test import Client

from people.accounts import find_user
from people.signin import passkeys
from people.signin.relying_party import RelyingParty

PARTY = RelyingParty("localhost", "http://localhost")
"""What Sayso is to Django's test client, with no public address."""
PRESENT, VERIFIED, SYNCED, HAS_KEY = 0x01, 0x04, 0x18, 0x40


def b64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Device:
    """Holds one passkey, and answers as the WebAuthn standard says, without Sayso's library."""

    def __init__(self, *, counts=True, synced=False, verifies=True, origin=PARTY.origin):
        self.key, self.id = ec.generate_private_key(ec.SECP256R1()), secrets.token_bytes(32)
        self.counts, self.synced, self.verifies, self.origin = counts, synced, verifies, origin
        self.count, self.handle = 0, None

    @property
    def public_key(self):
        point = self.key.public_key().public_numbers()
        return cbor2.dumps({1: 2, 3: -7, -1: 1, -2: point.x.to_bytes(32), -3: point.y.to_bytes(32)})

    def create(self, options):
        """The form's field `credential`, after `navigator.credentials.create`."""
        self.handle = options["user"]["id"]
        data = self._data(options["rp"]["id"], HAS_KEY) + bytes(16) + len(self.id).to_bytes(2) + self.id
        attestation = cbor2.dumps({"fmt": "none", "attStmt": {}, "authData": data + self.public_key})
        return self._answer(clientDataJSON=b64(self._client("create", options)), attestationObject=b64(attestation))

    def get(self, options):
        """The form's field `credential`, after `navigator.credentials.get`."""
        self.count += self.counts
        client, data = self._client("get", options), self._data(options["rpId"])
        signature = self.key.sign(data + hashlib.sha256(client).digest(), ec.ECDSA(hashes.SHA256()))
        parts = {"clientDataJSON": b64(client), "authenticatorData": b64(data), "signature": b64(signature)}
        return self._answer(**parts, userHandle=self.handle)

    def _client(self, kind, options):
        said = {"type": f"webauthn.{kind}", "challenge": options["challenge"], "origin": self.origin}
        return json.dumps(said).encode()

    def _data(self, rp_id, flags=0):
        flags |= PRESENT | VERIFIED * self.verifies | SYNCED * self.synced
        return hashlib.sha256(rp_id.encode()).digest() + bytes([flags]) + self.count.to_bytes(4)

    def _answer(self, **response):
        return json.dumps({"id": b64(self.id), "rawId": b64(self.id), "type": "public-key", "response": response})


def give_passkey(name, party=PARTY, **traits):
    """Add a passkey to someone's account, and return the device that holds it."""
    user, device = find_user(name), Device(**{"origin": party.origin} | traits)
    answer = device.create(passkeys.creation_options(party, "a browser", user))
    passkeys.add(party, "a browser", user, answer, "Phone", "127.0.0.1")
    return device


def local_client():
    """A browser that has Sayso open at `localhost`, where its pages offer passkeys."""
    return Client(headers={"Host": "localhost"})


def touch(device, client=None, page="/accounts/login/", **fields):
    """Press Use a passkey. The answer's `client` is the browser."""
    client = client or local_client()
    options = client.get("/accounts/login/challenge/" + "?halfway" * ("code" in page)).json()
    return client.post(page, {"credential": device.get(options), **fields})


def at_localhost(site):
    """The address of the fixture `site` under the name at which a browser allows passkeys."""
    return site.replace("127.0.0.1", "localhost")


def plug_in(page, **options):
    """Give a page Chromium's virtual authenticator, which is touched as soon as it asks. Return a way to command it."""
    session = page.context.new_cdp_session(page)
    session.send("WebAuthn.enable")
    traits = {"protocol": "ctap2", "transport": "internal", "hasResidentKey": True, "hasUserVerification": True}
    added = session.send("WebAuthn.addVirtualAuthenticator", {"options": traits | {"isUserVerified": True} | options})
    return lambda command, **arguments: session.send(f"WebAuthn.{command}", added | arguments)


def add_in_browser(page, site, name="Phone"):
    """Add a passkey on its page, as someone who has just signed in at `at_localhost(site)` and called `plug_in`."""
    page.goto(f"{at_localhost(site)}/accounts/passkeys/add/")
    page.get_by_label("Name").fill(name)
    page.get_by_role("button", name="Add a passkey").click()
    page.wait_for_url("**/accounts/")
