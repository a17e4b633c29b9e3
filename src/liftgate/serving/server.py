"""The HTTP server. It is one process, with no children to leave behind."""

import asyncio
import gc
import ipaddress
import socket
import threading
import time
from contextlib import suppress
from importlib.metadata import version

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from liftgate.errors import InputError, LiftgateError
from liftgate.progress import say
from liftgate.project import Project
from liftgate.serving.current import Current
from liftgate.serving.protocol import CSV, JSON, MAX_BYTES, TooLargeError, respond

VERSION_HEADER = "Liftgate-Model-Version"
_POLL_SECONDS = 5
_AT_ONCE = 4  # requests being scored; more would only multiply the memory


def run_server(project: Project, host: str, port: int) -> None:
    current = Current(project)
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        shown = f"[{address}]" if ":" in address else address
        # On loopback, another name in Host means that a web page has pointed its own domain here.
        hosts = ["localhost", host, shown] if ipaddress.ip_address(address).is_loopback else ["*"]
        config = uvicorn.Config(
            make_app(current, hosts), log_level="warning", lifespan="off", timeout_graceful_shutdown=5
        )
        gc.freeze()  # or each large request has the collector walk every imported library
        threading.Thread(target=_keep_polling, args=(current,), daemon=True).start()
        say(f"Listening on http://{shown}:{port}/invocations. Stop with Ctrl-C.")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def make_app(current: Current, hosts: list[str]) -> Starlette:
    turns, mlflow_version = asyncio.Semaphore(_AT_ONCE), version("mlflow")

    def score(body: bytes, media_type: str) -> Response:
        served = current.get()
        content = respond(served.responder, body, media_type)
        return Response(content, media_type=JSON, headers={VERSION_HEADER: str(served.version or "none")})

    async def invocations(request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type not in (JSON, CSV):
            return _refusal(415, f"Content-Type is {media_type!r}. Send {JSON} or {CSV}.")
        body = await _read(request)
        async with turns:
            return await run_in_threadpool(score, body, media_type)

    def ping(request: Request) -> Response:
        return Response("\n", media_type=JSON, headers={VERSION_HEADER: str(current.get().version or "none")})

    return Starlette(
        routes=[
            Route("/invocations", invocations, methods=["POST"]),
            Route("/ping", ping),
            Route("/health", ping),
            Route("/version", lambda request: PlainTextResponse(mlflow_version)),
        ],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts)],
        exception_handlers={LiftgateError: _explain, ClientDisconnect: _explain},
    )


async def _read(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise TooLargeError
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BYTES:
            raise TooLargeError
    return bytes(body)


async def _explain(request: Request, error: Exception) -> Response:
    status = 413 if isinstance(error, TooLargeError) else 400 if isinstance(error, InputError) else 503
    return _refusal(status, str(error))


def _refusal(status: int, message: str) -> Response:
    code = "TEMPORARILY_UNAVAILABLE" if status == 503 else "BAD_REQUEST"
    return JSONResponse({"error_code": code, "message": message}, status)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Give another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for an ACK
    return listener


def _keep_polling(current: Current) -> None:
    while True:
        time.sleep(_POLL_SECONDS)
        current.poll()
