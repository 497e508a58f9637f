"""The newer version. It has one more write in the middle, so neither version can replay the other's runs."""

from contextlib import suppress

import chaos_tools as tools

from sayso import Rejected, tool, workflow


@tool(**tools.OPTIONS)
def notify(order: int):
    """Allowed, and unknown to the older version."""
    return tools.outside("notify", order=order)


@workflow
def fulfil(ctx, order):
    ctx.call(tools.look, order=order)
    ctx.call(tools.reserve, order=order)
    ctx.call(notify, order=order)
    with suppress(Rejected):
        ctx.call(tools.erase, order=order)
    return f"{tools.pay_and_ship(ctx, order)} and notified"
