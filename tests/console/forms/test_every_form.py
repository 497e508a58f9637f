"""What holds for every form and every route, including those that are yet to be written."""

import re
from itertools import product
from pathlib import Path

from django.conf import settings
from django.urls import URLResolver, get_resolver

from tests.console.forms.conftest import kind_of, rows
from tests.console.test_roles import ROUTES, filled, world  # noqa: F401
from tests.support.forms import Page, browser_of, copy_of, form_on

REPEATABLE = {"policies/check/", "policies/import/", "policies/try/"}
"""These only show something. Add a route here only if sending a form to it twice can do no harm."""


def routes(patterns=None, prefix=""):
    for each in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(each.pattern)
        yield from routes(each.url_patterns, route) if isinstance(each, URLResolver) else [(route, each.callback)]


def test_only_the_listed_routes_are_exempt():
    assert {route for route, view in routes() if getattr(view, "repeatable", False)} == REPEATABLE
    exempt = [route for route, view in routes() if getattr(view, "csrf_exempt", False)]
    assert [route for route in exempt if not route.startswith("api/")] == ["slack/interactions"]  # Slack signs it.


def test_every_form_in_every_template_has_the_token_that_identifies_it():
    files = [file for folder in settings.TEMPLATES[0]["DIRS"] for file in Path(folder).rglob("*.html")]
    forms = [(file.name, form) for file in files for form in re.findall(r"(?s)<form\b.*?</form>", file.read_text())]
    posting = [(name, form) for name, form in forms if re.search(r'method="post"|hx-post', form)]
    assert len(posting) > 40
    assert [name for name, form in posting if not re.search(r'csrf_token|"console/fields.html"', form)] == []


def test_every_button_pressed_twice_acts_once_and_gets_the_same_answer(walk):
    acted, seen = set(), set()

    def press_each(drawn):
        seen.add(kind_of(drawn))
        for words, _ in {str(fields): (words, fields) for words, fields in drawn.buttons}.values():
            with walk.trying(drawn) as form:
                typed, route, before = walk.filled(form), kind_of(form)[0], rows()
                first = form.send(words, client=copy_of(form.client), **typed)
                if first.streaming:  # A download leaves its form on the screen, and can be asked for again.
                    continue
                after, second = rows(), form.send(words, **typed)
                assert rows() == after, (form.action, words)
                assert second.status_code == first.status_code < 500, (form.action, words)
                if first.status_code < 400 and route not in REPEATABLE:
                    assert (second.content, second.get("Location")) == (first.content, first.get("Location"))
                    acted.update([route] if after != before else [])
                page = form.client.get(second.url, follow=True) if "Location" in second else second
                for further in Page(page).forms if form.client.get("/accounts/").status_code == 200 else []:
                    if kind_of(further) not in seen | known:
                        press_each(further)

    forms = walk.forms()
    known = set(map(kind_of, forms))
    for form in forms:
        press_each(form)
    assert len(acted) > 30
    assert {"approvals/together/", "policies/review/", "runs/bulk/"} <= acted  # These lie behind another form.


def test_every_route_that_takes_a_form_acts_once(world, cast):  # noqa: F811
    """The table of routes is complete, so this reaches forms that the walk does not."""
    ada = browser_of("ada")
    for method, path, body, _, area in ROUTES:
        if method == "post" and not path.startswith("/api/"):
            ids = world.ids(cast.ada, area, path, body)
            token = form_on(ada, "/accounts/", "Sign out").values["csrfmiddlewaretoken"]
            request = filled(path, ids), filled(body or {}, ids) | {"csrfmiddlewaretoken": token}
            first, after, second = ada.post(*request), rows(), ada.post(*request)
            assert first.streaming or (second.status_code, rows()) == (first.status_code, after), path
            world.forget_changed(area, path, body)


def other_value(name, control):
    """Something that a person could enter in place of what the control holds."""
    if control.kind == "checkbox":
        return sorted({control.choices[0]} ^ set(control.values), key=control.choices.index)
    if control.choices:
        return [next((each for each in reversed(control.choices) if each not in control.values), control.choices[0])]
    return ["new@example.com" if control.kind == "email" else "7"]


def _fields(form):
    return [fields for _, fields in form.buttons]


def like(form, response):
    """The same form on another page, if it is there."""
    is_page = not response.streaming and response.status_code not in (204, 302)
    pressed = _fields(form)[0]
    same = [each for each in Page(response).forms if each.action == form.action] if is_page else []
    return next(
        (each for each in same if each.visible.keys() >= form.visible.keys() and pressed in _fields(each)), None
    )


def test_no_stale_form_undoes_a_colleagues_change(walk):
    """A form edits stored state if it shows, when it is opened again, what was last sent through it."""
    editing = set()
    for drawn in walk.forms():
        for name, control in list(drawn.visible.items())[:4]:
            with walk.trying(drawn) as stale:
                changed, save = {name: other_value(name, control)}, stale.button_that_saves

                def shown(stale=stale, name=name):
                    again = like(stale, stale.client.get(stale.page))
                    return again and {name: again.values[name]}

                if stale.send(save, **changed).status_code != 302 or shown() != changed:
                    continue
                editing.add(kind_of(stale)[0])
                if warned := like(stale, stale.send(save)):
                    warned.send(save)
                assert shown() == changed, (stale.page, name)
    assert editing >= {"people/<int:user_id>/", "people/sign-in/", "policies/edit/"}


def test_every_form_that_is_refused_for_its_content_keeps_everything_entered(walk):
    """Nonsense is tried first, and far too much of it where nonsense is accepted."""
    refused, lost = set(), []
    for drawn, padding in product(walk.forms(), ("", "x" * 20_000)):
        if kind_of(drawn) in refused or not drawn.visible:
            continue
        entered = {
            name: other_value(name, control) if control.choices else [f'{{"{name}{padding}']
            for name, control in drawn.visible.items()
        }
        with walk.trying(drawn) as form:
            response = form.send(form.button_that_saves, **entered)
            if (again := like(form, response)) or response.status_code >= 400:
                kept = [name for name in entered if form.controls[name].kind != "password"]
                lost += [(form.action, name) for name in kept if not again or again.values[name] != entered[name]]
                refused.add(kind_of(form))
    assert lost == []
    assert len(refused) > 15


def test_every_form_that_a_colleague_got_to_first_still_shows_what_was_written(walk):
    refused, lost = 0, []
    for drawn in walk.forms():
        with walk.trying(drawn) as form:
            texts = [name for name, control in form.visible.items() if control.kind == "textarea"]
            written = {name: f"What I wrote in {name}" for name in texts}
            if written and form.send(form.button_that_saves, **walk.filled(form)).status_code < 400:
                late = form.send(form.button_that_saves, **walk.filled(form) | written)
                if late.status_code >= 400 or b"Not recorded" in late.content:
                    lost += [(form.action, name) for name, text in written.items() if text not in late.text]
                    refused += 1
    assert lost == []
    assert refused > 3
