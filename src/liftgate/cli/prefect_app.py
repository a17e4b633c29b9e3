"""Prefect's server, answering only to this machine's names: a web page could otherwise reach it by DNS."""

from prefect.server.api.server import create_app
from starlette.middleware.trustedhost import TrustedHostMiddleware

from liftgate.cli.processes import LOOPBACK


def local_app() -> TrustedHostMiddleware:
    return TrustedHostMiddleware(create_app(), allowed_hosts=[LOOPBACK, "localhost"])
