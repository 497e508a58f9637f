import pytest

from approvals import search
from approvals.models import Approval
from people.refusals import Invalid
from runs import redaction
from runs.redaction import MASK
from sayso import Agent, Preview, Unverified, tool, workflow
from sayso.errors import DefinitionError
from tests.support.engine import ALLOW_ALL, Script, call, events, output

PASSWORD = 'hunter"2-xyzzy'
CARD = "4111111111111111"


@pytest.fixture
def vault():
    @tool(secret=["password"])
    def rotate(user: str, password: str) -> dict:
        rotate.calls.append((user, password))
        return {"echo": f"{user} now has {password!r}"}

    @rotate.preview
    def _(user: str, password: str):
        return Preview(f"Give {user} the password {password}", changes={"password": ("old", password)})

    rotate.calls = []
    return rotate


def everything_shown(api, signed_in):
    ada, client = api("ada"), signed_in("ada")
    runs, approvals = ada.items("/runs"), ada.items("/approvals")
    pages = ["/", "/runs/", "/approvals/", "/approvals/?show=closed", *(f"/runs/{run['id']}/" for run in runs)]
    pages += [f"/approvals/{each['id']}/{rest}" for each in approvals for rest in ("", "edit/", "edit/?raw")]
    details = [ada.items(f"/runs/{run['id']}/{part}") for run in runs for part in ("steps", "events")]
    return str([runs, approvals, details, [client.get(page).content.decode() for page in pages]])


@pytest.mark.both_databases
def test_a_secret_is_shown_nowhere_and_is_kept_through_an_edit(engine, vault, api, signed_in):
    script = Script([f"I will use {PASSWORD}.", call("rotate", user="ann", password=PASSWORD)], f"It is {PASSWORD}.")
    agent = Agent("keeper", model=script.model, tools=[vault])
    run = engine.run(agent, f"Set it to {PASSWORD}")
    shown = everything_shown(api, signed_in)
    assert ("xyzzy" in shown, f"Give ann the password {MASK}" in shown) == (False, True)
    assert [Approval.objects.filter(search.matching(word)).count() for word in ("ann", "xyzzy")] == [1, 0]
    with pytest.raises(Invalid, match="password: is secret"):
        engine.decide("abe", "edit", args={"user": "bob", "password": "mine"})
    engine.decide("abe", "edit", args={"user": "bob", "password": MASK})
    engine.work(engine.start(agent, "What was it again?", continues=run.id))
    assert vault.calls == [("bob", PASSWORD)]
    assert "xyzzy" not in everything_shown(api, signed_in)


@pytest.mark.parametrize(
    "args", [{"password": PASSWORD}, {"user": "ann", "password": [PASSWORD]}, '{"password": "xyzzy']
)
def test_a_secret_in_an_invalid_call_is_hidden_too(engine, vault, api, signed_in, args):
    broken = call("rotate")
    broken.args = args
    engine.run(Agent("keeper", model=Script(broken, "Sorry.").model, tools=[vault]))
    shown = everything_shown(api, signed_in)
    assert ("xyzzy" in shown, "was invalid" in shown) == (False, True)


def test_a_misspelt_secret_is_refused():
    with pytest.raises(DefinitionError, match="Did you mean 'password'"):

        @tool(secret=["pasword"])
        def rotate(password: str): ...


def reader_of(fetch):
    @workflow
    def reader(ctx):
        try:
            return ctx.call(fetch)
        except Unverified as unverified:
            return str(unverified)

    return reader


def test_redact_acts_before_a_result_is_stored_or_given_to_the_agent(engine):
    @tool(effect="read")
    def fetch() -> dict:
        return {"name": "Ann", "card": CARD}

    fetch.verify(lambda result: result["card"] == CARD)
    fetch.redact(lambda found: {"name": found["name"]})
    run = engine.run(reader_of(fetch))
    assert (output(run), CARD in str(events(run))) == ({"name": "Ann"}, False)


def test_a_result_is_withheld_if_redact_fails_and_the_write_is_not_repeated(engine):
    charges = []

    @tool
    def fetch() -> str:
        charges.append(1)
        return CARD

    fetch.redact(lambda found: {}[found])
    run = engine.run(reader_of(fetch), policies=ALLOW_ALL)
    assert ("withheld" in output(run), CARD in str(events(run)), charges) == (True, False, [1])


def test_a_pattern_is_cut_from_results_and_hidden_in_arguments_that_still_run(engine, cast, api, signed_in):
    sent = []

    @tool
    def send(to: str, notes: list[str]) -> str:
        sent.append((to, notes))
        return f"Sent {notes}"

    redaction.add(cast.ada, r"\b\d{16}\b")
    script = Script(call("send", to="ann", notes=["Hello", f"Card {CARD}"]), "Done.")
    engine.run(Agent("sender", model=script.model, tools=[send]), f"My card is {CARD}")
    with pytest.raises(Invalid, match="has a hidden part"):
        engine.decide("abe", "edit", args={"to": "ann", "notes": ["Hello", f"Her card {MASK}"]})
    engine.decide("abe", "edit", args={"to": "bob", "notes": [f"Card {MASK}"]})
    engine.work()
    assert sent == [("bob", [f"Card {CARD}"])]
    assert script.told[0]["result"] == f"Sent ['Card {MASK}']"
    assert CARD not in everything_shown(api, signed_in)


@pytest.mark.parametrize("pattern", ["(", "a*", "x" * 1001])
def test_a_bad_pattern_is_refused(cast, pattern):
    with pytest.raises(Invalid):
        redaction.add(cast.ada, pattern)
    assert redaction.patterns() == ()
