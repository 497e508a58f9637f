from console.processes import background
from runs.models import Run
from tests.support.engine import ALLOW_ALL
from tests.support.shop import Shop


def test_figures_give_way_to_a_backlog_but_not_for_ever(engine, monkeypatch):
    monkeypatch.setattr(background, "LATEST_DIGEST_SECONDS", 3600)
    engine.run(Shop().goodwill, policies=ALLOW_ALL)
    digesting, engine.worker.is_behind = background.Digesting(engine.worker), True
    digesting()
    assert Run.objects.get().undigested
    monkeypatch.setattr(background, "LATEST_DIGEST_SECONDS", 0)
    digesting()
    assert not Run.objects.get().undigested


def test_figures_give_way_to_a_backlog_that_begins_between_two_batches(engine, monkeypatch):
    def begin_backlog(digests):
        engine.worker.is_behind = True

    monkeypatch.setattr(background, "LATEST_DIGEST_SECONDS", 3600)
    monkeypatch.setattr("runs.digests.RUNS_AT_ONCE", 2)
    monkeypatch.setattr("console.observers.digesters", lambda: [begin_backlog])
    engine.load(agent := Shop().goodwill, policies=ALLOW_ALL)
    engine.work(*(engine.start(agent) for _ in range(3)))
    background.Digesting(engine.worker)()
    assert Run.objects.filter(undigested=True).count() == 1
