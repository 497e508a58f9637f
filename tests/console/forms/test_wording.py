"""No form, including one that is yet to be written, answers in a validator's own words."""

import html
import re
from itertools import product

from django import forms

from people.forms import CountField
from tests.console.forms.conftest import kind_of

# Django's, pydantic's, JSON Schema's and Python's own ways of saying that something is wrong.
VALIDATORS = re.compile(
    r"This field is required|Enter a (valid|whole number|number|list)|Select a valid|Ensure (this|that)|Null characters"
    r"|Input should|Field required|Value error|Extra inputs|String should"
    r"|is not of type|is a required property|than the m..imum of|is not valid under|is not one of \["
    r"|Expecting (value|property|')|\(char \d+\)|invalid literal|could not convert|Invalid isoformat"
)
SLIPS = ["", "2.5", "{" + "9" * 300 + "\0"]


def test_no_slip_in_any_field_is_answered_in_a_validator_s_words(walk):
    found, refusals, tried = set(), 0, set()
    for drawn in walk.forms():
        fields = {(kind_of(drawn)[0], name) for name in drawn.visible} - tried
        tried |= fields
        with walk.trying(drawn) as form:
            for (route, name), slip in product(sorted(fields), SLIPS):
                answer = form.send(form.buttons[-1][0], **walk.filled(form) | {name: slip})
                if answer.status_code >= 400:
                    refusals += 1
                    found |= {(route, name, said[0]) for said in VALIDATORS.finditer(html.unescape(answer.text))}
    assert (found, refusals > 50) == (set(), True)


def test_no_slip_in_any_filter_is_answered_in_a_validator_s_words(walk):
    found, asked = set(), set()
    for page in walk.pages():
        for form in re.findall(r'(?s)<form(?![^>]*method="post").*?</form>', page.html):
            asked |= {(page.address.partition("?")[0], name) for name in re.findall(r'<input[^>]* name="(\w+)"', form)}
    by_route = {(re.sub(r"[^/]*\d[^/]*", "", path), name): (path, name) for path, name in asked}
    for path, name in by_route.values():
        for slip in ("2.5", "-1", "9" * 30):
            answer = walk.client.get(path, {name: slip})
            said = "" if answer.streaming else html.unescape(answer.text)
            found |= {(path, name, each[0]) for each in VALIDATORS.finditer(said)}
    assert (found, len(by_route) > 10) == (set(), True)


def test_every_form_s_numbers_are_read_by_the_shared_reader(signed_in):
    def descendants(parent):
        return [each for child in parent.__subclasses__() for each in (child, *descendants(child))]

    assert signed_in("ada").get("/").status_code == 200  # Which has imported every page.
    ours = [form for form in descendants(forms.Form) if not form.__module__.startswith("django.")]
    numeric = [field for form in ours for field in form.base_fields.values() if isinstance(field, forms.IntegerField)]
    assert {type(field) for field in numeric} == {CountField}
