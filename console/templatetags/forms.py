"""The tag and the filter that every form uses: its CSRF token, and its errors in plain words."""

from django.core.exceptions import ValidationError
from django.forms import BoundField, EmailField
from django.template import Context, Library
from django.template.defaulttags import CsrfTokenNode
from django.utils.html import format_html

from console.resubmission import LAST_SENT_COOKIE
from sayso.problems import kind_problem, limit_problem

register = Library()
_SENTENCES = {
    "required": "This cannot be left empty.",
    "invalid_choice": "That is not one of the choices. They may have changed since this page was opened.",
    "null_characters_not_allowed": "This has an invisible character that cannot be stored. Type it afresh.",
}
_LIMITS = {"min_value": "minimum", "max_value": "maximum", "min_length": "minLength", "max_length": "maxLength"}


@register.filter
def plain_errors(field: BoundField) -> list[str]:
    """Return each of a field's errors as a sentence, as `sayso.problems` does for schemas.

    Those that Sayso raised itself have no code, and are left as they are.
    """
    return list(dict.fromkeys(_sentence(field, error) for error in field.errors.as_data()))


def _sentence(field: BoundField, error: ValidationError) -> str:
    if error.code in _LIMITS and error.params:
        return f"This {limit_problem(_LIMITS[error.code], error.params['limit_value'])}."
    if error.code == "invalid" and isinstance(field.field, EmailField):
        return f"This {kind_problem('email')}."
    return _SENTENCES.get(error.code or "") or " ".join(error.messages)


@register.simple_tag(takes_context=True)
def csrf_token(context: Context) -> str:
    """Replace Django's `{% csrf_token %}`, which every form has, so that Back does not refill a form that was sent.

    Pages are never cached, so Back fetches a new form with a new token. Chromium then types the old text into it, and
    one tap would send that again. It recognises a form by the names of its first fields, so a field whose name changes
    each time that a form has acted leaves the form blank. Text that was typed and never sent still comes back.
    """
    token = CsrfTokenNode().render(context)
    if (request := context.get("request")) and (last_sent := request.COOKIES.get(LAST_SENT_COOKIE)):
        return format_html('{}<input type="hidden" name="after-{}" disabled>', token, last_sent[:8])
    return token
