"""Workers cache rights and rules under the authority, so each change to them must move it, and little else may."""

from approvals import gate
from approvals.audit import seals
from approvals.models import Channel, Destination
from approvals.notifications import destinations, outbox
from console.operations import erasure, key_rotation, retention
from people import accounts, admin_chain
from runs import holds
from runs.redaction import patterns
from tests.support.receivers import Receiver


def cached():
    now = admin_chain.authority()
    rules = gate.policies_under(now), holds.held(now), patterns.patterns_under(now)
    return gate.actor_named(now, "abe"), outbox.wants_endings(now), *rules


def test_every_change_to_what_a_worker_caches_is_seen_at_once(engine, shop, cast, request):
    def hook():
        return Destination.objects.get(channel=Channel.WEBHOOK).id

    ada, run, receiver = cast.ada, shop.pay(1), Receiver()
    request.addfinalizer(receiver.close)
    changes = {
        "roles": lambda: accounts.set_user(ada, "abe", roles=["operator"], groups=[]),
        "joined": lambda: accounts.set_member(ada, "finance", "abe", belongs=True),
        "left": lambda: accounts.set_members(ada, "finance", []),
        "disabled": lambda: accounts.set_active(ada, "abe", active=False),
        "enabled": lambda: accounts.set_active(ada, "abe", active=True),
        "policies": lambda: engine.set_policies("policies: []"),
        "held": lambda: holds.hold(ada, "refund"),
        "released": lambda: holds.release(ada, "refund"),
        "patterns": lambda: patterns.add(ada, "[0-9]{16}"),
        "webhook": lambda: destinations.add(ada, Channel.WEBHOOK, receiver.url),
        "turned off": lambda: destinations.switch(ada, hook(), on=False),
        "turned on": lambda: destinations.switch(ada, hook(), on=True),
        "removed": lambda: destinations.remove(ada, hook()),
    }
    for name, change in changes.items():
        before = cached()
        change()
        assert cached() != before, name

    before = admin_chain.authority()
    seals.seal(ada)
    retention.set_period(ada, "*", None)
    erasure.erase(ada, run.id)
    key_rotation.rotate(ada)
    assert admin_chain.authority() == before
