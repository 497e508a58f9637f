"""The API through Django's test client, with a real token."""

import pytest
from django.test import Client

from people.roles import COMMAND_LINE
from people.tokens import add_token


class Api:
    def __init__(self, token):
        self.client = Client(headers={"Authorization": f"Bearer {token}"})

    def get(self, path, **query):
        return self.client.get(f"/api/v1{path}", query)

    def send(self, method, path, body=None, **options):
        return getattr(self.client, method)(f"/api/v1{path}", body or "", content_type="application/json", **options)

    def post(self, path, body=None, **options):
        return self.send("post", path, body, **options)

    def items(self, path, **query):
        """Every item of a list, page after page."""
        page = self.get(path, **query).json()
        return page["items"] + (self.items(path, **query | {"cursor": page["next"]}) if page["next"] else [])


@pytest.fixture
def api(cast):
    """`api("ada")`, or with a narrowed token `api("ada", roles=[...], agents=[...])`."""
    return lambda name, **narrowing: Api(add_token(COMMAND_LINE, name, **narrowing))


def problem(response, status):
    """The detail of a problem document with this status."""
    assert (response.status_code, response["Content-Type"]) == (status, "application/problem+json"), response.content
    assert response.json()["status"] == status
    return response.json()["detail"]


class Customer(Api):
    """A browser with a chat token that `issuer` has asked for."""

    def __init__(self, issuer, agent="support", **terms):
        issued = issuer.post("/chat-tokens", {"agent": agent, **terms})
        assert issued.status_code == 201, issued.content
        self.token, self.last = issued.json()["token"], terms.get("continues")
        super().__init__(self.token)

    def attempt(self, words="Hi.", key="", **more):
        """Send a message as the next turn, and return the response."""
        return self.post("/runs", {"input": words, "continues": self.last, **more}, headers={"Idempotency-Key": key})

    def say(self, words="Hi.", **more):
        """Send a message that must be taken, and return its run's id."""
        response = self.attempt(words, **more)
        assert response.status_code == 201, response.content
        self.last = response.json()["id"]
        return self.last
