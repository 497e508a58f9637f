"""The views for adding, naming and removing one's own passkeys."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST

from people.forms import edit_page, form_page, post_data
from people.signin import passkeys, sessions, user_of
from people.signin.relying_party import obstacle, relying_party
from sayso.exceptions import Conflict


class NameForm(forms.Form):
    name = forms.CharField(
        max_length=passkeys.MAX_NAME_LENGTH, required=False, help_text="To tell it from others, such as “Work phone”."
    )


class NewPasskeyForm(NameForm):
    credential = forms.CharField(required=False, widget=forms.HiddenInput)


def add_passkey(request: HttpRequest) -> HttpResponse:
    """Add a passkey, and then go on to `?next=`, such as an approval that must be signed."""
    user, in_the_way = user_of(request), obstacle(request)
    if (request.method == "POST" or not in_the_way) and not sessions.is_confirmed(request):
        return redirect(sessions.sign_in_again(request.get_full_path()))

    def on_valid(name: str, credential: str) -> HttpResponse:
        party, browser = relying_party(request), sessions.browser_secret(request)
        passkey = passkeys.add(party, browser, user, credential, name, sessions.client_address(request))
        sessions.count_second_factor(request)
        messages.success(request, f"Your passkey “{passkey.name}” is added.")
        return redirect(sessions.safe_next_path(request.GET.get("next") or reverse("account"), user))

    form = NewPasskeyForm(post_data(request))
    shown = {"obstacle": in_the_way, "overdue": sessions.lacks_second_factor(request)}
    return form_page(request, "account/add_passkey.html", form, on_valid, **shown)


@require_GET
def creation_options(request: HttpRequest) -> HttpResponse:
    try:
        if not sessions.is_confirmed(request):
            raise Conflict("This page has been open for too long. Reload it, and confirm that it is you.")
        party = relying_party(request)
        return JsonResponse(passkeys.creation_options(party, sessions.browser_secret(request), user_of(request)))
    except Conflict as refusal:
        return JsonResponse({"detail": str(refusal)}, status=refusal.status)


def show_passkey(request: HttpRequest, passkey_id: int) -> HttpResponse:
    user = user_of(request)

    def on_valid(name: str) -> HttpResponse:
        passkeys.rename(user, passkey_id, name)
        messages.success(request, "The name is saved.")
        return redirect("account")

    def stored() -> dict[str, str]:
        return {"name": passkeys.find(user, passkey_id).name}

    shown = {"passkey": passkeys.find(user, passkey_id), "is_confirmed": sessions.is_confirmed(request)}
    again = sessions.sign_in_again(request.path)
    return edit_page(request, "account/passkey.html", NameForm, stored, on_valid, again=again, **shown)


@require_POST
def remove_passkey(request: HttpRequest, passkey_id: int) -> HttpResponse:
    page = reverse("passkey", args=[passkey_id])
    if not sessions.is_confirmed(request):
        return redirect(sessions.sign_in_again(page))
    try:
        name = passkeys.remove(user_of(request), passkey_id).name
    except Conflict as refusal:
        messages.error(request, str(refusal))
        return redirect(page)
    sessions.keep_signed_in(request)
    messages.success(request, f"“{name}” is removed, and your other browsers are signed out.")
    return redirect("account")
