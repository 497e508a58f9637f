"""Words the message that confirms a decision, on the page that shows it."""

from django import template
from django.contrib.messages.storage.base import Message
from django.http import HttpRequest
from django.utils.text import Truncator

from approvals.selectors.access import visible_approvals
from approvals.selectors.details import approval_details
from people.signin import actor_of
from sayso.text import label

register = template.Library()

_LONGEST_TITLE = 120


@register.filter
def with_title(message: Message, request: HttpRequest) -> str:
    """Return a message's text, with the title of the approval that its `extra_tags` names in place of `{title}`.

    Messages wait in a cookie or the session, neither of which is encrypted or erased, so they hold no run's content.
    """
    if not message.extra_tags:
        return str(message.message)
    found = visible_approvals(actor_of(request)).filter(id=message.extra_tags) if request.user.is_authenticated else []
    title = "a call"
    for detail in approval_details(found):
        edited = (detail.edit.data.get("preview") or {}).get("summary") if detail.edit else None
        # The title of the call as it was proposed would misstate an edit.
        whole = (edited or label(detail.approval.tool)) if detail.edit else detail.title
        title = f"“{Truncator(whole).chars(_LONGEST_TITLE)}”"
    return str(message.message).replace("{title}", title)
