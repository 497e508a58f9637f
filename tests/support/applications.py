"""A user's application on a local port, whose tools a test can deploy anew or take down."""

import threading
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from sayso_client.serving import Tools

from sayso import ToolCall, app_tools
from sayso.remote.http import Sender

KEY = "the application's signing key"


class Quiet(WSGIRequestHandler):
    def log_message(self, *arguments):
        pass


class Threaded(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class App:
    def __init__(self, server=WSGIServer):
        self.deploy()
        self._server = make_server("127.0.0.1", 0, lambda *request: self.wsgi(*request), server, Quiet)
        self.url = f"http://127.0.0.1:{self._server.server_port}/sayso/"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def deploy(self):
        self.tools = Tools(KEY)
        self.wsgi = self.tools.wsgi
        return self.tools

    def answer(self, body, status="200 OK", media_type="application/json"):
        def wsgi(environ, start_response):
            environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
            start_response(status, [("Content-Type", media_type)])
            return [body]

        self.wsgi = wsgi

    def listed(self, **options):
        return app_tools(self.url, **{"signing_key": KEY, **options})

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def signed(tool, **args):
    """A call as Sayso sends it, as arguments for `httpx.post`."""
    request = {"tool": tool, "purpose": "call", "args": args}
    body, headers = Sender(KEY, None)._signed(request, ToolCall(key="k-1"), 60)  # noqa: SLF001
    return {"content": body, "headers": headers}
