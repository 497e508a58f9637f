"""Checks a call against today's policies, and its approval against people's rights today."""

from dataclasses import replace
from functools import lru_cache, partial

from approvals.evidence import similar_calls
from approvals.policies import limits, store
from approvals.policies.composed_urls import holds_composed_url
from approvals.policies.matching import match
from approvals.policies.rules import CallFacts, Draw, Match, Then
from approvals.terms import Terms, void_approvers
from people.models import User
from people.roles import Actor, Role
from runs import clock
from runs.gate import Proposal, Verdict
from runs.history import History
from runs.journal import Change, Record, Stale, events
from runs.models import Run
from runs.steps import Step
from sayso.tools import Effect

_IN_A_FORK = "The policy would allow this, but the run is a fork, in which every write needs a person."


def judge(proposal: Proposal) -> Verdict:
    """Return whether a proposed call is allowed, is denied or needs approval."""
    history, tool, authority = proposal.history, proposal.tool, proposal.authority
    if history.requester and not actor_named(authority, history.requester).has(Role.REQUESTER):
        return Verdict("deny", f"The run's requester, {history.requester}, is disabled or may no longer start runs.")
    for name in history.created.data.get("forkers", []):
        if not actor_named(authority, name).has(Role.OPERATOR):
            return Verdict("deny", f"{name}, who forked the run, is disabled or may no longer fork runs.")
    traits = {"tool": tool.name, "effect": tool.effect.value, "reversible": tool.reversible, "schema": tool.schema}
    operation = proposal.step.key(proposal.run)
    found, version = match_call(authority, proposal.run, history, proposal.step, args=proposal.args, **traits)
    basis: events.Authority = {"policy": found.rule.name, "policy_version": version} if found.rule.name else {}
    if tool.effect is not Effect.READ and (numbers := similar_calls.amounts_of(tool, proposal.args)):
        basis["amounts"] = numbers
    if found.rule.then is Then.DENY:
        return Verdict("deny", " ".join([f"The policy {found.rule.name!r} denies it.", *found.notes]), basis)
    if found.rule.then is Then.ASK:
        terms = Terms.of(found, version)
        shortfall = why_insufficient(proposal, terms)
        if shortfall is not None:
            return Verdict("ask", shortfall, basis, terms=terms)
        return _allowed(found, operation, {**basis, "approvers": _valid_approvers(proposal, terms)}, terms)
    return _allowed(found, operation, basis, None)


def match_call(authority: bytes, run: Run, history: History, step: Step, **call: object) -> tuple[Match, int]:
    """Return the rule that decides a call, and the version of the policies. `call` holds fields of `CallFacts`."""
    policies = policies_under(authority)
    groups = actor_named(authority, history.requester).groups if history.requester else ()
    facts = CallFacts(
        agent=run.agent,
        context=history.context,
        labels=history.created.data["labels"],
        flags=tuple(run.flag_list),
        requester=history.requester,
        requester_groups=tuple(sorted(groups)),
        **call,  # type: ignore[arg-type]
    )
    if holds_composed_url(run, history, step, facts):
        facts = replace(facts, composed_url=True)
    found = match(policies.rules, facts, partial(limits.fits, operation=step.key(run)))
    if history.originals and found.rule.then is Then.ALLOW and facts.effect != Effect.READ:
        found = Match(replace(found.rule, then=Then.ASK, limit=None), (*found.notes, _IN_A_FORK))
    return found, policies.version


@lru_cache(maxsize=1024)
def actor_named(authority: bytes, name: str) -> Actor:
    """Return a user's roles and groups, cached by `authority`, which changes whenever anyone's rights do."""
    user = User.objects.filter(username=name).first()
    return user.as_actor() if user else Actor(name, frozenset())


@lru_cache(maxsize=4)
def policies_under(authority: bytes) -> store.PolicySet:
    return store.current()


def why_insufficient(proposal: Proposal, terms: Terms) -> str | None:
    """Return why the step's approval does not meet these terms, or None if it does.

    The reason is empty if nobody has approved yet.
    """
    grant = proposal.step.grant
    if grant is None or grant.taken_back_by:
        return ""
    counting = _valid_approvers(proposal, terms)
    lapsed = [name for name in grant.approvers if name not in counting]
    if len(counting) >= terms.quorum:
        is_stale = (clock.now() - grant.at).total_seconds() > terms.timeout
        return "The earlier approval is older than the policy's timeout, and no longer counts." if is_stale else None
    if not grant.complete:
        return f"{grant.approvers[0]} edited it, and the edited call needs more approval."
    if lapsed:
        return f"It was approved by {' and '.join(lapsed)}, who may no longer decide it, or for a time could not."
    return f"The policies have changed since it was approved: it now needs {terms.quorum} approvals."


def _valid_approvers(proposal: Proposal, terms: Terms) -> list[str]:
    """Return the step's approvers who may decide it under these terms today, and whose votes are not void."""
    grant, asked = proposal.step.grant, proposal.step.asks[-1]
    assert grant
    waited = (grant.at - asked.at).total_seconds() if asked.data["terms"]["policy"] == terms.policy else 0
    people = [actor_named(proposal.authority, name) for name in grant.approvers]
    requesters = proposal.history.requesters
    void = void_approvers(proposal.step, requesters, terms, people)
    return [each.name for each in people if each.name not in void and terms.admits(each, requesters, waited)]


def _allowed(found: Match, operation: str, basis: events.Authority, terms: Terms | None) -> Verdict:
    if found.draw is None:
        return Verdict("allow", basis=basis, terms=terms)
    reserve = Change.writing(partial(_reserve, found.draw, operation))
    return Verdict("allow", basis={**basis, "limited": True}, reserve=reserve, terms=terms)


def _reserve(draw: Draw, operation: str, records: list[Record]) -> None:
    if not limits.reserve(draw, operation):
        raise Stale
