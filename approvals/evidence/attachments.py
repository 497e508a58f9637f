"""Stores a preview's files, and serves them so that none can run a script in the browser."""

import hashlib
from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from approvals.selectors.details import ApprovalDetail
from runs.files import formats
from runs.journal import Journal
from runs.journal.values import StoredPreview
from sayso.exceptions import NotFound, Tampered
from sayso.files import FileReference, references_in


def for_journal(preview: StoredPreview | None) -> StoredPreview | None:
    """Return a preview whose files each say whether a page may show them. Their bytes commit with its event."""
    if not preview or "attachments" not in preview:
        return preview
    files: list[Any] = []
    for each in references_in(preview["attachments"]):
        kind = formats.plain_type(each["media_type"])
        in_place = formats.detected_type(each.file.data) == kind
        files.append(FileReference(each | {"media_type": kind, "in_place": in_place}, each.file))
    return {**preview, "attachments": files}


def response_for(detail: ApprovalDetail, number: int) -> HttpResponse:
    """Return the response that serves one attachment, after checking it against the journal's hash."""
    files = detail.preview.get("attachments", [])
    if not 0 < number <= len(files):
        raise NotFound("This approval has no such attachment.")
    file, row = files[number - 1], detail.approval.attachments.filter(number=number).first()
    data = (
        Journal(detail.approval.run).cipher.open(bytes(row.sealed), str(row))
        if row
        else Journal(detail.approval.run).blobs.get(file["sha256"])
    )
    if hashlib.sha256(data).hexdigest() != file["sha256"]:
        raise Tampered("This attachment is not the one that the journal recorded.")
    response = HttpResponse(data, content_type=file["media_type"] if file["in_place"] else "application/octet-stream")
    name = "".join(each if each.isprintable() and each not in "/\\" else "_" for each in file["name"][-150:])
    response["Content-Disposition"] = content_disposition_header(not file["in_place"], name or "attachment") or ""
    # A browser's PDF viewer does not start in a sandbox. It is isolated from the page by the browser itself.
    confined = "object-src 'self'" if file["in_place"] and file["media_type"] == "application/pdf" else "sandbox"
    response["Content-Security-Policy"] = f"default-src 'none'; frame-ancestors 'self'; {confined}"
    response["X-Frame-Options"] = "SAMEORIGIN"
    return response
