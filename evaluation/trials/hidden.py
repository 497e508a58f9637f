"""A case holds masks where its run held secrets. These let a mask pass a check that the real value had passed."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from evaluation.cases.patterns import fits, literal
from evaluation.cases.shape import Result
from evaluation.sandbox.database import replaced
from runs.hiding.masking import leaves
from runs.hiding.redaction import MASK
from sayso import Tool
from sayso.annotations import Annotation
from sayso.errors import InvalidValue
from sayso.schemas import Schema
from sayso.signatures import Signature


@contextmanager
def taking_masks(tools: Iterable[Tool]) -> Iterator[None]:
    """Arguments are validated by the real tool, before any stand-in is asked for."""
    with ExitStack() as stack:
        for tool in tools:
            stack.enter_context(replaced(tool, signature=_TakesMasks(tool.signature)))
        yield


class _TakesMasks:
    def __init__(self, signature: Signature) -> None:
        self._signature, self.schema, self.values = signature, signature.schema, signature.values

    def validate(self, raw: Any) -> dict[str, Any]:
        try:
            return self._signature.validate(raw)
        except InvalidValue as invalid:
            if not all(_is_masked(raw.get(place.partition(".")[0])) for place in invalid.problems):
                raise
        return dict(Schema(self.schema).with_defaults(raw))


class RecordedReturns:
    """A tool's return type describes its result before `redact` and masking, and a case has it after them."""

    def __init__(self, tool: Tool, returns: Annotation, results: Sequence[Result]) -> None:
        self._tool, self._returns, self._results = tool, returns, results

    def validate(self, value: Any) -> Any:
        try:
            return self._returns.validate(value)
        except InvalidValue:
            recorded = (each.result for each in self._results if each.tool == self._tool.name and not each.error)
            altered = (each for each in recorded if "redact" in self._tool.hooks or _is_masked(each))
            if not any(fits(literal(each), value) for each in altered):
                raise
        return value


def _is_masked(value: Any) -> bool:
    return any(MASK in text for text in leaves(value))
