"""Calls Slack's Web API through its SDK, and words each failure without repeating anything that was sent."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import TYPE_CHECKING, Any
from urllib.error import URLError

from django.conf import settings

from approvals.notifications.channels.common import TIMEOUT_SECONDS, Address, Undelivered, unreachable
from approvals.notifications.messages import OutgoingMessage
from runs.database import share_connection

if TYPE_CHECKING:
    from slack_sdk import WebClient

AS_WRITTEN: dict[str, Any] = {"parse": "none", "link_names": False}
"""The arguments that keep Slack from finding mentions and links in a message's text."""
NEW_AS_WRITTEN: dict[str, Any] = {**AS_WRITTEN, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
_LONGEST_REST = 3600


class SlackError(Undelivered):
    """Slack refused a call. `code` is its own word for why, such as `channel_not_found`."""

    def __init__(self, code: str, retry_after: int = 0) -> None:
        super().__init__(f"Slack answered {code}.")
        self.code, self.retry_after = code, retry_after

    @property
    def had_no_effect(self) -> bool:
        """Whether the call certainly did nothing. After a fault of Slack's own, part of it may have been done."""
        return not self.code.isdecimal() and self.code not in ("internal_error", "fatal_error")


def is_set_up() -> bool:
    return bool(settings.SAYSO_SLACK_BOT_TOKEN)


def client(timeout: int = TIMEOUT_SECONDS) -> "WebClient":
    """Return a client with the bot's token. It never retries, since a repeated post would be a second message."""
    from slack_sdk import WebClient

    return WebClient(settings.SAYSO_SLACK_BOT_TOKEN, settings.SAYSO_SLACK_API_URL, timeout, retry_handlers=[])


@contextmanager
def calling(timeout: int = TIMEOUT_SECONDS) -> Iterator["WebClient"]:
    """Yield a client, and turn its failures into `SlackError` or `Undelivered`. Use it outside any transaction."""
    from slack_sdk.errors import SlackApiError

    share_connection()
    try:
        yield client(timeout)
    except SlackApiError as error:
        raise _refusal(error.response) from None
    except (OSError, HTTPException) as error:
        cause = error.reason if isinstance(error, URLError) and isinstance(error.reason, Exception) else error
        raise unreachable(cause, "Slack") from None


def send(address: Address, message: OutgoingMessage) -> None:
    """Send a person a direct message of text alone."""
    text = html.escape(f"{message.title}\n{message.body}", quote=False)
    with calling() as slack:
        slack.chat_postMessage(channel=address.target, text=text, **NEW_AS_WRITTEN)


def _refusal(response: Any) -> SlackError:
    if response.status_code == 429:
        wait = next((value for name, value in response.headers.items() if name.lower() == "retry-after"), "")
        return SlackError("ratelimited", min(max(int(wait), 1), _LONGEST_REST) if wait.isdecimal() else 30)
    code = response.data.get("error") if isinstance(response.data, dict) else None
    return SlackError(code[:60] if isinstance(code, str) and code.isidentifier() else str(response.status_code))
