"""Chromium, and this process's Django served on loopback for it."""

import os
import re
import shutil
import threading
from urllib.parse import urljoin

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.core.handlers.wsgi import WSGIHandler
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from playwright.sync_api import sync_playwright

from tests.support.fixtures import need
from tests.support.visiting import PASSWORD

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
AXE = "axe.run({resultTypes: ['violations']}).then(all => all.violations.map(v => [v.id, v.nodes.map(n => n.html)]))"


def find_chromium():
    """The headless shell has the same engine and no browser around it, so a page costs much less."""
    names = [
        os.environ.get("SAYSO_CHROMIUM", ""),
        "chromium-headless-shell",
        "chromium",
        "chromium-browser",
        "google-chrome",
    ]
    return next(filter(None, map(shutil.which, names)), None)


@pytest.fixture(scope="module")
def browser():
    path = need(find_chromium(), "Chromium", "Get it with `apt install chromium`, or name it in SAYSO_CHROMIUM.")
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright keeps an event loop on this thread, which Django would mistake for async code.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-gpu"])


@pytest.fixture
def site(db):
    """The address of the console, on the test's own database."""
    server = ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler)
    server.set_app(_without_streams(WSGIHandler()))
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def _without_streams(application):
    """WSGI would keep a thread until the run ends. The fixture `web` is a server that can stream."""

    def answer(environ, start_response):
        if not environ["PATH_INFO"].endswith("/stream"):
            return application(environ, start_response)
        start_response("204 No Content", [])
        return []

    return answer


@pytest.fixture
def open_as(browser):
    """`open_as(address, "ada")` signs in and returns the page at that address. Script and CSP errors fail.

    With `typing=True` the sign-in form is filled in on its page, which costs more than posting it.
    """
    contexts, errors = [], []

    def open_page(address, name, password=PASSWORD, *, typing=False, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Content Security" in line.text and errors.append(line.text))
        (_sign_in_on_page if typing else _sign_in_by_request)(page, address, name, password)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []


def _sign_in_on_page(page, address, name, password):
    page.goto(address)
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(lambda url: "/accounts/login/" not in url)


def _sign_in_by_request(page, address, name, password):
    """Post the real form with the browser's cookies, without drawing it."""
    login = urljoin(address, "/accounts/login/")
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.request.get(login).text())[1]
    form = {"csrfmiddlewaretoken": token, "login": name, "password": password}
    assert page.request.post(login, form=form, max_redirects=0).status == 302, f"{name} cannot sign in."
    page.goto(address)


def accessibility_violations(page):
    """Picked out in the page, since handing over axe's whole report costs more than making it."""
    page.evaluate(f"if (!window.axe) {{ {Axe().axe_script}\n}}; null")
    return [tuple(each) for each in page.evaluate(AXE)]
