"""A model gets each file in its provider's own form, or is told in words why not."""

import io
import json

import pytest
from PIL import Image

from approvals.gate import BACKENDS
from people.roles import COMMAND_LINE
from runs.control import operating
from runs.llm import files as shown
from runs.models import Blob
from sayso import Agent, Budget, File, Retry, tool
from tests.support.engine import Script, events, output
from tests.support.files import pdf, phone_photo, picture, sent
from tests.support.providers import files
from tests.support.providers.files import received
from tests.support.providers.server import Call, Response

NOTES = File("notes.txt", b"The mug is chipped.", "text/plain")


def returning(value, **options):
    return tool(name="fetch", effect="read", **options)(lambda: value)


def said(server):
    return json.dumps(server.requests[-1])


def test_a_request_and_a_result_bring_each_kind_of_file(engine, provider):
    provider.script(Call("fetch"), "Seen.", "Again.")
    found = {"label": picture("blue", format="GIF"), "papers": [pdf(2), File("b.csv", b"paid,480")]}
    agent = Agent("chat", model=provider.model(), tools=[returning(found, untrusted=True)])
    first = engine.run(agent, files=[picture(), pdf(), NOTES])
    assert output(engine.work(engine.start(agent, continues=first.id))) == "Again."
    got = received(provider.requests[-1])
    assert [kind for kind, _ in got] == ["image/jpeg", "application/pdf"] * 2
    assert (got[1][1], got[3][1]) == (pdf().data, pdf(2).data)
    assert all(words in said(provider) for words in ("The mug is chipped.", "paid,480", "an outsider's text"))
    assert provider.prefix_changes == 0


def test_a_phone_photo_reaches_anthropic_small_upright_and_without_its_metadata(engine, stand_in):
    server = stand_in("anthropic").script("Seen.")
    assert phone_photo().size > 12 * 10**6
    run = engine.run(Agent("chat", model=server.model(), budget=Budget(tokens=8000)), files=[phone_photo()])
    assert output(run) == "Seen."
    [(_, data)] = received(server.requests[0])
    image = Image.open(io.BytesIO(data))
    red, green, _ = image.getpixel((600, 20))
    assert (image.size, red > 200 > 50 > green, dict(image.getexif())) == ((1176, 1568), True, {})


def test_the_stand_ins_refuse_what_the_providers_do():
    def problems(limits, *given):
        blocks = [{"source": {"type": "base64", **sent(each)}} for each in given]
        return list(limits(None, blocks))

    assert problems(files.ANTHROPIC, phone_photo()) == ["The image is too large."]
    assert problems(files.ANTHROPIC, *[picture()] * 101) == ["Too many images."]
    assert problems(files.OPENAI, pdf(101)) == ["Too many PDF pages."]
    assert problems(files.GEMINI, picture(format="GIF")) == ["Unsupported or mismatched image type image/gif."]


@pytest.mark.parametrize(
    ("file", "why"),
    [
        (pdf(101), "it has 101 pages"),
        (pdf(60), "too many pages for your context"),
        (pdf(password="x"), "it needs a password"),
        (File("a.zip", b"PK\x03\x04\x00"), "it is not a picture, a PDF or text"),
        (File("a.png", picture().data[:40], "image/png"), "damaged or incomplete picture"),
    ],
    ids=range(5),
)
def test_a_file_that_no_model_could_take_is_explained(engine, stand_in, file, why):
    server = stand_in("anthropic").script(Call("fetch"), "Sorry.")
    assert output(engine.run(Agent("chat", model=server.model(), tools=[returning(file)]))) == "Sorry."
    assert (why in said(server), received(server.requests[-1])) == (True, [])


@pytest.mark.parametrize(
    ("status", "message"),
    [(400, "Invalid content type."), (404, "No endpoints support image input"), (500, "image input is not supported")],
)
def test_a_model_that_refuses_pictures_is_told_in_words_from_then_on(engine, stand_in, status, message):
    server = stand_in("chat")
    server.script(Response(status, server.error(message)), "I cannot see it.", "Still not.")
    agent = Agent("chat", model=server.model(), retry=Retry(attempts=1))
    first = engine.run(agent, files=[picture()])
    assert output(engine.work(engine.start(agent, continues=first.id))) == "Still not."
    assert [len(received(each)) for each in server.requests] == [1, 0, 0]
    assert "provider does not accept it" in said(server)
    assert [each.data["fault"] for each in events(first, "model.failed")] == ["files"]


def test_a_model_that_refuses_only_pdfs_still_gets_the_picture(engine, stand_in):
    server = stand_in("chat")
    server.script(Response(400, server.error("Unknown part.")), "Seen.")
    engine.run(Agent("chat", model=server.model()), files=[picture(), pdf()])
    assert [kind for kind, _ in received(server.requests[-1])] == ["image/jpeg"]


def test_a_refusal_for_another_reason_fails_the_run_and_costs_it_no_file(engine, stand_in):
    server = stand_in("chat")
    server.script(*[Response(400, server.error("Bad temperature."))] * 2)
    run = engine.run(agent := Agent("chat", model=server.model()), files=[picture()])
    assert (run.state, len(server.requests)) == ("failed", 2)
    server.script(*[Response(400, server.error("Bad temperature."))] * 2, "Seen.")
    operating.resume(COMMAND_LINE, run.id, operating.ResumeOptions(), BACKENDS)
    engine.work()
    engine.work(engine.start(agent, continues=run.id))
    assert [len(received(each)) for each in server.requests] == [1, 0, 1, 0, 1]


def test_many_photos_stay_within_a_request_and_the_prompt_changes_only_at_a_cut(engine, stand_in):
    server = stand_in("anthropic").script(*["Seen."] * 8)
    engine.load(agent := Agent("chat", model=server.model()))
    run = None
    for _ in range(8):
        run = engine.work(engine.start(agent, files=[picture()] * 20, continues=run and run.id))
    assert [len(received(each)) for each in server.requests] == [20, 40, 60, 80, 100, 60, 80, 100]
    assert server.prefix_changes == 1
    assert Blob.objects.filter(derived=False).count() == 1


def test_files_that_pass_a_request_together_are_sent_as_far_as_they_fit(engine, stand_in, monkeypatch):
    monkeypatch.setattr(shown, "MAX_BYTES", pdf().size * 3 // 2)
    server = stand_in("gemini").script("Seen.")
    engine.run(Agent("chat", model=server.model()), files=[pdf(), pdf(name="another.pdf")])
    assert (len(received(server.requests[0])), "there is no room for it" in said(server)) == (1, True)


def test_pictures_count_against_the_window_by_their_pixels(engine, stand_in):
    server = stand_in("chat").script(*["Seen."] * 4)
    engine.load(agent := Agent("chat", model=server.model(), window=6000))
    run = None
    for _ in range(4):
        run = engine.work(engine.start(agent, files=[picture(size=(1500, 1000))], continues=run and run.id))
    assert [len(received(each)) for each in server.requests] == [1, 2, 3, 2]


def test_files_count_against_the_token_budget_before_the_call(engine):
    script = Script("Seen.")
    run = engine.run(Agent("chat", model=script.model, budget=Budget(tokens=5000)), files=[pdf(3)])
    assert (run.state, run.reason, script.requests) == ("paused", "budget", [])


def test_a_long_text_file_is_cut_to_half_the_window(engine):
    script = Script("Seen.")
    engine.run(Agent("chat", model=script.model, window=1000), files=[File("log.txt", b"x" * 10**5, "text/plain")])
    assert script.parts[0].content.endswith("The first 2000 of its 100000 characters follow.\n\n" + "x" * 2000)
