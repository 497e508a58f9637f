import re

import pytest
from pydantic import BaseModel

from runs.redaction import patterns
from runs.redaction.patterns import MASK
from sayso import Agent, Preview, Unverified, tool, workflow
from sayso.exceptions import DefinitionError, Invalid
from tests.support.engine import ALLOW_ALL, Script, call, events, history, output

PASSWORD = 'hunter"2-xyzzy'
CARD, OTHER_CARD = "4111111111111111", "5500000000000004"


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
    engine.digest()
    assert [len(api("ada").items("/approvals", q=word)) for word in ("ann", "xyzzy")] == [1, 0]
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

    patterns.add(cast.ada, r"\b\d{16}\b")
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
        patterns.add(cast.ada, pattern)
    assert patterns.patterns() == ()


@pytest.fixture
def payout(engine, cast):
    """Waits for approval of two payees whose cards are hidden. Returns the ledger."""
    paid = []

    class Payee(BaseModel):
        name: str
        card: str

    @tool
    def pay(payees: list[Payee]):
        paid.extend((payee.name, payee.card) for payee in payees)

    patterns.add(cast.ada, r"\b\d{16}\b")
    payees = [{"name": "Ann", "card": CARD}, {"name": "Bob", "card": OTHER_CARD}]
    engine.run(Agent("payer", model=Script(call("pay", payees=payees), "Done.").model, tools=[pay]))
    return paid


def test_a_hidden_value_stays_with_its_item_in_the_edit_form(engine, payout, signed_in):
    client, address = signed_in("abe"), f"{engine.pending()[0].approval.get_absolute_url()}edit/"
    assert CARD not in client.get(address).content.decode()
    typed = {"1-name": "Robert", "1-card": MASK, "2-name": "Cy", "2-card": "cash"}
    review = client.post(address, {"arg-payees": "1,2", **{f"arg-payees-{key}": text for key, text in typed.items()}})
    client.post(review.url)
    engine.work()
    assert payout == [("Robert", OTHER_CARD), ("Cy", "cash")]


def test_an_edit_in_json_never_guesses_whose_hidden_value_it_is(engine, payout):
    ann, bob = engine.pending()[0].shown["args"]["payees"]
    with pytest.raises(Invalid, match="has a hidden part"):
        engine.decide("abe", "edit", args={"payees": [bob | {"name": "Robert"}, ann]})
    engine.decide("abe", "edit", args={"payees": [bob, {"name": "Cy", "card": "cash"}]})
    engine.work()
    assert payout == [("Bob", OTHER_CARD), ("Cy", "cash")]


def test_a_business_key_hands_no_secret_to_another_run(engine):
    @tool(secret=["password"], key=lambda args: args["user"])
    def create(user: str, password: str) -> str:
        return f"{user}:{password}"

    @workflow
    def creator(ctx, input):
        return ctx.call(create, user="ann", password=input)

    engine.run(creator, PASSWORD, policies=ALLOW_ALL)
    second = engine.work(engine.start(creator, "another one"))
    assert (output(second), "xyzzy" in str(events(second))) == (f"ann:{MASK}", False)


def test_keys_defaults_and_choices_are_hidden_too(engine, cast, api, signed_in):
    @tool(effect="read")
    def fetch() -> dict:
        return {CARD: "Ann", OTHER_CARD: "Bob"}

    @tool(secret=["token"])
    def deploy(cards: dict, token: str = "xyzzy-default"): ...

    @workflow
    def careless(ctx):
        assert len(ctx.call(fetch)) == 2
        ctx.call(deploy, cards={ctx.ask("Which?", [f"Visa {CARD}", f"Visa {OTHER_CARD}"]): 1})

    patterns.add(cast.ada, r"\b\d{16}\b")
    run = engine.run(careless)
    with pytest.raises(Invalid, match=f"one of: Visa {MASK}, Visa {MASK}"):
        engine.decide("abe", "answer", answer=f"Visa {MASK}")
    signed_in("abe").post(engine.pending()[0].approval.get_absolute_url(), {"decision": "answer", "choice": "1"})
    engine.work()
    assert history(run).steps[-1].args["cards"] == {f"Visa {OTHER_CARD}": 1}
    assert not re.search(f"{CARD}|{OTHER_CARD}|xyzzy", everything_shown(api, signed_in))


def test_one_of_several_wholly_hidden_items_is_never_guessed_at(engine, cast):
    @tool
    def block(cards: list[str]): ...

    patterns.add(cast.ada, r"\b\d{16}\b")
    engine.run(Agent("guard", model=Script(call("block", cards=[CARD, OTHER_CARD])).model, tools=[block]))
    with pytest.raises(Invalid, match="has a hidden part"):
        engine.decide("abe", "edit", args={"cards": [MASK, "another"]})
