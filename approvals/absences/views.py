"""The page that sets or ends one absence, and the admins' list of them all."""

import re
from contextlib import suppress
from datetime import date
from typing import Any, cast

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.forms.utils import flatatt
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.views.decorators.http import require_http_methods, require_safe

from approvals.absences import changing
from approvals.absences.periods import Period, zone_names
from people.forms import post_data
from people.models import Absence, User
from people.roles import Role
from people.signin import actor_of, user_of
from runs import clock
from sayso.exceptions import Conflict, Invalid

_PLACE = re.compile(r"(Africa|America|Antarctica|Asia|Atlantic|Australia|Europe|Indian|Pacific)/.+")


class DayInput(forms.TextInput):
    """The device's own calendar. Other text stays in a text box, since a calendar would drop it."""

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        context = super().get_context(name, value, attrs)
        with suppress(ValueError):
            if not value or date.fromisoformat(str(value)).isoformat() == str(value):
                context["widget"]["type"] = "date"
        return context


class _ZoneSelect(forms.Select):
    """A menu that is drawn without a template for each of its hundreds of options."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        choices = cast(list[tuple[str, str]], self.choices)
        shown = ((zone, " selected" * (zone == value), words) for zone, words in choices)
        options = format_html_join("", '<option value="{}"{}>{}</option>', shown)
        return format_html('<select name="{}"{}>{}</select>', name, flatatt(self.attrs | (attrs or {})), options)


class AbsenceForm(forms.Form):
    until = forms.CharField(label="Away until", widget=DayInput, help_text="The last day away. It counts in full.")
    stand_in = forms.CharField(
        label="Covered by",
        help_text="The username of another approver.",
        widget=forms.TextInput({"list": "approvers", "autocomplete": "off", "autocapitalize": "none"}),
    )
    since = forms.CharField(label="First day away", required=False, widget=DayInput, help_text="Empty for at once.")
    time_zone = forms.CharField(label="Time zone", required=False, help_text="It says when each day begins and ends.")

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        zones = dict.fromkeys(
            ["UTC", self.initial.get("time_zone", "UTC"), *filter(_PLACE.match, zone_names().values())]
        )
        # Until a zone is stored or sent, the script chooses the device's.
        attributes = {} if self.is_bound or self.initial else {"data-local-zone": ""}
        self.fields["time_zone"].widget = _ZoneSelect(attributes, [(each, each.replace("_", " ")) for each in zones])


@require_http_methods(["GET", "HEAD", "POST"])
def away(request: HttpRequest, user_id: int | None = None) -> HttpResponse:
    """Show and change one's own absence, or for an admin that of the person with this id."""
    actor, posted = actor_of(request), request.POST
    if user_id is not None:
        actor.require(Role.ADMIN, "set anyone's absence")
    person = user_of(request) if user_id is None else get_object_or_404(User, pk=user_id)
    back, problem, status = "account" if user_id is None else "absences", "", 200
    absence = changing.unended().filter(user=person).first()
    changing.require_right(actor, person.username, to_end=absence is not None)
    form = AbsenceForm(None if "end" in posted else post_data(request), initial=_initial(absence))
    seen = int(posted["seen"][:9]) if posted.get("seen", "").isdecimal() else None
    try:
        if "end" in posted:
            ended = changing.end_away(actor, person.username, seen=seen)
            said = (
                f"{ended.stand_in.username} no longer covers {person.username}." if ended else "It had ended already."
            )
            messages.success(request, said)
            return redirect(back)
        if form.is_valid():
            saved = changing.set_away(
                actor, person.username, form.cleaned_data["stand_in"], _period(form, absence), seen=seen
            )
            messages.success(request, f"{saved.stand_in.username} covers {person.username} {saved.period}.")
            return redirect(back)
        status = 422 if form.is_bound else 200
    except (Invalid, Conflict) as refusal:
        faults = refusal.problems if isinstance(refusal, Invalid) else {}
        for field, why in faults.items():
            form.add_error(field, why)
        problem, status = "" if faults else str(refusal), refusal.status
    context = {
        "form": form,
        "problem": problem,
        "person": person,
        "is_own": person.pk == actor.user_id,
        "absence": absence,
        "approvers": changing.suggested_stand_ins(actor, person),
        "back": back,
    }
    return render(request, "absences/away.html", context, status=status)


def _initial(absence: Absence | None) -> dict[str, str]:
    if absence is None:
        return {}
    return {
        "until": absence.last_day.isoformat(),
        "stand_in": absence.stand_in.username,
        "since": absence.first_day.isoformat() if absence.since > clock.now() else "",
        "time_zone": absence.time_zone,
    }


def _period(form: AbsenceForm, absence: Absence | None) -> Period:
    """Return the form's period. A day that was left as it is keeps the exact time that the API may have set."""
    typed = dict(form.cleaned_data)
    for end in ("since", "until"):
        if absence and typed[end] and not {end, "time_zone"} & set(form.changed_data):
            typed[end] = getattr(absence, end).isoformat()
    return Period.read(typed["until"], typed["since"], typed["time_zone"] or "UTC")


@require_safe
def absences(request: HttpRequest) -> HttpResponse:
    actor_of(request).require(Role.ADMIN, "see everyone's absences")
    page = Paginator(changing.unended().order_by("since", "id"), 50).get_page(request.GET.get("page"))
    return render(request, "absences/list.html", {"page": page, "tab": "absences"})
