"""Has approvers sign their approval with a passkey, where its policy says `confirm: passkey`.

The challenge is worked out from the journal, both to offer it and to verify the answer. A page has no say in it.
"""

from dataclasses import dataclass
from typing import Any

from approvals.selectors.details import ApprovalDetail
from approvals.statements import Statement, content_of, digest
from people.admin_chain import chain_head
from people.keys import keyring
from people.models import User
from people.roles import Actor
from people.signin import passkeys
from people.signin.relying_party import RelyingParty
from runs.journal.records import OpenedRecord
from runs.journal.values import StoredPreview, StoredSignature
from sayso.exceptions import Forbidden


class Unsigned(Forbidden):
    """An approval that must be signed came without a signature."""

    def __init__(self) -> None:
        super().__init__(
            "Nothing was approved. Its policy wants it signed with your passkey, which can be done only on its own "
            "page in the console, with JavaScript on."
        )


@dataclass(frozen=True)
class PasskeyAnswer:
    """What a browser sent back from a passkey, and the site at which it was asked."""

    party: RelyingParty
    credential: str


@dataclass(frozen=True)
class Request:
    """A call that a person is asked to sign: as it was proposed, or else as they edited it."""

    actor: Actor
    detail: ApprovalDetail
    opened: OpenedRecord
    edit: dict[str, Any] | None = None
    edit_preview: StoredPreview | None = None

    @property
    def statement(self) -> Statement:
        approval, asked, name = self.detail.approval, self.opened.data, self.actor.name
        # Each decision of theirs moves the nonce on, so a signature that was taken back is never good again.
        earlier = sum(each.actor == name for each in self.detail.decisions)
        nonce = keyring().mac("approval nonce", approval.id, name, earlier).hex()
        is_edit = self.edit is not None and self.edit != asked["args"]
        content = content_of(self.edit, self.edit_preview) if is_edit else content_of(asked["args"], asked["preview"])
        return Statement(
            approval=approval.id,
            run=approval.run_id,
            tool=self.opened.tool,
            policy=asked["terms"]["policy"],
            policy_version=asked["terms"]["version"],
            signer=name,
            decision="edit" if is_edit else "approve",
            nonce=nonce,
            content=digest(content, seed_for(nonce)).hex(),
        )

    def options(self, party: RelyingParty) -> dict[str, Any]:
        """Return what a browser needs to have it signed. `allowCredentials` is empty if they have no passkey."""
        return passkeys.request_options(party, self.statement.challenge, self._user())

    def signature(self, answer: PasskeyAnswer | None) -> StoredSignature:
        """Return the signature for the journal. Raise `Unsigned` if there is none, and `Invalid` if it is not good."""
        if answer is None:
            raise Unsigned
        statement, held_at = self.statement, chain_head()
        signed = passkeys.verify(answer.party, statement.challenge, answer.credential, self._user()).assertion
        return StoredSignature(
            nonce=statement.nonce,
            rp_id=answer.party.id,
            origin=answer.party.origin,
            chain_seq=held_at,
            credential_id=signed.credential_id,
            authenticator_data=signed.authenticator_data,
            client_data_json=signed.client_data_json,
            signature=signed.signature,
        )

    def _user(self) -> User:
        return User.objects.get(username=self.actor.name)


def seed_for(nonce: str) -> bytes:
    """Return the seed that salts the hash of what was signed. It is stored nowhere, so no event can give it away."""
    return keyring().mac("approval seed", nonce)
