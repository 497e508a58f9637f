"""Awkward text in every field of every form and filter, found by following the console's own links."""

import re
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urljoin, urlsplit

from hypothesis import given
from hypothesis import strategies as st

from people.accounts import add_user
from people.roles import COMMAND_LINE
from tests.fuzzing.seeded import seeded, typed

# These sign the visitor out, or send to an address that was typed.
LEFT_ALONE = ("/accounts/", "/notifications/", "/static/")


class Page(HTMLParser):
    """Its links and its forms, each as a method, a path and the fields that it would send."""

    def __init__(self, path, html):
        super().__init__()
        self.path, self.requests, self._fields = path, [], {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self._fields = self._add(given.get("method", "get"), given.get("action", ""))
        elif link := (given.get("href") if tag == "a" else given.get("hx-get")):
            self._add("get", link)
        elif tag in ("input", "textarea", "select", "button") and given.get("name"):
            self._fields.setdefault(given["name"], given.get("value") or "")

    def _add(self, method, link):
        address = urlsplit(urljoin(self.path, link))
        fields = dict(parse_qsl(address.query))
        if not (address.scheme or address.netloc or address.path.startswith(LEFT_ALONE)):
            self.requests.append((method.lower(), address.path, fields))
        return fields


def kind_of(method, path, fields):
    return method, re.sub(r"[^/]*\d[^/]*", "ID", path), *sorted(fields)


def explore(client):
    found, queue = {}, [("get", "/", {})]
    while queue:
        method, path, fields = request = queue.pop(0)
        if found.setdefault(kind_of(*request), request) is request and method == "get":
            response = client.get(path, fields)
            assert response.status_code < 500, request
            if not response.streaming and response["Content-Type"].startswith("text/html"):
                queue += Page(path, response.text).requests
    return [request for request in found.values() if request[2].keys() - {"csrfmiddlewaretoken"}]


def test_no_field_of_any_page_can_cause_a_server_error(world, signed_in):
    world.fresh()
    requests = explore(signed_in("ada"))
    assert len(requests) > 10

    for number, (method, path, fields) in enumerate(sorted(requests, key=lambda request: request[0])):
        names = sorted(fields.keys() - {"csrfmiddlewaretoken"})

        visitor = f"visitor{number}"  # A form may have disabled the one before.
        client = signed_in(add_user(COMMAND_LINE, visitor, roles=["admin"]).username)

        changed = st.dictionaries(st.sampled_from(names), typed(), min_size=1, max_size=3)

        @seeded(2)
        @given(st.just((getattr(client, method), path, fields)), changed)
        def send(request, changes):
            response = request[0](request[1], request[2] | changes)
            assert response.status_code < 500
            if response.streaming:
                list(response)

        send()
