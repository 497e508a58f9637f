"""Why something was not delivered, in Sayso's own words: an exception's or a server's could repeat the address."""

import socket
import ssl

TIMEOUT_SECONDS = 10


class Undelivered(Exception):
    """The message is shown to admins, and holds no part of the address."""


def unreachable(error: Exception, what: str) -> Undelivered:
    causes = {
        TimeoutError: "did not answer in time",
        ConnectionRefusedError: "refused the connection",
        socket.gaierror: "has a name that cannot be resolved",
        ssl.SSLCertVerificationError: "has a certificate that cannot be verified",
        ssl.SSLError: "could not agree on TLS",
        ConnectionError: "broke the connection off",
    }
    cause = next((text for kind, text in causes.items() if isinstance(error, kind)), None)
    return Undelivered(f"{what} {cause or f'could not be talked to ({type(error).__name__})'}.")
