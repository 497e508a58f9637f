"""Chat, through apprise. It is imported on first use, since loading its services takes a second or two."""

import re
import threading
from typing import TYPE_CHECKING
from urllib.parse import unquote

from approvals.notifications.channels.common import TIMEOUT_SECONDS, Address, Undelivered
from approvals.notifications.messages import OutgoingMessage
from sayso.exceptions import Invalid

if TYPE_CHECKING:
    from apprise import NotifyBase

# An admin of the console need not be one of the host, so a URL may not reach its desktop, logs or files.
_LOCAL = re.compile(
    r"^(blink1|dbus|exec|gio|glib|gnome|kde|macosx|qt|syslog|windows):|[?&;](template|keyfile|subfile|pgp\w+)=", re.I
)
_TITLE_MARKUP = 20
"""Room for what apprise puts between a title and a body."""
_loading = threading.Lock()


def check(target: str) -> Address:
    """Validate an apprise URL and return its address."""
    if _LOCAL.search(unquote(target)):
        raise Invalid("This URL would use the server's own desktop, log or files. Give that of a chat service.")
    if (service := _service(target)) is None:
        raise Invalid(
            "This is not a URL that apprise knows. It looks like slack://TOKEN/CHANNEL or ntfys://HOST/TOPIC."
        )
    return Address(target, str(service.service_name))


def send(address: Address, message: OutgoingMessage) -> None:
    """Send the longest form of the message that the service takes, or raise `Undelivered`."""
    import apprise

    if (service := _service(address.target)) is None:
        raise Undelivered("This version of apprise no longer accepts the URL.")
    body = next((each for each in (message.body, *message.briefer) if _fits(service, message.title, each)), None)
    if body is None:  # Not even the link fits, so it goes in parts and is not refused.
        body, service.overflow_mode = message.body, apprise.OverflowMode.SPLIT
    sender = apprise.Apprise(asset=service.asset)
    sender.add(service)
    result = sender.notify(body, message.title, body_format="text", timeout=2 * TIMEOUT_SECONDS)
    if not result:
        status = re.search(r"error=(\d{3})\b", " ".join(str(entry) for entry in result.logs()))
        raise Undelivered(f"The service answered {status[1]}." if status else "The service could not be reached.")


def _fits(service: "NotifyBase", title: str, body: str) -> bool:
    """Return whether the service takes this as one message.

    Many count the title too, and an emoji as two characters.
    """
    from apprise import NotifyFormat
    from apprise.conversion import convert_between

    formats = NotifyFormat.TEXT, service.resolve_format(NotifyFormat.TEXT)
    sent = convert_between(*formats, f"{title}\n{body}")  # type: ignore[no-untyped-call]
    return bool(len(sent.encode("utf-16-le")) // 2 + _TITLE_MARKUP <= service.body_maxlen)


def _service(url: str) -> "NotifyBase | None":
    with _loading:
        import apprise

        branding = {"app_id": "Sayso", "app_desc": "Sayso", "app_url": "", "image_url_mask": "", "image_url_logo": ""}
        service = apprise.Apprise.instantiate(url, asset=apprise.AppriseAsset(**branding))  # type: ignore[arg-type]
    if service is not None:
        service.redirects = False
        service.socket_connect_timeout = service.socket_read_timeout = TIMEOUT_SECONDS
    return service
