"""Composes what a person is sent: one notice or a digest, in plain text, with no argument values."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from django.urls import reverse
from django.utils.text import Truncator

from approvals.models import Kind, Notice
from approvals.notifications.outbox import ASKING, Topic, scheduled_agent
from approvals.selectors.details import approval_details
from people.models import Absence
from runs.journal import Erased
from sayso.exceptions import Tampered

LISTED = 10
_LONGEST_SUMMARY = 300
_WORDS: dict[str, tuple[str, str]] = {
    Topic.OPENED: ("Approval needed", "The agent waits for a decision."),
    Topic.REMINDER: ("Deadline near", "This still waits for a decision."),
    Topic.ESCALATED: ("Escalated", "This has waited too long, so you are asked as well."),
    Topic.WAITING: ("Waiting for you", "This was already waiting, and you can now decide it."),
    Topic.AWAY: ("Stand-in", "In that time the stand-in may decide whatever the person who is away may."),
    Topic.BACK: ("Absence ended", "The stand-in no longer decides for them."),
    Topic.UNDECIDABLE: (
        "Too few people may decide",
        "It needs more people than have the right and are here. Change the policy, the group or a stand-in.",
    ),
    Topic.PAUSED: ("Run paused", "It goes no further until an operator resumes or cancels it."),
    Topic.UNATTENDED: ("No worker", "Work is due, and no running worker has this agent."),
    Topic.BREAKER: ("Breaker open", "A tool or a model keeps failing, so calls to it are held back for a while."),
    Topic.LATE: ("Late write", "A write reported back after its time was up. Check that it did not happen twice."),
    Topic.STUCK: (
        "Write still running",
        "It is not repeated while its earlier attempt runs. If that hangs, restart the worker that the run names.",
    ),
    Topic.NO_GROUP: (
        "Signal cannot come",
        "A run waits for a signal from a group that does not exist. Its page names it. Add that, or mend the code.",
    ),
    Topic.MISSED: (
        "Schedule missed",
        "It did not start on time, as when no worker has the agent or it is on hold. The agent's page says what ran.",
    ),
    Topic.BLOCKED: (
        "Schedule held up",
        "It starts no new run until its earlier run ends. See what that run waits for, or cancel it.",
    ),
    Topic.REFUSED: ("Schedule cannot start", "Its run was refused. The agent's page says why, and what to do."),
    Topic.FAILED: ("Scheduled run failed", "The agent's page leads to the run. No more are announced today."),
    Topic.TAMPERED: (
        "Record altered",
        "The record of this run fails its check, so none of it is executed. Run `sayso audit verify`.",
    ),
}
"""A heading and an explanation for each type of notice."""
_OPENED_AS: dict[str, tuple[str, str]] = {
    Kind.OUTCOME: (
        "Unknown outcome",
        "Sayso cannot tell whether this write happened, and will not repeat it until someone says.",
    ),
    Kind.QUESTION: ("Question", "The agent waits for an answer."),
}
_IN_A_BATCH = "It is one of a batch, and the link leads to all of them."
# Lookalikes, since services differ in how mentions and links are escaped and some have no way at all.
_INERT = str.maketrans("<>@[]`", "‹›＠［］ˋ")


@dataclass(frozen=True)
class OutgoingMessage:
    title: str
    body: str
    briefer: tuple[str, ...] = ()
    """Ever shorter bodies, for a service that cannot take the whole. Each keeps a link to what it leaves out."""


def compose(notices: Sequence[Notice], site: str, *, with_summary: bool) -> OutgoingMessage:
    """Return the message for one notice, or a digest of several."""
    notices = _one_for_each_batch(notices)
    summaries = _summaries(notices[:LISTED]) if with_summary else {}
    if len(notices) == 1:
        [notice] = notices
        explained = f"{_words(notice)[1]} {_IN_A_BATCH if _is_of_batch(notice) else ''}".strip()
        lines = [summaries.get(notice.id, ""), f"{explained} {_deadline(notice)}".strip(), _page(notice, site)]
        body, *briefer = ("\n\n".join(filter(None, lines[start:])) for start in range(len(lines)))
        return OutgoingMessage(headline(notice), body, tuple(briefer))
    body, *briefer = (_digest(notices, listed, summaries, site) for listed in range(min(LISTED, len(notices)), -1, -1))
    return OutgoingMessage(f"{len(notices):,} things need your attention", body, tuple(briefer))


def batch_news(notice: Notice) -> tuple[str, str] | None:
    """Return what the notices have in common that tell the same news of one batch, or None if it is of no batch."""
    return (notice.type, notice.approval.batch) if notice.approval and notice.approval.batch else None


def _one_for_each_batch(notices: Sequence[Notice]) -> list[Notice]:
    first: dict[object, Notice] = {}
    for notice in notices:
        first.setdefault(batch_news(notice) or id(notice), notice)
    return list(first.values())


def _is_of_batch(notice: Notice) -> bool:
    return notice.type in ASKING and batch_news(notice) is not None


def _page(notice: Notice, site: str) -> str:
    """Return the URL that a person is sent, which is that of the batch if they are asked about one."""
    if notice.approval and _is_of_batch(notice):
        return site + reverse("batch", args=[notice.approval.batch])
    return link(notice, site)


def _digest(notices: Sequence[Notice], listed: int, summaries: dict[int, str], site: str) -> str:
    counts = Counter(_heading(notice) for notice in notices)
    parts = ["\n".join(f"{heading}: {count:,}" for heading, count in counts.most_common())]
    for notice in notices[:listed]:
        parts.append("\n".join(filter(None, [headline(notice), summaries.get(notice.id), _page(notice, site)])))
    if rest := notices[listed:]:
        page = "approvals" if any(notice.approval_id for notice in rest) else "overview"
        parts.append((f"And {len(rest):,} more: " if listed else "") + site + reverse(page))
    return "\n\n".join(parts)


def compose_test(by: str, site: str) -> OutgoingMessage:
    """Return the message that tests a destination."""
    return OutgoingMessage("A test from Sayso", f"{sanitise(by)} asked for this test. Nothing needs doing.\n\n{site}/")


def headline(notice: Notice) -> str:
    if _is_of_several(notice):
        return f"{_heading(notice)}: {int(notice.about.split()[0]):,} approvals"
    if notice.type in (Topic.AWAY, Topic.BACK):
        absence = Absence.objects.select_related("user", "stand_in").get(id=notice.about.split()[0])
        does = f"covers {{}} {absence.period}" if notice.type == Topic.AWAY else "no longer covers {}"
        return f"{_heading(notice)}: {sanitise(f'{absence.stand_in.username} {does.format(absence.user.username)}')}"
    agent = notice.run.agent if notice.run else scheduled_agent(notice)
    tool = notice.approval.tool if notice.approval and notice.approval.kind in (Kind.ACTION, Kind.OUTCOME) else ""
    of_batch = ", in a batch" if _is_of_batch(notice) else ""
    return f"{_heading(notice)}: {sanitise(f'{tool} by {agent}' if tool else agent)}{of_batch}".removesuffix(": ")


def link(notice: Notice, site: str) -> str:
    """Return the URL of the notice's page. It has no token: opening it takes a sign-in and decides nothing."""
    if agent := scheduled_agent(notice):
        return site + reverse("agent", args=[agent])
    if notice.audience.startswith("user:") and not notice.approval:
        return site + reverse("approvals" if notice.type == Topic.WAITING else "account")
    subject = notice.approval or notice.run
    return site + (subject.get_absolute_url() if subject else "/")


def sanitise(text: str) -> str:
    """Return someone else's words on one line, unable to mention anyone, make a link or hide anything."""
    line = " ".join(text.split()).translate(_INERT).replace("://", ":∕∕")
    return "".join(each if each.isprintable() else f"(U+{ord(each):04X})" for each in line)


def _heading(notice: Notice) -> str:
    return _words(notice)[0]


def _is_of_several(notice: Notice) -> bool:
    return notice.type == Topic.WAITING and notice.approval is None


def _words(notice: Notice) -> tuple[str, str]:
    if _is_of_several(notice):
        return _WORDS[notice.type][0], "They were already waiting, and you can now decide them."
    if notice.type == Topic.OPENED and notice.approval and notice.approval.kind in _OPENED_AS:
        return _OPENED_AS[notice.approval.kind]
    return _WORDS.get(notice.type) or (notice.type.replace(".", " ").capitalize(), "")


def _deadline(notice: Notice) -> str:
    if notice.approval and notice.approval.expires_at:
        return f"It expires on {notice.approval.expires_at:%d %b %Y at %H:%M} UTC, and nothing is approved by waiting."
    return ""


def _summaries(notices: Sequence[Notice]) -> dict[int, str]:
    """Return preview summaries by notice id, only for notices that ask for a decision.

    Others who are told may have no right to see them.
    """
    found = {}
    for notice in notices:
        if notice.approval and notice.type in ASKING:
            with suppress(Tampered, Erased):  # The page that the message links to says so.
                if summary := approval_details([notice.approval])[0].preview.get("summary"):
                    found[notice.id] = f"“{Truncator(sanitise(summary)).chars(_LONGEST_SUMMARY)}”"
    return found
