"""Prepares a preview's attachments for the journal, and serves an approval's files."""

import hashlib
from typing import Any

from django.http import HttpResponse

from approvals.selectors.details import ApprovalDetail
from runs.files import formats, serving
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


def response_for(detail: ApprovalDetail, which: int | str, size: str | None = None) -> HttpResponse:
    """Serve an attachment by its number, or by its hash any file that the approval shows."""
    approval, attached = detail.approval, detail.preview.get("attachments", [])
    if isinstance(which, int):
        if not 0 < which <= len(attached):
            raise NotFound("This approval has no such attachment.")
        which = attached[which - 1]["sha256"]
    number = next((number for number, each in enumerate(attached, 1) if each["sha256"] == which), None)
    if number and (row := approval.attachments.filter(number=number).first()):  # As Sayso 0.1.0 stored it.
        data = Journal(approval.run).cipher.open(bytes(row.sealed), str(row))
        if hashlib.sha256(data).hexdigest() != which:
            raise Tampered("This attachment is not the one that the journal recorded.")
        return serving.response_with(approval.run, attached[number - 1], data)
    files = [*attached, *(each["file"] for each in detail.shown.get("files", []))]
    return serving.response_for(approval.run, files, which, size)
