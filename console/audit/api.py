"""The API of the audit trail, for auditors and admins. None of its routes changes anyone's rights or any run."""

from datetime import datetime
from typing import Any, Literal

from django.http import HttpRequest
from ninja import Query, Router, Schema, Status
from pydantic import BaseModel, Field

from approvals.audit import findings, seals, verify_jobs
from approvals.audit.export import Export
from approvals.audit.rights import Rights, rights_at
from approvals.audit.search import KINDS, Search, TimeRange
from approvals.audit.verify_jobs import Outcome, Report
from approvals.policies import store
from approvals.policies.options import as_options
from console.audit.views import download
from console.operations import retention
from people.roles import Role
from people.signin import actor_of
from runs.models import Event
from runs.schemas import Body
from sayso import codec

router = Router(tags=["audit"])
_TIME = "A date, a time, or a length of time back from now like 7d. UTC unless it says otherwise."


class EventFilters(Schema):
    kind: str = Field("", description=f"One of: {', '.join(KINDS)}.")
    person: str = Field("", max_length=200)
    tool: str = Field("", max_length=200)
    agent: str = Field("", max_length=200)
    since: str = Field("", max_length=200, description=_TIME)
    until: str = Field("", max_length=200, description="The same. A date includes its whole day.")
    cursor: str = Field("", description="`next` of the page before.")


class AuditEventOut(BaseModel):
    at: datetime
    type: str
    actor: str
    run: str | None = Field(description="Null for an event of the admin chain.")
    seq: int
    title: str
    text: str
    notes: list[str]
    badges: list[str] = Field(description="How an execution ended, and whether the event is erased or altered.")
    details: dict[str, Any]


class AuditEventList(BaseModel):
    items: list[AuditEventOut]
    next: str | None


@router.get("/audit/events", response=AuditEventList)
def search_audit_trail(request: HttpRequest, filters: Query[EventFilters]) -> Any:
    """Lists decisions, executions and the admin chain, newest first and 50 to a page."""
    actor_of(request).require(Role.AUDITOR, "search the audit trail")
    span = TimeRange.read(filters.since, filters.until)
    wanted = Search(filters.kind.lower(), filters.person.lower(), filters.tool, filters.agent, span)
    events, cursor = wanted.page(filters.cursor)
    items = [
        {name: getattr(event, name) for name in ("at", "type", "actor", "seq")}
        | {name: getattr(found, name) for name in ("title", "text", "notes")}
        | {"run": event.run_id if isinstance(event, Event) else None, "details": codec.plain(found.details)}
        | {"badges": [word for word, _ in found.badges]}
        for event, found in zip(events, findings.describe(events), strict=True)
    ]
    return {"items": items, "next": cursor}


@router.get("/audit/rights", response=Rights)
def get_rights(request: HttpRequest, until: str = "") -> Any:
    """Says who had which roles, groups and tokens at a time, or now. A date stands for the end of that day."""
    return rights_at(actor_of(request), TimeRange.read("", until).until)


class PoliciesOut(BaseModel):
    version: int
    saved_by: str | None
    saved_at: datetime | None
    policies: list[dict[str, Any]] = Field(description="Each with the keys of a policy file.")


@router.get("/audit/policies", response=PoliciesOut)
def get_policies(request: HttpRequest, version: int | None = None) -> Any:
    """Returns the policies in force, or an earlier version of them."""
    actor_of(request).require(Role.AUDITOR, "see policies")
    shown = store.current() if version is None else store.get_version(version)
    saved = next(iter(store.versions(shown.version, 1)), None)
    return {
        "version": shown.version,
        "saved_by": saved and saved.author,
        "saved_at": saved and saved.at,
        "policies": codec.plain([as_options(rule) for rule in shown.rules]),
    }


@router.get("/audit/retention", response=dict[str, int | None])
def get_retention(request: HttpRequest) -> Any:
    """Says for how many seconds each agent's runs are kept. `*` is every other agent, and null is for ever."""
    actor_of(request).require(Role.AUDITOR, "see how long runs are kept")
    return {retention.DEFAULT: None} | retention.periods()


class SealOut(BaseModel):
    seal: str | None = Field(description="The latest one.")
    public_key: str


@router.get("/audit/seal", response=SealOut)
def get_seal(request: HttpRequest) -> Any:
    actor_of(request).require(Role.AUDITOR, "see seals")
    latest = seals.made().first()
    return {"seal": seals.Seal.of(latest).line if latest else None, "public_key": seals.public_pem()}


class ExportIn(Body):
    since: str = Field("", description=_TIME)
    until: str = Field("", description="The same. A date includes its whole day.")
    format: Literal["jsonl", "csv"] = "jsonl"
    content: bool = Field(True, description="False leaves out runs' summaries and details.")


@router.post("/audit/exports")
def export_record(request: HttpRequest, body: ExportIn) -> Any:
    """Streams a signed export. Making it is recorded."""
    export = Export(actor_of(request), TimeRange.read(body.since, body.until), content=body.content)
    return download(request, export, body.format)


class VerificationIn(Body):
    seals: list[str] = Field([], description="Seals that were kept outside Sayso.")


class VerificationOut(BaseModel):
    id: str
    state: Outcome
    asked_by: str
    began_at: datetime | None
    ended_at: datetime | None
    percent: int
    events: int = Field(description="How many have been checked.")
    runs: int
    sealed_up_to: str | None = Field(description="The time of the latest seal that was given.")
    problem_count: int
    problems: list[str] = Field(description=f"The first {verify_jobs.MOST_PROBLEMS}.")


@router.post("/audit/verifications", response={202: VerificationOut})
def verify_record(request: HttpRequest, body: VerificationIn) -> Any:
    """Starts a verification in the background, or returns the caller's same one if that is still going."""
    (actor := actor_of(request)).require(Role.AUDITOR, "verify the record")
    given = [seal for text in body.seals for seal in seals.read(text, "`seals`")]
    return Status(202, _verification(verify_jobs.request(actor, given)))


@router.get("/audit/verifications/{job_id}", response=VerificationOut)
def get_verification(request: HttpRequest, job_id: str) -> Any:
    return _verification(verify_jobs.find(actor_of(request), job_id))


def _verification(report: Report) -> dict[str, Any]:
    same = ("id", "asked_by", "began_at", "ended_at", "percent", "problem_count", "problems")
    return {name: getattr(report, name) for name in same} | {
        "state": report.outcome,
        "events": report.checked,
        "runs": report.bookmark.runs,
        "sealed_up_to": report.sealed_up_to or None,
    }
