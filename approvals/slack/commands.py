"""The app's slash command, `/sayso`, with which a person links or unlinks their Slack account."""

import html
from dataclasses import replace
from typing import Any

from approvals.slack import linking
from sayso.exceptions import Refusal

COMMAND = "/sayso"


def handle(payload: dict[str, Any]) -> dict[str, Any]:
    """Carry out a command that is known to come from Slack, and return the answer, which only its sender sees."""
    member = linking.Member(payload["team_id"], payload["user_id"], payload.get("user_name", ""))
    # A command that is pasted from the page may keep its formatting.
    verb, *rest = payload.get("text", "").replace("`", " ").replace("*", " ").split() or [""]
    try:
        if verb.lower() == "link" and rest:
            return _link(member, "".join(rest))
        user = linking.linked_to(member.workspace, member.id)
        if user is None:
            return _answer("Your Slack account is not linked. To link it, sign in to Sayso and open My account.")
        if verb.lower() == "unlink":
            linking.unlink(replace(user.as_actor(), via="Slack"), user.username)
            return _answer(f"Your Slack account is no longer linked to {user.username}.")
        return _answer(f"Your Slack account is linked to {user.username}. To end that, send {COMMAND} unlink.")
    except Refusal as refusal:
        return _answer(str(refusal))


def _link(member: linking.Member, code: str) -> dict[str, Any]:
    user, link = linking.redeem(code, member)
    answer = _answer(
        f"One step is left to link your Slack account to {user.username} in Sayso. "
        "If that is not you, stop here. Never give this link to anyone."
    )
    onward = {"type": "mrkdwn", "text": f"<{link}|Confirm in Sayso>", "verbatim": True}
    answer["blocks"].append({"type": "section", "text": onward})
    return answer


def _answer(text: str) -> dict[str, Any]:
    """Return a private answer. It may name a user, so it is plain text, in which Slack makes no mention or link."""
    words = {"type": "plain_text", "text": html.escape(text, quote=False), "emoji": False}
    return {"response_type": "ephemeral", "text": "Your Slack account", "blocks": [{"type": "section", "text": words}]}
