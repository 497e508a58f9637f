"""The form for a question that asks for a value of a type. It is the form of an edit, with one argument: the answer."""

from collections.abc import Mapping
from typing import Any

from approvals.answering.answers import FIELD, schema_of
from approvals.edit_form import EditForm
from approvals.selectors.details import ApprovalDetail
from runs.journal import Journal
from sayso.exceptions import Invalid
from sayso.text import label

NOT_SENT = "Your answer was not sent. Correct what is marked below."


class AnswerForm(EditForm):
    """It begins with the type's defaults, or with the answer that the agent refused and what was wrong with that."""

    def __init__(self, detail: ApprovalDetail, posted: Mapping[str, Any] | None = None) -> None:
        approval, schema = detail.approval, schema_of(detail.shown)
        start: dict[str, Any] = {}
        if "refused" in detail.shown:  # The real one, so that a hidden part which is left alone keeps its value.
            start = {FIELD: Journal(approval.run).opened(approval.seq).data["refused"]["answer"]}
        elif "properties" in schema.resolve(schema.document["properties"][FIELD]):
            start = schema.with_defaults({FIELD: {}})
        super().__init__({**detail.shown, "schema": schema.document, "secret": []}, start, detail.mask, posted)
        if "refused" in detail.shown and not posted:
            self.show({f"{FIELD}.{at}".rstrip("."): why for at, why in detail.shown["refused"]["problems"].items()})

    @property
    def answer(self) -> Any:
        if any(node.error for node in self.root.walk()):
            raise Invalid(NOT_SENT)
        return self.root.value.get(FIELD)

    @property
    def in_words(self) -> str:
        """What was typed, for a person whose question was closed before they sent it."""
        return "\n".join(f"{label(node.label)}: {node.text}" for node in self.root.walk() if node.text)
