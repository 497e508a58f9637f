"""Socket Mode: a WebSocket that each web process opens to Slack, so that Slack needs no address to reach Sayso by.

Slack sends each click down one of the app's connections, of which it allows ten. Import this module only once it is
needed, since it loads the SDK.
"""

import json
import logging
import socket
import threading
from contextlib import suppress
from time import monotonic

from django.conf import settings
from django.db import connection
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from approvals.notifications.channels.common import TIMEOUT_SECONDS, Undelivered, unreachable
from approvals.notifications.channels.slack import SlackError, calling, client
from approvals.slack import commands, interactions
from runs.worker import Routine

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 10
_CHECK_SECONDS = 2
_LONGEST_REST = 60
_ACKNOWLEDGE_SECONDS = 3


class Connection(SocketModeClient):
    """One WebSocket. It never reconnects: the SDK would do so without a pause, and be deaf for seconds each time."""

    def __init__(self) -> None:
        token, chunk = settings.SAYSO_SLACK_APP_TOKEN, 65_536  # The SDK recurses for each chunk of a message.
        super().__init__(token, web_client=client(), auto_reconnect_enabled=False, receive_buffer_size=chunk)
        self.others = 0
        """How many other connections the app had when this one opened."""
        self.dismissal = ""
        """Slack's reason, once it has said that it will close this one."""
        self._failure: Exception | None = None
        self._answered = threading.Event()
        self.on_message_listeners.append(self._note)
        self.on_error_listeners.append(lambda error: setattr(self, "_failure", error))

    def open(self) -> None:
        """Connect, and wait for Slack's greeting. Raises `Undelivered`."""
        with calling() as slack:
            self.wss_uri = slack.apps_connections_open(app_token=self.app_token)["url"]
        self.connect()  # It reports a failure only to the listener.
        if not (self.is_connected() or self._answered.is_set()):
            raise unreachable(self._failure or ConnectionError(), "Slack's WebSocket")
        if not self._answered.wait(TIMEOUT_SECONDS):
            raise unreachable(TimeoutError(), "Slack's WebSocket")
        if self.dismissal:
            raise SlackError(self.dismissal)

    def is_usable(self) -> bool:
        """Check by writing to it. The SDK reads in a busy loop from a socket that was closed unannounced."""
        if self.dismissal or not (self.current_session and self.is_connected()):
            return False
        try:
            self.current_session.ping("sayso")  # The SDK can lose what arrives just before an empty answer.
        except OSError:
            return False
        return True

    def connect_to_new_endpoint(self, force: bool = False) -> None:
        """Do nothing. The SDK calls this when Slack dismisses the connection."""

    def close(self) -> None:
        """Acknowledge what has arrived, and hang up."""
        self.message_workers.shutdown()
        if self.current_session and (wire := self.current_session.sock):
            with suppress(OSError):
                wire.shutdown(socket.SHUT_RDWR)  # Or the SDK waits for its reader to time out.
        super().close()

    def _note(self, text: str) -> None:
        message = json.loads(text)
        if message.get("type") == "hello":
            self.others = message.get("num_connections", 1) - 1
        elif message.get("type") == "disconnect":
            self.dismissal = str(message.get("reason") or "disconnect")
        self._answered.set()


class Listener:
    """Keeps a connection open on a thread of its own, so that nothing waits for Slack."""

    def __init__(self) -> None:
        self._current: Connection | None = None
        self._previous: Connection | None = None
        self._failures, self._next_try, self._logged, self._is_stopped = 0, 0.0, "", False
        self._routine = Routine("slack-socket", self.keep_connected, _CHECK_SECONDS)

    def start(self) -> None:
        self._routine.start()

    def stop(self) -> None:
        """Hang up, so that Slack sends its clicks to the other processes. It waits only as long as Slack would."""
        self._is_stopped = True
        closing = [threading.Thread(target=each.close, daemon=True) for each in (self._previous, self._current) if each]
        for thread in closing:
            thread.start()
        for thread in closing:
            thread.join(_ACKNOWLEDGE_SECONDS)

    def keep_connected(self) -> None:
        """Open a connection if one is needed. One that Slack has dismissed goes on answering until the next call."""
        if self._previous:
            self._previous.close()
            self._previous = None
        if self._is_stopped or (self._current and self._current.is_usable()):
            return
        self._previous, self._current = self._current, None
        if monotonic() < self._next_try:
            return
        opening = Connection()
        opening.socket_mode_request_listeners.append(_acknowledge)
        try:
            opening.open()
            if not self._is_stopped:
                self._current, self._failures, self._logged = opening, 0, ""
        except Undelivered as failure:
            self._rest_after(failure)
        finally:
            if self._current is not opening:
                opening.close()

    def _rest_after(self, failure: Undelivered) -> None:
        asked = failure.retry_after if isinstance(failure, SlackError) else 0
        self._next_try = monotonic() + max(asked, min(2**self._failures - 1, _LONGEST_REST))
        self._failures = min(self._failures + 1, 10)
        if self._logged != str(failure):
            self._logged = str(failure)
            log.warning("%s Socket Mode keeps trying to connect. `sayso doctor` says what to do.", failure)


def _acknowledge(link: BaseSocketModeClient, request: SocketModeRequest) -> None:
    """Handle a request and then acknowledge it. If that fails, Slack shows the person that it did not arrive."""
    handle = {"interactive": interactions.handle, "slash_commands": commands.handle}.get(request.type)
    try:
        answer = handle(request.payload) if handle else {}
        link.send_socket_mode_response(SocketModeResponse(request.envelope_id, answer or None))
    except Exception:  # The SDK would log it where nobody looks.
        log.exception("A request from Slack was not acknowledged.")
    finally:
        connection.close()
