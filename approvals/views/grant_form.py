"""The form with which an approver says how many more calls they allow. `granting.drawn_up` has the last word."""

from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.text import Truncator

from approvals.answering.granting import GrantRequest, can_be_added_up
from approvals.edit_form import currency_of
from approvals.evidence.similar_calls import amounts_in
from approvals.policies.options import describe_duration
from approvals.policies.rules import GrantOffer
from runs.journal.records import OpenedRecord
from runs.redaction.masking import Mask
from sayso import codec
from sayso.exceptions import Invalid
from sayso.numbers import read_count, read_number, words_of, write_number
from sayso.text import label

_USUAL_CALLS, _USUAL_SECONDS = 10, 3600
_LENGTHS = (300, 900, 3600, 4 * 3600, 8 * 3600, 86400, 7 * 86400)
_LONGEST_VALUE = 80


class GrantForm(forms.Form):
    """Its fields name an argument by its position, since a name may be any text, or be hidden by a pattern."""

    calls = forms.CharField(
        label="How many more", widget=forms.TextInput({"inputmode": "numeric", "autocomplete": "off"})
    )
    seconds = forms.TypedChoiceField(label="For how long", coerce=int)
    same = forms.TypedMultipleChoiceField(
        label="What must stay the same", coerce=int, required=False, widget=forms.CheckboxSelectMultiple
    )

    def __init__(self, data: QueryDict | None, opened: OpenedRecord, offer: GrantOffer, mask: Mask) -> None:
        args, schema = opened.data["args"], opened.data["schema"]
        self._opened, self._names = opened, list(args)
        # A total means little across currencies.
        currencies = [at for at, name in enumerate(args) if "currency" in words_of(name)]
        usual = {"calls": min(offer.calls, _USUAL_CALLS), "seconds": min(offer.time, _USUAL_SECONDS)}
        super().__init__(data, initial=usual | {"same": currencies})
        self.fields["calls"].help_text = f"Besides this one. The policy allows up to {offer.calls:,}."
        lengths = [*(each for each in _LENGTHS if each < offer.time), offer.time]
        self.fields["seconds"].choices = [(each, describe_duration(each)) for each in lengths]  # type: ignore[attr-defined]
        shown = [next(iter(mask.value({name: value}).items())) for name, value in args.items()]
        ticks = [(at, f"{label(name)}: {_in_brief(name, value)}") for at, (name, value) in enumerate(shown)]
        self.fields["same"].choices = ticks  # type: ignore[attr-defined]
        amounts = amounts_in(args, schema, opened.data["secret"])
        self._totals = {
            f"total_{at}": name for at, name in enumerate(args) if name in amounts and can_be_added_up(opened, name)
        }
        for key, real in self._totals.items():
            name, value = shown[self._names.index(real)]
            self.fields[key] = forms.CharField(
                label=f"{label(name)} in all, at most",
                help_text=f"For the further calls together, besides the {_in_brief(name, value)} of this one. "
                "Leave it empty for no limit.",
                required=False,
                widget=forms.TextInput({"inputmode": "decimal", "autocomplete": "off"}),
            )

    @property
    def totals(self) -> list[forms.BoundField]:
        return [self[key] for key in self._totals]

    def clean(self) -> None:
        given, shown = self.cleaned_data, self._opened.data
        for key in [key for key in ("calls", *self._totals) if given.get(key)]:
            try:
                if name := self._totals.get(key):
                    described = shown["schema"].get("properties", {}).get(name)
                    about = str(described.get("description", "")) if isinstance(described, dict) else ""
                    given[key] = read_number(given[key], currency=currency_of(name, about, shown["args"]))
                else:
                    given[key] = read_count(given[key])
            except Invalid as refusal:
                self.add_error(key, str(refusal))

    def request(self, releases: list[str] | None = None) -> GrantRequest:
        """Return what a valid form asks for."""
        given = self.cleaned_data
        totals = {name: given[key] for key, name in self._totals.items() if given[key] != ""}
        return GrantRequest(
            given["calls"], given["seconds"], [self._names[at] for at in given["same"]], totals, releases
        )

    def show(self, refusal: Invalid) -> None:
        """Put each reason of a refusal beside its field."""
        places = {f"grant.total.{name}": key for key, name in self._totals.items()} | {"grant.calls": "calls"}
        for place, why in refusal.problems.items():
            self.add_error(places.get(place), why)


def _in_brief(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = write_number(value, name) if type(value) is float else "none" if value is None else codec.as_text(value)
    return Truncator(text).chars(_LONGEST_VALUE)
