"""What every channel needs: a destination's encrypted address, and the reason why a delivery failed."""

import socket
import ssl
from dataclasses import asdict, dataclass, field

from approvals.models import Channel, Destination, SlackAccount
from people.keys import keyring
from people.models import User
from sayso import codec


@dataclass(frozen=True)
class Address:
    """A destination's address and signing secret. Either may be a credential, so both are stored encrypted."""

    target: str = field(repr=False)
    """A mail address or a URL."""
    shown: str
    """As much of it as a page may show."""
    secret: str = field(default="", repr=False)


def seal(address: Address, destination_id: str) -> bytes:
    """Encrypt an address for `Destination.sealed`."""
    return keyring().admin.seal(codec.encode(asdict(address)), f"destination {destination_id}")


def address_of(destination: Destination) -> Address:
    """Return a destination's decrypted address, or the current one of the account that it follows."""
    if destination.channel == Channel.SLACK:
        account = SlackAccount.objects.filter(user__username=destination.audience.removeprefix("user:")).first()
        return Address(account.member, account.name or account.member) if account else Address("", "Not linked")
    if destination.of_account:
        email = User.objects.get(username=destination.audience.removeprefix("user:")).email
        return Address(email, email)
    return Address(**codec.decode(keyring().admin.open(bytes(destination.sealed), f"destination {destination.id}")))


TIMEOUT_SECONDS = 10


class Undelivered(Exception):
    """A delivery failed. The message is shown to admins, and holds no part of the address."""

    retry_after = 0
    """For how many seconds the service has asked to be left alone."""


def unreachable(error: Exception, what: str) -> Undelivered:
    """Describe a network error in Sayso's own words, since the exception's or the server's could repeat the address."""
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
