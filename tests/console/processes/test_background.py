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
