"""A mail server and an HTTP server on loopback. Each keeps a ledger of what it was sent, and can be made to fail."""

import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from aiosmtpd.controller import Controller

from tests.support.services import free_port


class MailServer:
    def __init__(self, **options):
        self.messages, self.refusals = [], []
        self.port = free_port()
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="mail", **options)
        self._controller.start()

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            return self.refusals.pop(0)
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        body = message.get_content().replace("\r\n", "\n")
        self.messages.append(SimpleNamespace(to=envelope.rcpt_tos, subject=message["subject"], body=body))
        return "250 OK"

    def take(self):
        """Who was mailed since the last call, by the name before the @."""
        taken, self.messages = self.messages, []
        return sorted(to.split("@")[0] for message in taken for to in message.to)

    def close(self):
        self._controller.stop()


class Receiver:
    """While `open` is set, answers with each of `statuses` in turn, and then with 200, or 400 if it `refuses`."""

    def __init__(self):
        self.requests, self.statuses, self.open = [], [], threading.Event()
        self.refuses = lambda body: False
        self.open.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                raw = self.rfile.read(int(self.headers["content-length"]))
                request = SimpleNamespace(path=self.path, headers=dict(self.headers), raw=raw, json=json.loads(raw))
                receiver.requests.append(request)
                receiver.open.wait()
                usual = 400 if receiver.refuses(request.json) else 200
                self.send_response(receiver.statuses.pop(0) if receiver.statuses else usual)
                self.send_header("location", "/elsewhere")
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *arguments: None
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url, self.chat_url = f"http://{self.host}/hook/t0ken", f"json://{self.host}/chat/t0ken"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def seen(self, name):
        return [request.json[name] for request in self.requests]

    def close(self):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()
