"""Approving with a passkey, without a page."""

from approvals.answering.signing import PasskeyAnswer, Request
from runs.journal import Journal
from tests.support.passkeys import PARTY


def policy(more=""):
    """Reads are allowed, and anything else must be signed."""
    return f"""
policies:
  - {{name: reads, tools: [get_*], then: allow}}
  - {{name: signed, then: ask, confirm: passkey, {more}}}
"""


def touched(engine, who, device, detail=None, args=None, preview=None):
    """What a browser sends once `device` has signed what `who` is asked about the only pending approval."""
    [detail] = [detail] if detail else engine.pending()
    opened = Journal(detail.approval.run).opened(detail.approval.seq)
    options = Request(getattr(engine.cast, who), detail, opened, args, preview).options(PARTY)
    return PasskeyAnswer(PARTY, device.get(options))


def sign(engine, who, device, **edit):
    """Approve the only pending approval with a passkey, or edit it if `args` are given."""
    answer = touched(engine, who, device, **edit)
    return engine.decide(who, "edit" if edit else "approve", passkey=answer, **edit)
