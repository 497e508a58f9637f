"""The web server: uvicorn, on a socket that is bound before anything else is done."""

import errno
import ipaddress
import resource
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from django.conf import settings

from sayso.exceptions import Invalid

_ADDRESS_FILE = "address"


def console_url() -> str:
    """Return the console's address, for a process that does not serve it. It is empty if that cannot be known."""
    file = settings.SAYSO_DATA / _ADDRESS_FILE
    return settings.SAYSO_PUBLIC_URL or (file.read_text() if settings.SAYSO_EMBEDDED and file.exists() else "")


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0] if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise Invalid(
                f"Port {port} on {host} is in use. Stop what has it, or choose another with --port."
            ) from None
        raise Invalid(f"Cannot listen on {host}, port {port}: {error}. Check --host and --port.") from None
    # Accepted sockets inherit this. Without it, a small answer waits some 40 ms for the last one's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def allow_open_files() -> None:
    """Raise this process's limit on open files, as far as it may. Each stream is one, and shells often allow 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = (settings.SAYSO_MAX_STREAMS or 60_000) + 4096
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a maximum of its own.
            most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


class WebServer:
    def __init__(self, host: str, port: int, listener: socket.socket | None = None) -> None:
        self._socket = listener or listen(host, port)
        bound, port = self._socket.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        shown = "127.0.0.1" if address.is_unspecified else f"[{host}]" if ":" in host else host
        self.url = settings.SAYSO_PUBLIC_URL or f"http://{shown}:{port}"
        # Told to listen beyond loopback and given no public address, it cannot know the names that it goes by.
        settings.ALLOWED_HOSTS.append(shown if address.is_loopback or settings.SAYSO_PUBLIC_URL else "*")

    def start(self, on_exit: Callable[[], None]) -> None:
        import uvicorn
        from django.urls import get_resolver

        from console.asgi import application
        from console.request_limits import MAX_HEAD_BYTES

        get_resolver().url_patterns  # noqa: B018  (Loads the views now, and not during the first request.)
        allow_open_files()
        config = uvicorn.Config(
            application,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,  # `people.signin.sessions` decides whom to believe.
            h11_max_incomplete_event_size=MAX_HEAD_BYTES,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=3,
        )
        self._server = uvicorn.Server(config)
        if settings.SAYSO_EMBEDDED:
            (settings.SAYSO_DATA / _ADDRESS_FILE).write_text(self.url)

        def serve() -> None:
            try:
                self._server.run([self._socket])
            finally:
                on_exit()

        self._thread = threading.Thread(target=serve, name="sayso-web", daemon=True)
        self._thread.start()
        while not self._server.started and self._thread.is_alive():
            time.sleep(0.01)

    def stop(self) -> None:
        from console.asgi import long_polls

        self._server.should_exit = True
        long_polls.stop()
        self._thread.join(5)
