"""A browser without JavaScript for Django's test client: it reads a page's forms and sends them as they were drawn."""

from copy import deepcopy
from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import urljoin, urlsplit

from django.test import Client

from people.models import User


@dataclass
class Control:
    """An input, a text area, a menu, or a set of tick boxes or radio buttons with one name."""

    kind: str
    values: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)


@dataclass
class Form:
    client: Client
    page: str
    action: str
    controls: dict[str, Control] = field(default_factory=dict)
    buttons: list[tuple[str, dict[str, str]]] = field(default_factory=list)
    """Each one's words, and the field that it adds."""

    @property
    def values(self):
        return {name: control.values for name, control in self.controls.items()}

    @property
    def visible(self):
        return {name: control for name, control in self.controls.items() if control.kind not in ("hidden", "file")}

    @property
    def button_that_saves(self):
        return next((words for words, _ in self.buttons if words.startswith("Save")), "")

    def send(self, button="", *, follow=False, client=None, **changes):
        """Press the first button with these words."""
        pressed = next(fields for words, fields in self.buttons if button in words)
        return (client or self.client).post(self.action, self.values | pressed | changes, follow=follow)


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.client, self.address = response.client, response.wsgi_request.get_full_path()
        self.html, self.forms, self.links = response.text, [], []
        self._form = self._menu = self._text = None
        self.feed(response.text)

    def form(self, button):
        """The first form that posts, and has a button with these words."""
        return next(form for form in self.forms if any(button in words for words, _ in form.buttons))

    def handle_starttag(self, tag, attributes):
        given = {name: value or "" for name, value in attributes}
        if tag == "a" and given.get("href"):
            self.links.append(urljoin(self.address, given["href"]))
        elif tag == "form" and given.get("method") == "post":
            action = urlsplit(urljoin(self.address, given.get("action", "")))._replace(fragment="").geturl()
            self._form = Form(self.client, self.address, action)
            self.forms.append(self._form)
        elif self._form and "disabled" not in given:
            self._read_control(tag, given, given.get("name"))

    def _read_control(self, tag, given, name):
        if tag == "button" and given.get("type", "submit") == "submit":
            self._text = [given.get("aria-label", "")]
            self._button = {name: given.get("value", "")} if name else {}
        elif tag == "option" and self._menu:
            self._option, self._text = given, []
        elif name and tag in ("input", "textarea", "select"):
            control = self._form.controls.setdefault(name, Control(given.get("type", tag)))
            if tag == "select":
                self._menu = control
            elif tag == "textarea":
                self._area, self._text = control, []
            elif control.kind in ("checkbox", "radio"):
                control.choices.append(given.get("value", "on"))
                control.values += control.choices[-1:] if "checked" in given else []
            elif control.kind != "file":
                control.values.append(given.get("value", ""))

    def handle_data(self, data):
        if self._text is not None:
            self._text.append(data)

    def handle_endtag(self, tag):
        if tag == "form":
            self._form = None
        elif tag == "select":
            self._menu = None
        elif tag in ("button", "textarea", "option") and self._text is not None:
            text, self._text = "".join(self._text), None
            if tag == "button":
                self._form.buttons.append((" ".join(text.split()), self._button))
            elif tag == "textarea":
                self._area.values.append(text.removeprefix("\n"))
            else:
                self._menu.choices.append(self._option.get("value", text.strip()))
                if "selected" in self._option or not self._menu.values:
                    self._menu.values = self._menu.choices[-1:]


def browser_of(name):
    """Signed in, and held to Django's CSRF checks as a browser is."""
    client = Client(enforce_csrf_checks=True)
    client.force_login(User.objects.get(username=name))
    return client


def form_on(client, address, button):
    return Page(client.get(address, follow=True)).form(button)


def copy_of(client):
    """The same browser as it is now, for a request that leaves before the answer to another has set any cookie."""
    twin = Client(enforce_csrf_checks=True)
    twin.cookies = deepcopy(client.cookies)
    return twin
