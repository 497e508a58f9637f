"""Filters the list of runs."""

from django.db.models import QuerySet, TextField
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast
from ninja import Field, Schema

from people.refusals import Invalid
from people.roles import Actor
from runs.access import visible_runs
from runs.models import Run
from runs.states import State
from runs.typed import typed_label
from sayso.errors import suggest
from sayso.options import NAME


class RunFilter(Schema):
    agent: str = ""
    state: str = ""
    label: list[str] = Field([], description="`key:value`. May be repeated; all must match.")

    def runs(self, actor: Actor) -> QuerySet[Run]:
        runs = visible_runs(actor).select_related("requester")
        if agent := self.agent.strip():
            runs = runs.filter(agent=agent) if NAME.fullmatch(agent) else runs.none()
        if self.state:
            runs = runs.filter(state=one_of("state", self.state, list(State)))
        for index, (key, value) in enumerate(typed_label(label) for label in self.label[:32] if label):
            text = Cast(KeyTextTransform(key, "labels"), TextField())
            runs = runs.alias(**{f"label{index}": text}).filter(**{f"label{index}": value})
        return runs


def one_of(what: str, given: str, known: list[str]) -> str:
    if (word := given.strip().lower()) not in known:
        raise Invalid(f"There is no {what} {given[:40]!r}. {suggest(word, map(str, known))}", {what: "unknown"})
    return word
