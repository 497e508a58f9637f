"""No page grows with a run: every route is fetched for runs that are huge in every way, and so is the rest of it."""

import html
import re
from urllib.parse import urljoin

import pytest
from pydantic_ai.messages import TextPart, ThinkingPart

from runs.control.forking import ForkOptions, fork
from runs.models import Event
from sayso import Agent, Budget, ToolError, tool, workflow
from tests.console.test_roles import ROUTES, world  # noqa: F401
from tests.support.engine import Script, call
from tests.support.pages import link, text_of

MOST_BYTES = 300_000
# A file that is saved is no page, and the API gives programs each value whole.
NOT_PAGES = re.compile(r"/stream$|^/api/|/case/$|/files/|/download/$")
VARIANTS = {
    "/runs/{run}/": [f"?show={show}{where}" for show in ("story", "raw", "wrong") for where in ("", "&after=0")]
    + ["?seen=0&after=0&room=1000", "?show=writes", "?show=people"],
    "/runs/{run}/steps/1/": ["../2/", "../{last}/"],
    "/runs/{run}/compare/": ["?with={other}"],
    "/runs/{run}/fork/": ["?step=2"],
}
# Each of these takes more room in a page than it does in the journal.
TEXT = '\u200b<"&é[a](https://a.example)\n' * 700
ROWS = [{"a": [number]} for number in range(1500)]


@tool(effect="read")
def fetch(what: str, padding: str = ""):
    if what.startswith("error"):
        raise ToolError(TEXT)
    return ROWS if what.startswith("rows") else TEXT


@tool
def publish(title: str):
    return TEXT * 20


@workflow
def part(ctx, input):
    raise ValueError(input)


@workflow(budget=Budget(steps=2000))
def long(ctx, input):
    ctx.map(part, [TEXT[:2000]] * 55)
    ctx.plan([TEXT[:900]] * 100)
    for number in range(30):
        ctx.note(f"note {number}", TEXT[:9000])
    for _ in range(400):
        ctx.call(ping)
    for number in range(30):
        ctx.call(fetch, what=f"rows {number}" if number % 2 else "text", padding=TEXT)
    raise ValueError(TEXT * 20)


@tool(effect="read")
def ping():
    return 1


@pytest.fixture
def huge(engine, cast, api):
    """A model's run, its fork, its next turn, a workflow and a thread. Each but the workflow waits for an approval."""
    kinds = ["text", "rows", "error"] * 8
    thinking = [ThinkingPart(TEXT), TextPart(TEXT)]
    turns = [[*thinking, call("fetch", what=f"{kind} {at}", padding=TEXT)] for at, kind in enumerate(kinds)]
    many = [call(f"{TEXT[:500]} {number}") for number in range(150)]
    script = Script(*turns, many, [TEXT * 20, call("publish", title="A")], TEXT * 20, call("publish", title="B"))
    agent = Agent("wordy", model=script.model, tools=[fetch, publish], budget=Budget(steps=1000), window=10**8)
    payer = engine.worker.catalog.agents["payer"]
    engine.load(agent, long, part, payer, policies="policies: [{name: ask, tools: [pay, publish], then: ask}]")
    first = engine.work(engine.start(agent, TEXT * 20, context={"rows": ROWS}))
    engine.decide("abe", "approve", engine.pending(first)[0])
    second = engine.work(engine.start(agent, TEXT * 20, continues=first.id), first)
    forked = engine.work(fork(cast.ada, first.id, ForkOptions(3, instructions=TEXT * 9, input=TEXT)))
    said = [{"role": role, "content": TEXT[:100]} for role in ("user", "assistant", "tool")] * 1000
    asked = {"agent": "bot", "thread": "huge", "key": "k", "tool": "publish", "args": {}, "messages": said}
    thread = type(first).objects.get(id=api("rae").post("/actions", asked).json()["run"])
    runs = [first, second, forked, engine.work(engine.start(long, {"rows": ROWS, "text": TEXT * 20})), thread]
    assert [run.state for run in runs] == ["completed", "waiting", "waiting", "failed", "waiting"]
    engine.digest()
    return runs


@pytest.mark.timeout(300)
def test_no_page_passes_300_kb_however_large_a_run_is(world, huge, cast, signed_in, sized):  # noqa: F811
    first, second, _, workflow_run, thread = huge
    pages = set()
    for run in sized([second, workflow_run, thread], full=huge):
        approval = run.approvals.last()
        intent = Event.objects.filter(run=first, type="call.intended").get()
        own = {"run": run.id, "last": run.steps, "other": next(each.id for each in huge if each != run)}
        own |= {"executed": intent.run_id, "intent": intent.seq} | ({"approval": approval.id} if approval else {})
        for _, path, _, _, area in ROUTES:
            if not NOT_PAGES.search(path):
                ids = world.ids(cast.abe, area, path) | own
                pages |= {urljoin(path, each).format(**ids) for each in ["", *VARIANTS.get(path, [])]}
    client, sizes, rests = signed_in("ada"), {}, {}
    for page in sorted(pages):
        response = client.get(page)
        assert response.status_code < 500, page
        sizes[page] = len(response.content)
        # One link of each kind, since they differ only in their numbers.
        for address in map(html.unescape, re.findall(r'href="([^"]*)"[^>]*>Show (?:the rest|them all)', response.text)):
            rests[re.sub(r"\b\w{20}\b|\d+", "", address)] = urljoin(page, address)
    for address in rests.values():
        response = client.get(address)
        assert response.status_code == 200, address
        sizes[address] = len(response.content)
    assert len(rests) > 15
    assert {page: size for page, size in sizes.items() if size > MOST_BYTES} == {}


def test_the_parts_of_a_large_result_add_up_to_all_of_it(engine, signed_in):
    result = "".join(f"<{number}>é" for number in range(60_000))

    @tool(effect="read")
    def dump() -> str:
        return result

    @workflow
    def reader(ctx):
        ctx.call(dump)

    client, parts = signed_in("val"), []
    page, label = client.get(engine.run(reader).get_absolute_url()), "Show the rest"
    while label in page.text:
        page, label = client.get(link(page, label)), "Show more"
        parts.append(text_of(re.search(r'<span class="words">(.*?)</span>', page.text)[1]))
    assert (len(parts) > 3, "".join(parts)) == (True, result)


def test_the_rest_of_a_value_is_masked_and_only_for_those_who_see_the_run(engine, signed_in):
    @tool(effect="read", secret=["password"])
    def unlock(password: str) -> str:
        return "x" * 20_000 + password

    @workflow
    def opener(ctx):
        ctx.call(unlock, password="swordfish")

    val = signed_in("val")
    address = link(val.get(engine.run(opener).get_absolute_url()), "Show the rest")
    rest = val.get(address).text
    assert ("x" * 20_000 in rest, "swordfish" in rest, signed_in("max").get(address).status_code) == (True, False, 404)
