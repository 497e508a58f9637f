"""Turns a Python annotation into a schema, and checks values against it."""

from typing import Any

from sayso.context import call_users_code
from sayso.errors import InvalidValue
from sayso.problems import pydantic_problems


class Annotation:
    """One annotated type. Raises `TypeError` if pydantic has no schema for it."""

    def __init__(self, annotation: Any) -> None:
        import pydantic

        self._invalid = pydantic.ValidationError
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(annotation)
            self.schema: dict[str, Any] = self._adapter.json_schema()
        except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
            raise TypeError(error.message.split(". ")[0]) from None

    def validate(self, value: Any) -> Any:
        """`value` as the annotated type. Raises `InvalidValue`."""
        try:
            return call_users_code(self._adapter.validator.validate_python, value)
        except self._invalid as error:
            raise InvalidValue(pydantic_problems(error.errors(include_url=False)[:20], value)) from None
        except Exception as error:  # The type's own validators are users' code.
            raise InvalidValue({"": f"{type(error).__name__}: {error}"}) from None

    def to_json(self, value: Any) -> Any:
        try:
            return self._adapter.serializer.to_python(
                value, mode="json", by_alias=True, round_trip=True, warnings=False
            )
        except ValueError as error:
            raise InvalidValue({"": f"it cannot be written as JSON: {error}"}) from None
