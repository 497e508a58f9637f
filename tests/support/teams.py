"""Small agents that can be given a team."""

from django.test import Client

from people.models import User
from sayso import tool, workflow


def payer(team=None, name="payer", paid=None, **options):
    """A workflow that pays its input, and notes that in `paid`."""

    @tool(**options)
    def pay(amount: int):
        (paid if paid is not None else []).append(amount)
        return f"receipt of {name}"

    return workflow(name=name, team=team)(lambda ctx, input: ctx.call(pay, amount=input))


def delegator(child, team=None, name="boss"):
    """A workflow that hands its input to `child`."""

    def delegate(ctx, input):
        return ctx.delegate(child, input)

    return workflow(name=name, team=team)(delegate)


def signed_in(actor):
    (client := Client()).force_login(User.objects.get(username=actor.name))
    return client
