"""Reads a page as its user would."""

import html
import re


def words(response):
    assert response.status_code == 200, response.text
    return text_of(response.text.split("<main")[-1])


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def events_on(response):
    return [int(seq) for seq in re.findall(r'id="event-(\d+)"', response.text)]


def link(response, label):
    """The address behind the link with this text."""
    address = html.unescape(re.search(rf'<a [^>]*?href="([^"]*)"[^>]*>{label}', response.text)[1])
    return response.request["PATH_INFO"] + address if address.startswith("?") else address


def poll(client, response):
    """What the page asks for next."""
    return client.get(html.unescape(re.search(r'hx-get="([^"]*seen=[^"]*)"', response.text)[1]))
