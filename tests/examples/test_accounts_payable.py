"""The example in examples/accounts_payable, through the death of its worker."""

from collections import Counter
from decimal import Decimal
from pathlib import Path

from tests.support.caller import Caller
from tests.support.services import wait_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "accounts_payable"
SOME = {*range(1, 28), 100, 200, 300}
"""More than one `map` runs at once, with the wrong one, the failing one and the three large ones."""
AGENTS = """
import os, sys
sys.path.insert(0, {example!r})
import books
from agents import pay_invoice, payment_run

def transfer(*arguments, pay=books.transfer):
    pay(*arguments)
    if len(books.transfers()) >= {dies_after}:
        os.kill(os.getpid(), 9)
    return arguments[0]

books.transfer = transfer
books.unpaid = lambda every=books.unpaid: [number for number in every() if int(number[4:]) in {invoices}]
"""


def test_invoices_are_each_paid_once_through_a_kill(embedded, sized):
    invoices = sized(SOME, full=range(1, 301))
    count = len(invoices)
    (embedded.folder / "dying.py").write_text(
        AGENTS.format(example=str(EXAMPLE), invoices=invoices, dies_after=count * 2 // 5)
    )
    signers = []
    for name in ("first", "second"):
        embedded.sayso("user", "add", name, "--role=approver", "--group=finance")
        signers.append(Caller(embedded.api(embedded.sayso("token", "add", name))))
    embedded.sayso("policy", "import", EXAMPLE / "policies.yaml")
    server, ada = embedded.launch("serve", "dying.py"), embedded.ada
    run = ada.start("payment_run", None)
    assert server.wait(150) == -9
    embedded.launch("serve", EXAMPLE / "agents.py")

    def transfers():
        return [line.split("\t") for line in (embedded.folder / "transfers.tsv").read_text().splitlines()]

    wait_for(lambda: len(transfers()) >= count - 5, "all but the large, the wrong and the failing", timeout=150)
    wait_for(lambda: len(ada.every("/approvals", run=run, kind="action")) == 3, "the three large ones")
    for approval in ada.every("/approvals", run=run, kind="action"):
        assert (approval["args"]["amount"], approval["quorum"]) == ("12500.10", 2)
        assert approval["preview"]["attachments"][0]["media_type"] == "application/pdf"
        assert [signer.decide(approval)["state"] for signer in signers] == ["pending", "approved"]

    output = ada.await_output(run)
    assert set(Counter(number for _, number, *_ in transfers()).values()) == {1}
    assert (output["paid"], len(transfers()), list(output["unpaid"])) == (count - 2, count - 2, ["INV-007", "INV-013"])
    assert Decimal(output["total"]) == sum(Decimal(amount) for *_, amount in transfers())
    assert len(ada.every("/runs", parent=run)) == count
