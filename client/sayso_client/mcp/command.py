"""`sayso-client mcp`: serves the proxy over stdio or streamable HTTP."""

import asyncio
import hmac
import os
import socket
import string
import sys
import uuid
from argparse import Namespace
from pathlib import Path
from typing import Any

import uvicorn
from mcp.server import Server
from mcp.server.stdio import stdio_server
from starlette.responses import PlainTextResponse

from sayso_client.client import Client
from sayso_client.mcp.gating import Gate
from sayso_client.mcp.proxy import proxy
from sayso_client.mcp.upstream import Declared, Upstream, is_url
from sayso_client.plain import digest

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def run(options: Namespace) -> int:
    asyncio.run(serve(options))
    return 0


async def serve(options: Namespace) -> None:
    if options.header and not is_url(options.server):
        raise ValueError("--header is for a server that is given by its URL.")
    declared = Declared(options.read, options.atomic, options.untrusted, options.timeout, options.trusted)
    client = Client(options.url, agent=options.agent, patience=10)
    address = _address(options.listen) if options.listen else None

    upstream = Upstream(options.server, dict(map(_header, options.header)))
    scope = digest(options.agent, options.thread, options.server, str(Path.cwd()))
    gate = Gate(client, upstream, declared, scope=scope, thread=options.thread or uuid.uuid4().hex, wait=options.wait)
    try:
        server = await proxy(upstream, gate)
        if address:
            await _listen(server, *address)
        else:
            async with stdio_server() as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
    finally:
        await gate.drain()
        await upstream.close()
        await client.aclose()


async def _listen(server: Server[Any], host: str, port: int, token: str) -> None:
    application = server.streamable_http_app(host=host)

    async def checked(scope: Any, receive: Any, send: Any) -> None:
        given = dict(scope.get("headers", [])).get(b"authorization", b"")
        if token and scope["type"] != "lifespan" and not hmac.compare_digest(given, f"Bearer {token}".encode()):
            return await PlainTextResponse("Send SAYSO_PROXY_TOKEN as a bearer token.", 401)(scope, receive, send)
        return await application(scope, receive, send)

    with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
        shown = f"[{host}]" if ":" in host else host
        print(f"The proxy is ready at http://{shown}:{listener.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
        await uvicorn.Server(uvicorn.Config(checked, log_level="warning", timeout_graceful_shutdown=5)).serve(
            [listener]
        )


def _address(listen: str) -> tuple[str, int, str]:
    host, _, port = listen.strip().rpartition(":")
    host, token = host.strip("[]") or "127.0.0.1", os.environ.get("SAYSO_PROXY_TOKEN", "").strip()
    if not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"--listen takes a port or HOST:PORT, not {listen!r}.")
    if host not in _LOOPBACK and not token:
        raise ValueError(f"To listen on {host}, set SAYSO_PROXY_TOKEN to a secret that clients send as a bearer token.")
    return host, int(port), token


def _header(line: str) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not colon:
        raise ValueError("--header takes 'NAME: VALUE', as in 'Authorization: Bearer $TOKEN'.")
    try:
        return name.strip(), string.Template(value.strip()).substitute(os.environ)
    except KeyError as error:
        raise ValueError(f"--header {name} needs the variable {error.args[0]}, which is not set.") from None
