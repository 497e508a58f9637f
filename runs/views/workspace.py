"""The pages of a run's workspace: its files at any step, their downloads, and what one step changed."""

import io
import tarfile
from typing import Any
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_safe

from people.signin import actor_of
from runs.diffs.pages import Place, page_of
from runs.files import serving
from runs.selectors.access import find_run
from runs.selectors.workspaces import WorkspaceEntry, WorkspaceFiles, changes_in
from runs.views.base import existing_step, header_context, number_in
from runs.views.diffs import diff_page
from sayso.exceptions import Invalid

ENTRIES_A_PAGE = 200
MAX_ARCHIVE_BYTES = 100 * 2**20
"""An archive is made in memory, so that no file lies unencrypted on the web server's disk."""


@require_safe
def browse(request: HttpRequest, run_id: str) -> HttpResponse:
    """Show a folder's entries or a file's lines, as they were after a step."""
    run, step = find_run(actor_of(request), run_id), _step_in(request)
    files = WorkspaceFiles(run, step)
    entry = files.entry(request.GET.get("path", ""))
    at, parts = {} if step is None else {"step": step}, entry.path.split("/") if entry.path else []
    context: dict[str, Any] = {
        "entry": entry,
        "step": step,
        "query": urlencode({**at, "path": entry.path}),
        "folder_url": f"{request.path}?{urlencode({**at, 'path': ''})}",
        "above": [("/".join(parts[:end]), parts[end - 1]) for end in range(1, len(parts))],
    }
    if entry.node.kind == "folder":
        page = Paginator(files.inside(entry), ENTRIES_A_PAGE).get_page(request.GET.get("page"))
        context |= {"page": page, "entries": [files.entry(path) for path in page]}
    elif entry.node.kind == "file":
        start = Place(0, number_in(request, "line"), number_in(request, "column"))
        context["text"] = page_of([files.text(entry)], start, unfolded=True)
    return render(request, "runs/workspace.html", header_context(request, run, "workspace") | context)


@require_safe
def download(request: HttpRequest, run_id: str) -> HttpResponse:
    files = WorkspaceFiles(find_run(actor_of(request), run_id), _step_in(request))
    return download_of(files, request.GET.get("path", ""))


@require_safe
def changes(request: HttpRequest, run_id: str, number: int) -> HttpResponse:
    """Show any part of the diff of what a step changed."""
    run = find_run(actor_of(request), run_id)
    files, back = changes_in(run, existing_step(run, number)), reverse("run_step", args=[run.id, number])
    return diff_page(request, files, f"What step {number:,} changed", back, "Back to the step")


def download_of(files: WorkspaceFiles, path: str) -> HttpResponse:
    """Serve a file, or a folder as a gzipped tar archive. Both are attachments, whatever they hold."""
    entry = files.entry(path)
    if entry.node.kind == "link":
        raise Invalid.at({"path": "is a link, which has no content. Download what it leads to, or its folder"})
    if entry.node.kind == "file":
        return serving.attachment(entry.name, files.read(entry))
    name = entry.name or "workspace"
    return serving.attachment(f"{name}.tar.gz", _archive(files, entry, name))


def _archive(files: WorkspaceFiles, folder: WorkspaceEntry, name: str) -> bytes:
    entries = files.beneath(folder)
    if sum(each.node.size for each in entries) > MAX_ARCHIVE_BYTES:
        most = MAX_ARCHIVE_BYTES >> 20
        raise Invalid(f"An archive may hold {most} MB, and this folder has more. Download what is in it one by one.")

    def member(entry: WorkspaceEntry, kind: bytes, size: int = 0) -> tarfile.TarInfo:
        info = tarfile.TarInfo(f"{name}/{entry.path.removeprefix(folder.path).lstrip('/')}")
        info.type, info.size, info.mode, info.linkname = kind, size, entry.node.mode & 0o777, entry.target or ""
        info.mtime = int(files.run.created_at.timestamp())
        return info

    of_kind = {kind: [each for each in entries if each.node.kind == kind] for kind in ("folder", "file", "link")}
    with tarfile.open(fileobj=(made := io.BytesIO()), mode="w:gz", compresslevel=1) as archive:
        for each in [folder, *of_kind["folder"]]:
            archive.addfile(member(each, tarfile.DIRTYPE))
        for each, data in files.read_all(of_kind["file"]):
            archive.addfile(member(each, tarfile.REGTYPE, len(data)), io.BytesIO(data))
        for each in of_kind["link"]:  # Last, so that nothing is ever unpacked through one.
            archive.addfile(member(each, tarfile.SYMTYPE))
    return made.getvalue()


def _step_in(request: HttpRequest) -> int | None:
    return number_in(request, "step") if request.GET.get("step", "").strip() else None
