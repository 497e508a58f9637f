"""Django's sessions in the database, each under a hash of its cookie, so that no reader of a backup can take one up."""

import hashlib
from typing import Any

from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.utils import timezone

from people.prepared import Prepared

_LIVE = Prepared(lambda key, now: Session.objects.filter(session_key=key, expire_date__gt=now))


class SessionStore(db.SessionStore):
    def _get_session_from_db(self) -> Any:
        row = _LIVE.first(_digest(self.session_key or ""), timezone.now())
        if row is None:
            self._session_key = None  # So that a key of the browser's choosing is never adopted.
        return row

    def exists(self, session_key: str) -> bool:
        return bool(self._rows(session_key).exists())

    def create_model_instance(self, data: dict[str, Any]) -> Any:
        row = super().create_model_instance(data)
        row.session_key = _digest(row.session_key)
        return row

    def delete(self, session_key: str | None = None) -> None:
        if key := session_key or self.session_key:
            self._rows(key).delete()

    def _rows(self, key: str | None) -> Any:
        return self.model.objects.filter(session_key=_digest(key or ""))


def _digest(key: str) -> str:
    """As long as the column. A key is long and random, so a fast hash is enough."""
    return hashlib.sha256(key.encode("utf-8", "replace")).hexdigest()[:40]
