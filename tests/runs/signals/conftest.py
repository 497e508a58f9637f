import pytest

from runs.control import signalling
from sayso import TimedOut, workflow


@pytest.fixture
def collect(engine):
    """A loaded workflow. Its input has the arguments of each wait, and its output what each one gave."""

    @workflow
    def collect(ctx, waits):
        heard = []
        for wait in waits:
            try:
                heard.append(ctx.wait_for(**{"key": "paid", "timeout": 3600, **wait}))
            except TimedOut:
                heard.append("timed out")
        return heard

    engine.load(collect)
    return collect


@pytest.fixture
def waiting(engine, collect):
    """Starts a run with these waits, by default one, and works until it is parked or has ended."""
    return lambda *waits, **options: engine.work(engine.start(collect, list(waits or [{}]), **options))


@pytest.fixture
def send(cast):
    def send(data=None, key="paid", by="rae", agent="collect", **options):
        return signalling.send(getattr(cast, by), agent, key, data, **options)

    return send
