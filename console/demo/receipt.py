"""An order's receipt as a one-page PDF, so that the demo has a document to attach."""

from typing import Any


def pdf(order: dict[str, Any]) -> bytes:
    lines = [
        f"Receipt for order {order['id']}",
        order["customer"],
        f"1 x {order['item']}",
        f"Paid: ${order['total']:,.2f}",
    ]
    text = f"BT /F 14 Tf 30 150 Td 28 TL {' '.join(f'({line}) Tj T*' for line in lines)} ET"
    font = "<</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>> >> >>"
    objects = [
        "<</Type /Catalog /Pages 2 0 R>>",
        "<</Type /Pages /Kids [3 0 R] /Count 1>>",
        f"<</Type /Page /Parent 2 0 R /MediaBox [0 0 320 200] /Contents 4 0 R /Resources {font}>>",
        f"<</Length {len(text)}>>\nstream\n{text}\nendstream",
    ]
    body, index = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{index}trailer <</Size 5 /Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode("latin-1")
