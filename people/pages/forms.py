"""What these pages' forms share."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from people.refusals import Conflict, Invalid, Throttled
from people.roles import Role

View = TypeVar("View", bound=Callable[..., HttpResponse])


def form_page(
    request: HttpRequest, template: str, form: forms.Form, act: Callable[..., HttpResponse], **context: Any
) -> HttpResponse:
    """Calls `act` with the fields of a valid form. If it is refused, the form comes back as typed, with the reason."""
    status = 200
    if form.is_valid():
        try:
            return act(**form.cleaned_data)
        except (Conflict, Invalid, Throttled) as refusal:
            form.add_error(None, str(refusal))
            status = refusal.status if isinstance(refusal, Throttled) else status
    return render(request, template, {"form": form, **context}, status=status)


def repeatable(view: View) -> View:
    """Marks a view that changes nothing, so that a form sent to it twice is answered afresh each time."""
    view.repeatable = True  # type: ignore[attr-defined]
    return view


def posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def ticks(label: str, names: Iterable[str] = (), help_text: str = "") -> forms.MultipleChoiceField:
    choices = [(name, name) for name in names]
    return forms.MultipleChoiceField(
        label=label, choices=choices, required=False, widget=forms.CheckboxSelectMultiple, help_text=help_text
    )


def role_ticks(label: str, help_text: str) -> forms.MultipleChoiceField:
    return ticks(label, [role.value for role in Role], help_text)


def password_field(label: str, autocomplete: str = "current-password", help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, max_length=1024, widget=widget, help_text=help_text)


def code_field(help_text: str) -> forms.CharField:
    widget = forms.TextInput({"autocomplete": "one-time-code", "autocapitalize": "none", "spellcheck": "false"})
    return forms.CharField(max_length=40, widget=widget, help_text=help_text)
