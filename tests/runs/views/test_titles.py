"""A run is titled by its request, and its model's words are set as Markdown."""

import re

import pytest

from console.operations.erasure import erase
from runs.redaction import patterns
from sayso import Agent, workflow
from tests.support.engine import Script, call
from tests.support.pages import text_of
from tests.support.shop import Shop


def titles(response):
    return [text_of(re.search(rf"<{tag}>(.*?)</{tag}>", response.text, re.S)[1]) for tag in ("title", "h1")]


@pytest.mark.parametrize(
    ("request_", "title"),
    [
        ("Refund  <A1>\nplease", "Refund <A1> please"),
        ({"order_id": "A1"}, "Order id: A1"),
        (0, "echo: 0"),
        (None, "Run of echo"),
        ("word " * 100, f"{'word ' * 19}word…"),
    ],
)
def test_a_run_is_titled_by_its_request(engine, signed_in, request_, title):
    @workflow
    def echo(ctx, input):
        return input

    run = engine.run(echo, request_)
    assert titles(signed_in("val").get(run.get_absolute_url())) == [f"{title} · Sayso", title]


def test_a_title_is_masked_and_is_gone_once_the_run_is_erased(engine, signed_in, cast):
    patterns.add(cast.ada, r"\d{16}")
    run, ada = engine.run(Agent("a", model=Script("Ok.").model), "Charge 4111111111111111"), signed_in("ada")
    pages = ["/runs/", run.get_absolute_url(), f"/runs/{run.id}/waterfall/", f"/audit/runs/{run.id}/"]
    assert all(f"Charge {patterns.MASK}" in text_of(ada.get(page).text) for page in pages)
    assert not any("41111111" in ada.get(page).text for page in pages)
    erase(cast.ada, run.id)
    assert not any("Charge" in ada.get(page).text for page in pages)


def test_a_models_words_are_markdown_on_every_page_and_arguments_are_literal(engine, signed_in):
    reason = "It is **broken**, see [the photo](https://photos.example/1)."
    script = Script([reason, call("refund", order_id="**A1**", amount=5)], "You are **refunded**.")
    run, ada = engine.run(Agent("support", model=script.model, tools=Shop().tools)), signed_in("ada")
    approval = ada.get(run.approvals.get().get_absolute_url()).text
    engine.decide("abe", "reject", reason="No.")
    engine.work()
    pages = {page: ada.get(f"/runs/{run.id}/{page}").text for page in ("", "steps/1/", "steps/3/", "conversation/")}
    for page in (approval, pages[""], pages["steps/1/"], pages["steps/3/"]):
        assert "<strong>broken</strong>" in page
        assert "(photos.example)" in page
        assert ("**A1**" in page, "<strong>A1</strong>" in page) == (True, False)
    assert all("<strong>refunded</strong>" in pages[page] for page in ("", "steps/3/", "conversation/"))
