"""Stores a preview's files, and serves them so that none can run a script in the browser."""

import hashlib

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from approvals.models import Approval, Attachment
from approvals.selectors.details import ApprovalDetail
from runs.journal import Change, Journal, Record
from runs.journal.values import PreviewFile, StoredPreview
from sayso.exceptions import NotFound, Tampered

# Shown in place only if the bytes agree with the stated type. SVG and HTML can run scripts, so they never are.
_SIGNATURES = {
    "application/pdf": (b"%PDF-",),
    "image/png": (b"\x89PNG\r\n\x1a\n",),
    "image/jpeg": (b"\xff\xd8\xff",),
    "image/gif": (b"GIF87a", b"GIF89a"),
    "image/webp": (b"RIFF",),
}


def without_file_data(preview: StoredPreview | None) -> StoredPreview | None:
    """Return the preview with each file's bytes replaced by its size and hash, which the journal keeps."""
    if not preview or "attachments" not in preview:
        return preview
    files: list[PreviewFile] = []
    for file in preview["attachments"]:
        data, kind = file["data"], file["media_type"].partition(";")[0].strip().lower()
        in_place = data.startswith(_SIGNATURES.get(kind, ()))
        digest = hashlib.sha256(data).hexdigest()
        files.append(
            {"name": file["name"], "media_type": kind, "size": len(data), "sha256": digest, "in_place": in_place}
        )
    return {**preview, "attachments": files}


def store_change(approval: Approval, preview: StoredPreview | None) -> Change:
    """Build the change that stores a preview's files, encrypted."""

    def write(_: list[Record]) -> None:
        cipher = Journal(approval.run).cipher
        for number, file in enumerate(files, 1):
            row = Attachment(approval=approval, number=number)
            row.sealed = cipher.seal(file["data"], str(row))
            row.save()

    files = (preview or {}).get("attachments", [])
    return Change.writing(write) if files else Change()


def response_for(detail: ApprovalDetail, number: int) -> HttpResponse:
    """Return the response that serves one attachment, after checking it against the journal's hash."""
    files = detail.preview.get("attachments", [])
    if not 0 < number <= len(files):
        raise NotFound("This approval has no such attachment.")
    file, row = files[number - 1], detail.approval.attachments.filter(number=number).first()
    data = Journal(detail.approval.run).cipher.open(bytes(row.sealed), str(row)) if row else b""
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
