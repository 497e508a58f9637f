"""The shop's own site. It serves the page and hands out chat tokens. Run it with `python server.py [PORT]`."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from sayso_client import Client, Refused, Unavailable

sayso = Client()  # SAYSO_URL and SAYSO_TOKEN. That token never leaves this process.
PAGES = {
    "/": ("index.html", "text/html"),
    "/chat.js": ("chat.js", "text/javascript"),
    "/chat.css": ("chat.css", "text/css"),
}


def chat_token(customer: str, continues: str | None) -> dict:
    """Return a token for the customer's earlier conversation, or else for a new one."""
    try:
        # `continues` comes from the page. Sayso refuses it unless that conversation has this same context.
        chat = sayso.chat_token(
            "support", context={"customer": customer}, labels={"channel": "web"}, continues=continues
        )
    except Refused as refusal:
        if continues and refusal.status in (410, 422):  # It is someone else's, or has been erased.
            return chat_token(customer, None)
        raise
    return {"token": chat.token, "sayso": os.environ["SAYSO_URL"].rstrip("/"), "continues": continues}


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if not (page := PAGES.get(self.path.partition("?")[0])):
            return self.send_error(404)
        return self.answer(Path(__file__).with_name(page[0]).read_bytes(), page[1])

    def do_POST(self) -> None:
        if self.path != "/chat-token":
            return self.send_error(404)
        customer = "ana"  # A real site takes this from its own sign-in, and limits how often each customer may ask.
        try:
            asked = json.loads(self.rfile.read(min(int(self.headers["Content-Length"]), 1000)))["continues"]
        except (ValueError, TypeError, KeyError):
            return self.send_error(400)
        try:
            return self.answer(json.dumps(chat_token(customer, asked)).encode(), "application/json")
        except (Refused, Unavailable) as error:
            self.log_error("%s", error)
            return self.send_error(503)

    def answer(self, body: bytes, media_type: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    site = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8001), Shop)
    print(f"The shop is at http://127.0.0.1:{site.server_port}", flush=True)
    site.serve_forever()
