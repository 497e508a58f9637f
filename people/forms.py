"""What the console's forms share: their fields, the view logic around them, and the merge of a stale form.

A form sends all its fields, including those that its user never touched. Comparing them with what the form was opened
with tells the user's changes from values that have merely gone stale.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from people.admin_chain import admin_change
from people.roles import Role
from people.signin import actor_of
from sayso.exceptions import Conflict, Invalid, Throttled
from sayso.numbers import read_count


@dataclass(frozen=True)
class Merged:
    values: dict[str, Any]
    """Both people's changes. Where they conflict, it has the user's own value."""
    conflicts: list[str]
    """The fields that both changed, to different values."""


def merge(opened: Mapping[str, Any], mine: Mapping[str, Any], theirs: Mapping[str, Any]) -> Merged:
    """Apply the changes from `opened` to `mine` on top of `theirs`, which is what is stored now.

    A field that is a set is merged member by member, and so never conflicts. Any other is taken whole.
    """
    values, conflicts = {}, []
    for name, own in mine.items():
        before, now = opened[name], theirs[name]
        if isinstance(own, set):
            values[name] = (now | (own - before)) - (before - own)
        else:
            values[name] = now if own == before else own
            if own != before and now not in (before, own):
                conflicts.append(name)
    return Merged(values, conflicts)


View = TypeVar("View", bound=Callable[..., HttpResponse])


def form_page(
    request: HttpRequest, template: str, form: forms.Form, on_valid: Callable[..., HttpResponse], **context: Any
) -> HttpResponse:
    """Show a form, or call `on_valid` with its fields if it is valid.

    If `on_valid` refuses, the form comes back as it was typed, with the reason.
    """
    status = 200
    if form.is_valid():
        try:
            return on_valid(**form.cleaned_data)
        except (Conflict, Invalid, Throttled) as refusal:
            form.add_error(None, str(refusal))
            status = refusal.status if isinstance(refusal, Throttled) else status
    return render(request, template, {"form": form, **context}, status=status)


def edit_page(
    request: HttpRequest,
    template: str,
    form_class: Callable[..., forms.Form],
    stored: Callable[[], dict[str, Any]],
    on_valid: Callable[..., HttpResponse],
    **context: Any,
) -> HttpResponse:
    """Do as `form_page` does, for a form that edits the values that `stored` returns. Checkboxes are a list there.

    `on_valid` gets the stored values with only the user's own changes on top, and no other admin can change them
    meanwhile. If someone else has changed a field that the user changed too, the form comes back and says so.
    """
    form = form_class(post_data(request), initial=stored())
    opened = opened_with(request, dict(form.initial))

    def save_merged(**typed: Any) -> HttpResponse:
        with admin_change(actor_of(request)):
            now = stored()
            merged = merge(*(_comparable(values, typed) for values in (now | opened, typed, now)))
            values = {name: sorted(value) if isinstance(value, set) else value for name, value in merged.values.items()}
            if not merged.conflicts:
                return on_valid(**values)
        again = form_class(values)
        for name in merged.conflicts:
            theirs = f"changed this to “{now[name]}”" if now[name] else "emptied this"
            again.add_error(name, f"Someone {theirs} after you opened the page. Save again to put yours in its place.")
        again.add_error(None, "Nothing was saved, because your change conflicts with someone else's.")
        return render(request, template, {"form": again, "opened": json.dumps(now), **context}, status=409)

    return form_page(request, template, form, save_merged, opened=json.dumps(opened), **context)


def opened_with(request: HttpRequest, stored: dict[str, Any]) -> dict[str, Any]:
    """Return the values that were stored when the form was opened, which it carries in the hidden field `opened`."""
    try:
        opened = json.loads(request.POST.get("opened") or json.dumps(stored))
        if all(isinstance(each, str) for value in opened.values() for each in value):
            return dict(opened)
    except (ValueError, RecursionError, AttributeError, TypeError):
        pass
    raise Invalid("This form does not say what it was opened with. Reload the page and try again.")


def _comparable(values: dict[str, Any], typed: dict[str, Any]) -> dict[str, Any]:
    return {name: set(values[name]) if isinstance(own, list) else values[name] for name, own in typed.items()}


def repeatable(view: View) -> View:
    """Mark a view that changes nothing, so that a form sent to it twice is answered afresh each time."""
    view.repeatable = True  # type: ignore[attr-defined]
    return view


def post_data(request: HttpRequest) -> Any:
    """Return the data to bind a form to, or None if the request is not a POST."""
    return request.POST if request.method == "POST" else None


class CountField(forms.IntegerField):
    """A form's field for a whole number, read by `read_count`. A browser's own number box would drop `1,000`."""

    widget = forms.TextInput(attrs={"inputmode": "numeric"})

    def to_python(self, value: Any) -> int | None:
        if value is None or not str(value).strip():
            return None
        try:
            return read_count(str(value))
        except Invalid as refusal:
            raise forms.ValidationError(str(refusal)) from None


def checkboxes(label: str, names: Iterable[str] = (), help_text: str = "") -> forms.MultipleChoiceField:
    choices = [(name, name) for name in names]
    return forms.MultipleChoiceField(
        label=label, choices=choices, required=False, widget=forms.CheckboxSelectMultiple, help_text=help_text
    )


def role_checkboxes(label: str, help_text: str) -> forms.MultipleChoiceField:
    return checkboxes(label, [role.value for role in Role], help_text)


def password_field(label: str, autocomplete: str = "current-password", help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, max_length=1024, widget=widget, help_text=help_text)


def code_field(help_text: str) -> forms.CharField:
    widget = forms.TextInput({"autocomplete": "one-time-code", "autocapitalize": "none", "spellcheck": "false"})
    return forms.CharField(max_length=40, widget=widget, help_text=help_text)
