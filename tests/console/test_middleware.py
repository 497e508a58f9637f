"""What is done to every request before its view sees it."""

from tests.support.engine import events
from tests.support.shop import Shop


def test_a_forms_line_breaks_are_stored_as_they_were_typed(engine, signed_in):
    run = engine.run(Shop().goodwill, 5)
    [waiting] = engine.pending()
    signed_in("abe").post(waiting.approval.get_absolute_url(), {"comment": "One\r\ntwo\rthree"})
    assert events(run, "approval.commented")[0].data["text"] == "One\ntwo\nthree"
