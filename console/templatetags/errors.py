"""Words a Django form's errors as the rest of the console does. `sayso.problems` does the same for schemas."""

from django import template
from django.core.exceptions import ValidationError
from django.forms import BoundField, EmailField

from sayso.problems import kind_problem, limit_problem

register = template.Library()
_SENTENCES = {
    "required": "This cannot be left empty.",
    "invalid_choice": "That is not one of the choices. They may have changed since this page was opened.",
    "null_characters_not_allowed": "This has an invisible character that cannot be stored. Type it afresh.",
}
_LIMITS = {"min_value": "minimum", "max_value": "maximum", "min_length": "minLength", "max_length": "maxLength"}


@register.filter
def plain_errors(field: BoundField) -> list[str]:
    """Return each of a field's errors as a sentence.

    Those that Sayso raised itself have no code, and are left as they are.
    """
    return list(dict.fromkeys(_sentence(field, error) for error in field.errors.as_data()))


def _sentence(field: BoundField, error: ValidationError) -> str:
    if error.code in _LIMITS and error.params:
        return f"This {limit_problem(_LIMITS[error.code], error.params['limit_value'])}."
    if error.code == "invalid" and isinstance(field.field, EmailField):
        return f"This {kind_problem('email')}."
    return _SENTENCES.get(error.code or "") or " ".join(error.messages)
