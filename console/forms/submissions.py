"""The record of which forms have been sent, and of the first answer to each.

A row is inserted before its view runs, so of several copies that arrive together exactly one is let through. The answer
is encrypted under a key made from the form's own token, which only the browser has. So neither the database nor a
backup can give it up, even to someone who holds the installation's keys.
"""

import hashlib
import json
import time
import zlib
from dataclasses import asdict, dataclass
from datetime import timedelta

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest

from people.keys import Cipher, keyring
from people.models import Submission
from runs import clock
from runs.connections import share_connection

KEEP_ANSWERS = timedelta(minutes=10)
WAIT_SECONDS = 30
"""How long after a form arrived its copies go on waiting for its answer."""
_MASKED_TOKEN_LENGTH = 64


@dataclass(frozen=True)
class Answer:
    """A response, and what decides whether it may be shown again."""

    status: int
    headers: dict[str, str]
    set_cookies: list[str]
    body: str
    """Its bytes, read as Latin-1."""
    browser: dict[str, list[str]]
    """The browser's sign-in and CSRF cookies, each as it was before the answer and after it."""
    user_id: int | None
    authority: str


class SentForm:
    """One form as it was sent: the page that it was drawn on, its address and everything in it.

    Django masks the CSRF token afresh for each page, so the token tells one drawing of a form from the next.
    """

    def __init__(self, request: HttpRequest) -> None:
        files = [(name, _digest_of(file)) for name, uploads in request.FILES.lists() for file in uploads]
        content = json.dumps([request.get_full_path(), sorted(request.POST.lists()), files])
        self._key = keyring().mac("form", content).hex()
        self._cipher = Cipher(keyring().mac("answer to form", content))
        self._row = Submission.objects.filter(key=self._key)

    @staticmethod
    def is_in(request: HttpRequest) -> bool:
        """Whether the request came from a page's form. A script that sends the bare CSRF cookie has no page."""
        if request.method != "POST" or request.path.startswith("/api/"):
            return False
        return len(request.POST.get("csrfmiddlewaretoken", "")) == _MASKED_TOKEN_LENGTH

    def claim(self) -> Submission | None:
        """Return None if the caller is the one to act. Otherwise wait for whoever is, and return their row."""
        while True:
            row, is_first = Submission.objects.get_or_create(key=self._key, defaults={"sent_at": clock.now()})
            if is_first:
                return None
            if row.finished or row.sent_at < clock.after(-WAIT_SECONDS):
                return row
            share_connection()
            time.sleep(0.05)

    def release(self) -> None:
        """Forget a form that changed nothing, so that it can be sent again."""
        self._row.delete()

    def finish(self, answer: Answer) -> None:
        """Store the answer. A page that was being drawn during an erasure is left out, as it may show erased text."""
        sealed = self._cipher.seal(zlib.compress(json.dumps(asdict(answer)).encode()), self._key)
        if not (self._row.filter(erased=False) if answer.body else self._row).update(finished=True, answer=sealed):
            self._row.update(finished=True)

    def answer_in(self, row: Submission) -> Answer | None:
        if row.answer is None or row.sent_at < clock.now() - KEEP_ANSWERS:
            return None
        return Answer(**json.loads(zlib.decompress(self._cipher.open(bytes(row.answer), self._key))))


def erase_answers() -> None:
    """Delete every stored answer, since nobody can tell which of them show a conversation that is being erased."""
    Submission.objects.filter(erased=False).update(answer=None, erased=True)


def forget_old() -> None:
    """A row outlasts its answer, for as long as any sign-in: the next changes the CSRF secret, and voids the form."""
    Submission.objects.filter(sent_at__lt=clock.after(-settings.SESSION_COOKIE_AGE)).delete()
    Submission.objects.filter(answer__isnull=False, sent_at__lt=clock.now() - KEEP_ANSWERS).update(answer=None)


def _digest_of(file: "UploadedFile[bytes]") -> str:
    digest = hashlib.sha256()
    for chunk in file.chunks():
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()
