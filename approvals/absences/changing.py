"""Sets and ends absences. Each change is a change of rights, and commits with the notices to those concerned."""

from typing import Any

from django.db.models import Q, QuerySet

from approvals.absences.periods import Period
from approvals.notifications import outbox
from approvals.notifications.catching_up import tell_new_deciders
from approvals.notifications.outbox import Topic
from people.accounts import find_user, user_named
from people.admin_chain import SCHEDULE, Recorder, admin_change
from people.models import Absence, User
from people.roles import COMMAND_LINE, Actor, Role, effective
from runs import clock
from sayso.exceptions import Conflict, Forbidden, Invalid


def unended() -> QuerySet[Absence]:
    """Return the absences that are in force or yet to begin. A person has at most one."""
    return Absence.objects.open().filter(until__gt=clock.now()).select_related("user", "stand_in")


def is_approver(user: User) -> bool:
    return user.is_active and Role.APPROVER in effective(user.roles)


def suggested_stand_ins(actor: Actor, absent: User) -> list[str]:
    """Return the approvers to offer. Where there are teams, only an admin is shown people from outside their groups."""
    users = User.objects.filter(is_active=True).exclude(pk=absent.pk).order_by("username")
    if actor.teams and not actor.has(Role.ADMIN):
        users = users.filter(pk__in=User.objects.filter(groups__name__in=actor.groups))
    return [user.username for user in users if is_approver(user)]


def set_away(actor: Actor, name: str, stand_in: str, period: Period, *, seen: int | None = None) -> Absence:
    """Have a stand-in cover a person for a period, in place of any other absence of theirs.

    `seen` is the `seq` of the absence that a page showed, or 0 for none. If it is stale, this raises `Conflict`.
    """
    require_right(actor, name)
    with admin_change(actor) as record:
        user = find_user(name)
        absence, cover = _current(record, user, seen), _checked_stand_in(user, stand_in)
        if absence and absence.stand_in != cover:
            _end(actor, record, absence, "replaced")
            absence = None
        since = period.since or (absence.since if absence and absence.since <= clock.now() else clock.now())
        terms: dict[str, Any] = {"since": since, "until": period.until, "time_zone": period.time_zone}
        if absence and all(getattr(absence, column) == value for column, value in terms.items()):
            return absence
        event = record("user.away_set", user.username, stand_in=cover.username, **terms)
        terms |= {"stand_in": cover, "seq": event.seq, "has_begun": period.since is None}
        absence, _ = Absence.objects.update_or_create(user=user, ended_at=None, defaults=terms)
        outbox.tell_of_absence(Topic.AWAY, absence.pk, event.seq, {user.username, cover.username} - {actor.name})
        tell_new_deciders()  # Here and not only in the sweep, so that the stand-in gets both in one message.
    return absence


def end_away(actor: Actor, name: str, *, seen: int | None = None) -> Absence | None:
    """End a person's absence now, or call it off, and return it. Without one, this changes nothing."""
    require_right(actor, name, to_end=True)
    with admin_change(actor) as record:
        user = find_user(name)
        if absence := _current(record, user, seen if unended().filter(user=user).exists() else None):
            _end(actor, record, absence, "ended early")
    return absence


def end_restored() -> None:
    """End the absences that a backup holds, since any of them may have been ended after it. Votes still count."""
    with admin_change(COMMAND_LINE) as record:
        for absence in unended():
            _end(COMMAND_LINE, record, absence, "restored from a backup", keeps_votes=True)


def record_due() -> None:
    """Put on record each absence that has begun or run out. That moves the authority, so the sweeper looks again."""
    now = clock.now()
    due = Absence.objects.open().filter(Q(until__lte=now) | Q(has_begun=False, since__lte=now))
    if not due.exists():
        return
    with admin_change(SCHEDULE) as record:
        for absence in due.select_related("user", "stand_in"):
            if absence.until <= now:
                _run_out(record, absence)
            else:
                record("user.away_began", absence.user.username, stand_in=absence.stand_in.username)
                Absence.objects.filter(pk=absence.pk).update(has_begun=True)


def require_right(actor: Actor, name: str, *, to_end: bool = False) -> None:
    """Raise `Forbidden` unless it is an approver's own absence, or they are an admin."""
    if actor.user_id is None or actor.name != name:
        actor.require(Role.ADMIN, "change someone else's absence")
    elif not to_end or actor.token_id:  # Someone who has lost the role can still clear the absence from their account.
        actor.require(Role.APPROVER, "have a stand-in")
    if actor.agents is not None:
        raise Forbidden("A stand-in covers every agent, and this token is limited to some.")


def _current(record: Recorder, user: User, seen: int | None) -> Absence | None:
    absence = Absence.objects.open().filter(user=user).select_related("user", "stand_in").first()
    if absence and absence.until <= clock.now():
        _run_out(record, absence)
        absence = None
    if seen is not None and seen != (absence.seq if absence else 0):
        now = f"{absence.stand_in.username} covers {absence.period}" if absence else "there is no absence"
        raise Conflict(f"Nothing was changed, because this page was out of date: {now}. Check it, and send it again.")
    return absence


def _checked_stand_in(user: User, typed: str) -> User:
    if not is_approver(user):
        raise Invalid(f"{user.username} is not an enabled approver, so there is nothing to cover.")
    if (cover := user_named(typed)) == user:
        why = "Nobody can stand in for themselves. Name another approver."
    elif cover is None or not is_approver(cover):  # In the same words, so that it tells nobody who has an account.
        why = f"No enabled approver has the username {typed.strip()[:150]!r}. A stand-in must be one."
    else:
        return cover
    raise Invalid(why, {"stand_in": why})


def _run_out(record: Recorder, absence: Absence) -> None:
    stand_in = absence.stand_in.username
    record("user.away_ended", absence.user.username, stand_in=stand_in, until=absence.until, reason="its time was up")
    Absence.objects.filter(pk=absence.pk).update(ended_at=absence.until)


def _end(actor: Actor, record: Recorder, absence: Absence, reason: str, *, keeps_votes: bool = False) -> None:
    """End it early. An admin who does so takes the right away, and so voids the votes that have not led to a call."""
    user, stand_in = absence.user.username, absence.stand_in.username
    absence.ended_at, absence.is_withdrawn = clock.now(), actor.name != user and not keeps_votes
    absence.save(update_fields=["ended_at", "is_withdrawn"])
    event = record("user.away_ended", user, stand_in=stand_in, reason=reason, votes_void=absence.is_withdrawn)
    concerned = {stand_in} if reason == "replaced" else {user, stand_in}
    outbox.tell_of_absence(Topic.BACK, absence.pk, event.seq, concerned - {actor.name})
