"""The store of encrypted blobs: bytes that are too large for an event, kept once for each conversation.

Callers know a blob by the SHA-256 of its content, which they keep inside encrypted events. Its row is named by a keyed
hash of that and the conversation, so the database cannot tell that two conversations hold the same file. A blob is
encrypted with the key of the conversation's first run, and so is rotated and erased with it.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from people.keys import keyring, unwrap
from runs import clock, ids
from runs.models import Blob, Run
from sayso.crypto import Cipher
from sayso.exceptions import NotFound, Tampered
from sayso.files import File, FileReference, StoredFile, looks_like_reference, replaced

_ABANDONED_SECONDS = 6 * 3600


class Blobs:
    """The blobs of one conversation. `key` is for one whose first run has yet to be created, with that key."""

    def __init__(self, conversation: str, key: bytes | None = None) -> None:
        self.conversation, self._key = conversation, key

    def put(self, data: bytes) -> str:
        """Store bytes unless they are there already, and return their SHA-256.

        Call it in the transaction of the event that names them.
        """
        sha256 = hashlib.sha256(data).hexdigest()
        if self.missing([sha256]):
            self._insert(self._name(sha256), data, derived=False)
        return sha256

    def put_all(self, contents: Mapping[str, bytes]) -> None:
        """Store those of these contents, given by their SHA-256, that are not there already."""
        if new := sorted(self.missing(contents)):  # In order, so that two writers cannot deadlock.
            cipher = self._cipher()
            rows = [self._row(self._name(each), contents[each], cipher, derived=False) for each in new]
            Blob.objects.bulk_create(rows, ignore_conflicts=True)

    @contextmanager
    def storing(self) -> Iterator[None]:
        """Open a transaction for blobs that commit without an event. Its lock keeps an erasure from missing them."""
        with transaction.atomic():
            Run.objects.select_for_update(no_key=True).values("id").get(id=self.conversation)
            yield

    def get(self, sha256: str) -> bytes:
        """Return the bytes with this hash. Raises `Tampered` if they are gone or are not those."""
        return self.get_all([sha256])[sha256]

    def get_all(self, hashes: Iterable[str]) -> dict[str, bytes]:
        """Return the bytes for each of these hashes, as `get` does."""
        names = {self._name(each): each for each in hashes}
        cipher, rows = self._cipher(), Blob.objects.in_bulk(names)
        if len(rows) < len(names):
            raise Tampered(f"A file of conversation {self.conversation} was removed.")
        return {names[name]: self._opened(row, cipher) for name, row in rows.items()}

    def missing(self, hashes: Iterable[str]) -> set[str]:
        """Return those of these hashes whose bytes are not stored."""
        names = {self._name(each): each for each in hashes}
        found = Blob.objects.only("name").in_bulk(names)
        return {sha256 for name, sha256 in names.items() if name not in found}

    def with_files(self, value: Any, *, loaded: bool = False) -> Any:
        """Return JSON data with a `File` in place of each object that has the facts of a file that is stored here.

        That is how a file gets from validated arguments to a tool. `loaded` is for code that has no database.
        """

        def file_for(part: Any) -> File | None:
            if isinstance(part, FileReference):  # A workflow may have just made it, and then it is not yet stored.
                file = part.opened()
            elif looks_like_reference(part) and not self.missing([part["sha256"]]):
                file = StoredFile(part, self.get)
            else:
                return None
            return File(file.name, file.data, file.media_type) if loaded else file

        return replaced(value, file_for)

    def derived(self, sha256: str, label: str, make: Callable[[bytes], bytes]) -> bytes:
        """Return what `make` gives for a blob, such as a thumbnail. It is made once, and then stays the same."""
        name = self._name(sha256, label)
        if not (row := Blob.objects.filter(name=name).first()):
            made = make(self.get(sha256))
            with self.storing():
                self._insert(name, made, derived=True)
                row = Blob.objects.get(name=name)
        return self._opened(row, self._cipher())

    def keep(self, label: str, data: bytes) -> None:
        """Store bytes that can be worked out again, in place of those with this label. It never waits for a lock.

        Nothing is stored while the conversation is locked, as it is for an erasure.
        """
        with transaction.atomic():
            first = Run.objects.select_for_update(no_key=True, skip_locked=True).filter(id=self.conversation)
            if wrapped := first.values_list("wrapped_key", flat=True).first():
                cipher = Cipher(unwrap(bytes(wrapped), f"run {self.conversation}"))
                row = self._row(self._name(label), data, cipher, derived=True)
                Blob.objects.bulk_create([row], update_conflicts=True, update_fields=["sealed"], unique_fields=["name"])

    def kept(self, label: str) -> bytes | None:
        """Return the bytes that `keep` last stored with this label, if any."""
        row = Blob.objects.filter(name=self._name(label)).first()
        return self._opened(row, self._cipher()) if row else None

    def problems(self, advance: Callable[[], None] = lambda: None) -> Iterator[str]:
        """Yield a sentence for each blob that was altered. It reads one at a time, and calls `advance` first."""
        cipher = self._cipher()
        for name in list(Blob.objects.filter(conversation=self.conversation).values_list("name", flat=True)):
            advance()
            try:
                for row in Blob.objects.filter(name=name):
                    self._opened(row, cipher)
            except Tampered as error:
                yield str(error)

    def _insert(self, name: str, data: bytes, *, derived: bool) -> None:
        Blob.objects.bulk_create([self._row(name, data, self._cipher(), derived=derived)], ignore_conflicts=True)

    def _row(self, name: str, data: bytes, cipher: Cipher, *, derived: bool) -> Blob:
        row = Blob(name=name, conversation=self.conversation, derived=derived)
        row.sealed = cipher.seal(data, str(row))
        return row

    def _opened(self, row: Blob, cipher: Cipher) -> bytes:
        data = cipher.open(bytes(row.sealed), str(row))
        if not row.derived and self._name(hashlib.sha256(data).hexdigest()) != row.name:
            raise Tampered(f"The stored data of {row} does not match its name: it was altered.")
        return data

    def _name(self, *parts: Any) -> str:
        return keyring().keyed_hash("blob", self.conversation, *parts)

    def _cipher(self) -> Cipher:
        if self._key:
            return Cipher(self._key)
        wrapped = Run.objects.filter(id=self.conversation).values_list("wrapped_key", flat=True).first()
        if not wrapped:
            raise NotFound(f"The files of conversation {self.conversation} were erased.")
        return Cipher(unwrap(bytes(wrapped), f"run {self.conversation}"))


def abandoned() -> QuerySet[Blob]:
    """Return the blobs that were copied for a fork which was then never created. Their key was never stored."""
    old = ids.id_at(int(clock.after(-_ABANDONED_SECONDS).timestamp() * 1e6))
    holders = Blob.objects.filter(conversation__lt=old).values_list("conversation", flat=True).distinct()
    missing = holders.filter(~Exists(Run.objects.filter(id=OuterRef("conversation"))))
    return Blob.objects.filter(conversation__in=list(missing))
