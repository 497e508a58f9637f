"""Drafts: edits that are not confirmed yet. A page stores one, and a worker validates and previews it with the tool."""

import threading
import time
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from django.db import connection
from django.db.models import Exists, Max, OuterRef

from approvals.answering import edits
from approvals.answering.deciding import MAX_REASON, refusal_for
from approvals.evidence import attachments
from approvals.models import Approval, Draft
from people.roles import Actor
from runs import clock
from runs.database import share_connection
from runs.engine import clearance
from runs.engine.attempts import call_hook
from runs.engine.workers import LocalWorker
from runs.engine.workspaces import Lender
from runs.history import History
from runs.ids import is_id, new_id
from runs.journal import Journal
from runs.journal.values import StoredPreview
from runs.models import Run
from runs.probes import Probe, exists
from runs.redaction.masking import Mask
from runs.sweeper import attended_agents
from sayso import Tool, ToolCall, codec
from sayso.exceptions import Invalid, InvalidValue, NotFound
from sayso.signatures import copied

KEPT_SECONDS = 24 * 3600
_WAITING = Probe(draft=exists("approvals_draft", "taken = false", by="taken"))


class Unchanged(Invalid):
    """An edit gives the arguments that the call already has."""


@dataclass(frozen=True)
class Edit:
    """A draft as it was stored, secrets included."""

    id: str
    args: dict[str, Any]
    reason: str
    answered: bool
    preview: StoredPreview | None = None
    problems: dict[str, str] | None = None
    """What the tool's own validators refuse."""

    def refusal(self, mask: Mask) -> Invalid | None:
        """Return what to tell the editor, if the tool refuses the edit."""
        if not self.problems:
            return None
        said = f"The tool refuses this edit. {InvalidValue(self.problems)}."
        return Invalid(mask.value(said), mask.value(self.problems))


def propose(actor: Actor, approval: Approval, args: Any, reason: str) -> Draft:
    """Save an edit as a draft.

    It refuses all that `decide` would, so that the editor hears of it while the form is still in front of them.
    """
    if refusal := refusal_for(actor, approval):
        raise refusal
    journal = Journal(approval.run)
    opened = journal.opened(approval.seq)
    args = edits.validated(approval.run, opened, args)
    if args == opened.data["args"]:
        raise Unchanged("You have not changed anything.")
    if len(reason) > MAX_REASON:
        raise Invalid(f"A reason may be at most {MAX_REASON:,} characters long.")
    edits.consequence(journal, approval, opened, actor, args)
    assert actor.user_id
    draft = Draft(id=new_id(), approval=approval, user_id=actor.user_id, created_at=clock.now())
    draft.sealed_edit = journal.cipher.seal(codec.encode({"args": args, "reason": reason}), str(draft))
    if approval.run.outside:  # Its tool is elsewhere, so the schema has had the last word.
        draft.taken, draft.sealed_answer = True, _sealed_answer(journal, draft, {})
    draft.save(force_insert=True)
    return draft


def find(actor: Actor, approval: Approval, draft_id: str) -> Edit:
    """Return one of this person's own drafts, decrypted."""
    draft = approval.drafts.filter(id=draft_id, user__username=actor.name).first()
    if draft is None:
        raise NotFound("There is no such draft of yours. Drafts are kept for a day.")
    return _read(draft)


def latest(actor: Actor, approvals: Collection[Approval], among: Collection[str] | None = None) -> dict[str, Edit]:
    """Return this person's newest draft of each approval, by approval id. `among` limits it to drafts of those ids."""
    by_id = {each.id: each for each in approvals}
    own = Draft.objects.filter(approval__in=by_id, user__username=actor.name)
    own = own if among is None else own.filter(id__in=filter(is_id, among))
    found = {}
    for draft in Draft.objects.filter(id__in=own.values("approval").annotate(newest=Max("id")).values("newest")):
        draft.approval = by_id[draft.approval_id]
        found[draft.approval_id] = _read(draft)
    return found


def await_answers(actor: Actor, edits: Mapping[Approval, Edit], seconds: float) -> dict[str, Edit]:
    """Wait a little for the answers to drafts that a running worker can give. Return the drafts by approval id."""
    attended = attended_agents() if edits else ()
    ids = [edit.id for approval, edit in edits.items() if approval.run.agent in attended and not edit.answered]
    deadline = time.monotonic() + seconds
    while Draft.objects.filter(id__in=ids, sealed_answer=None).exists() and time.monotonic() < deadline:
        share_connection()
        time.sleep(0.05)
    return latest(actor, edits, [edit.id for edit in edits.values()])


def discard(actor: Actor, approval: Approval) -> None:
    """Delete this person's drafts of an approval."""
    approval.drafts.filter(user__username=actor.name).delete()


def answer_due(worker: LocalWorker) -> None:
    """Validate and preview the waiting drafts of the runs that this worker would take."""
    if not _WAITING.found():
        return
    own_runs = Run.objects.filter(worker.rollout.runs(), id=OuterRef("approval__run"))
    for draft in Draft.objects.filter(Exists(own_runs), taken=False).select_related("approval__run")[:10]:
        if Draft.objects.filter(id=draft.id, taken=False).update(taken=True):
            tool = worker.catalog.tools.get(draft.approval.tool)
            threading.Thread(
                target=_answer_in_thread, args=[worker, draft, tool], name="sayso-draft", daemon=True
            ).start()


def discard_old() -> None:
    """Delete the drafts that are older than `KEPT_SECONDS`."""
    old = Draft.objects.filter(created_at__lt=clock.after(-KEPT_SECONDS))
    if old.exists():
        old.delete()


def _answer_in_thread(worker: LocalWorker, draft: Draft, tool: Tool | None) -> None:
    """Store the tool's answer to a draft. It has a thread of its own, since a preview is users' code and may be slow.

    A tool that exists only while its workflow runs gives none, and checks the edit when it is about to be called.
    """
    with closing(connection):
        answer = _validate_and_preview(worker, draft, tool) if tool else {}
        sealed = _sealed_answer(Journal(draft.approval.run), draft, answer)
        Draft.objects.filter(id=draft.id).update(sealed_answer=sealed)


def _validate_and_preview(worker: LocalWorker, draft: Draft, tool: Tool) -> dict[str, Any]:
    try:
        args = tool.signature.validate(_read(draft).args)
    except InvalidValue as invalid:
        return {"problems": invalid.problems}
    if "preview" not in tool.hooks:
        return {"args": args}
    history = History.of(run := draft.approval.run)
    key = history.steps[draft.approval.step - 1].key(run)
    call = ToolCall(key=key, run_id=run.id, requester=history.requester, context=copied(history.context))
    given = Journal(run).blobs.with_files(args, loaded=True)
    lender = Lender.of(worker.folders, worker.catalog.agents[run.agent], run, history)
    preview = clearance.stored_preview(call_hook(tool, "preview", given, call, lender=lender))
    return {"args": args, "preview": attachments.for_journal(preview)}


def _sealed_answer(journal: Journal, draft: Draft, answer: dict[str, Any]) -> bytes:
    return journal.cipher.seal(codec.encode(answer), f"the answer to {draft}")


def _read(draft: Draft) -> Edit:
    cipher = Journal(draft.approval.run).cipher
    stored = codec.decode(cipher.open(bytes(draft.sealed_edit), str(draft)))
    if draft.sealed_answer is not None:
        stored |= codec.decode(cipher.open(bytes(draft.sealed_answer), f"the answer to {draft}"))
    return Edit(draft.id, answered=draft.sealed_answer is not None, **stored)
