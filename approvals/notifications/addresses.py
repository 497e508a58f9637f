"""A destination's address and signing secret. Either may be a credential, so both are stored encrypted."""

from dataclasses import asdict, dataclass, field

from approvals.models import Destination
from people.keys import keyring
from people.models import User
from sayso import codec


@dataclass(frozen=True)
class Address:
    target: str = field(repr=False)
    """A mail address or a URL."""
    shown: str
    """As much of it as a page may show."""
    secret: str = field(default="", repr=False)


def seal(address: Address, destination_id: str) -> bytes:
    return keyring().admin.seal(codec.encode(asdict(address)), f"destination {destination_id}")


def address_of(destination: Destination) -> Address:
    if destination.of_account:
        email = User.objects.get(username=destination.audience.removeprefix("user:")).email
        return Address(email, email)
    return Address(**codec.decode(keyring().admin.open(bytes(destination.sealed), f"destination {destination.id}")))
