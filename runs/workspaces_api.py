"""The API of a run's workspace: its files at any step, and what a step changed."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router, Schema
from pydantic import BaseModel, Field

from people.signin import actor_of
from runs.files import serving
from runs.selectors.access import Paging, find_run
from runs.selectors.workspaces import MAX_SHOWN_BYTES, WorkspaceFiles, changes_in
from runs.views.base import existing_step
from runs.views.workspace import download_of
from runs.workspaces.snapshots import Node

router = Router(tags=["workspaces"])


class Where(Schema):
    step: int | None = Field(None, ge=0, description="As it was after this step. 0 is the start. By default, now.")
    path: str = Field("", description="A file or a folder. By default, the whole workspace.")


class NodeOut(BaseModel):
    kind: str = Field(description="file, folder, link")
    mode: str = Field(description="In octal, like 644.")
    size: int = Field(description="In bytes, before any secret is masked.")


class EntryOut(NodeOut):
    path: str
    target: str | None = Field(description="Where a link leads.")


class EntryList(BaseModel):
    items: list[EntryOut]
    next: str | None


class SideOut(NodeOut):
    text: str = Field(description=f"Empty unless it is UTF-8, and both sides are {MAX_SHOWN_BYTES >> 20} MB at most.")
    note: str = Field(description="What the text cannot say, such as where a link leads.")


class ChangeOut(BaseModel):
    path: str
    before: SideOut | None
    after: SideOut | None


class ChangeList(BaseModel):
    items: list[ChangeOut]
    next: str | None


@router.get("/runs/{id}/workspace", response=EntryList)
def list_workspace(request: HttpRequest, id: str, where: Query[Where], paging: Query[Paging]) -> Any:
    """All that a folder holds, at any depth, sorted by path. For a file or a link, that alone."""
    files = WorkspaceFiles(find_run(actor_of(request), id), where.step)
    entry = files.entry(where.path)
    entries = files.beneath(entry) if entry.node.kind == "folder" else [entry]
    page = entries[paging.after : paging.after + paging.limit]
    return paging.numbered([{"path": e.path, "target": e.target, **_node(e.node)} for e in page], len(entries))


@router.get("/runs/{id}/workspace/download", openapi_extra=serving.FILE_RESPONSE)
def download_workspace(request: HttpRequest, id: str, where: Query[Where]) -> HttpResponse:
    """A file's bytes, or a folder as a gzipped tar archive."""
    return download_of(WorkspaceFiles(find_run(actor_of(request), id), where.step), where.path)


@router.get("/runs/{id}/steps/{number}/changes", response=ChangeList)
def list_changes(request: HttpRequest, id: str, number: int, paging: Query[Paging]) -> Any:
    """What the step changed in the workspace, sorted by path. A page of large files has fewer than `limit`."""
    run = find_run(actor_of(request), id)
    changed, items, size = changes_in(run, existing_step(run, number)), [], 0
    for each in changed[paging.after : paging.after + paging.limit]:
        before, after, note_before, note_after = each.sides
        items.append(
            {
                "path": each.path,
                "before": each.change.before and {"text": before, "note": note_before, **_node(each.change.before)},
                "after": each.change.after and {"text": after, "note": note_after, **_node(each.change.after)},
            }
        )
        if (size := size + len(before or "") + len(after or "")) > MAX_SHOWN_BYTES:
            break
    return paging.numbered(items, len(changed))


def _node(node: Node) -> dict[str, Any]:
    return {"kind": node.kind, "mode": f"{node.mode:03o}", "size": node.size}
