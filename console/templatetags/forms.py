"""Replaces Django's `{% csrf_token %}`, which every form has, so that Back does not refill a form that was sent.

Pages are never cached, so Back fetches a new form with a new token. Chromium then types the old text into it, and one
tap would send that again. It recognises a form by the names of its first fields, so a field whose name changes each
time that a form has acted leaves the form blank. Text that was typed and never sent still comes back.
"""

from django.template import Context, Library
from django.template.defaulttags import CsrfTokenNode
from django.utils.html import format_html

from console.resubmission import LAST_SENT_COOKIE

register = Library()


@register.simple_tag(takes_context=True)
def csrf_token(context: Context) -> str:
    token = CsrfTokenNode().render(context)
    if (request := context.get("request")) and (last_sent := request.COOKIES.get(LAST_SENT_COOKIE)):
        return format_html('{}<input type="hidden" name="after-{}" disabled>', token, last_sent[:8])
    return token
