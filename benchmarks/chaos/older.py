"""The older version of the agent file: one workflow with a call of each kind."""

from contextlib import suppress

import chaos_tools as tools

from sayso import Rejected, workflow


@workflow
def fulfil(ctx, order):
    ctx.call(tools.look, order=order)
    ctx.call(tools.reserve, order=order)
    with suppress(Rejected):
        ctx.call(tools.erase, order=order)
    return tools.pay_and_ship(ctx, order)
