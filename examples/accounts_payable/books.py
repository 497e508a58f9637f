"""Stands in for your accounting system and your bank: 300 made-up invoices, and transfers kept in a text file."""

import os
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

TRANSFERS = Path(os.environ.get("BOOKS_FILE", "transfers.tsv"))
_SUPPLIERS = ("Nordlicht Papier", "Brandt Logistik", "Kessler Metall", "Amsel Reinigung")


@dataclass
class Invoice:
    number: str
    supplier: str
    iban: str
    amount: Decimal
    ordered: Decimal


def invoice(number: str) -> Invoice:
    """Every hundredth is large, INV-007 has a wrong account, and INV-013 asks for more than was ordered."""
    index = int(number.removeprefix("INV-"))
    amount = Decimal("12500.10") if index % 100 == 0 else Decimal(1999 + index * 731) / 100
    iban = f"{'XX' if index == 7 else 'DE'}0012345678{index % len(_SUPPLIERS):010}"
    return Invoice(number, _SUPPLIERS[index % len(_SUPPLIERS)], iban, amount, amount - 10 * (index == 13))


def unpaid() -> list[str]:
    paid = {number for _, number, *_ in transfers()}
    return [number for index in range(1, 301) if (number := f"INV-{index:03}") not in paid]


def transfer(reference: str, number: str, iban: str, amount: Decimal) -> str:
    """Like a real bank, it pays twice if it is asked twice."""
    with TRANSFERS.open("a") as file:
        file.write(f"{reference}\t{number}\t{iban}\t{amount}\n")
    return reference


def transfers() -> list[list[str]]:
    return [line.split("\t") for line in TRANSFERS.read_text().splitlines()] if TRANSFERS.exists() else []


def has_transfer(reference: str) -> bool:
    return any(row[0] == reference for row in transfers())


def scan(invoice: Invoice) -> bytes:
    """The invoice as a PDF of one page."""
    lines = (invoice.supplier, f"Invoice {invoice.number}", f"EUR {invoice.amount:,.2f}", invoice.iban)
    text = "BT /F 14 Tf 24 TL 30 170 Td " + " ".join(f"({line}) '" for line in lines) + " ET"
    font = "<</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>>>>>"
    parts = (
        "<</Type /Catalog /Pages 2 0 R>>",
        "<</Type /Pages /Kids [3 0 R] /Count 1>>",
        f"<</Type /Page /Parent 2 0 R /MediaBox [0 0 320 200] /Contents 4 0 R /Resources {font}>>",
        f"<</Length {len(text)}>>\nstream\n{text}\nendstream",
    )
    body, table = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, part in enumerate(parts, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{part}\nendobj\n"
    return f"{body}{table}trailer <</Size 5 /Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()
