"""Prefect's own application under uvicorn."""

import asyncio
import gc
import os
import socket
import time
from pathlib import Path

import uvicorn
from prefect.server.api.server import create_app
from starlette.types import Receive, Scope, Send

from assay.launch.database import migrate
from assay.launch.lifetime import Lifetime


def serve(listener: socket.socket, home: Path, lifetime: Lifetime, *, temporary: bool) -> None:
    asyncio.run(migrate(home))
    prefect_app = create_app(ephemeral=temporary)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        lifetime.last_request = time.monotonic()
        await prefect_app(scope, receive, send)

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            gc.freeze()
            gc.enable()
            lifetime.shut_down = lambda: setattr(self, "should_exit", True)

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            await super().shutdown(sockets)
            os._exit(0)  # Everything is written, and the interpreter's own teardown takes a second.

    config = uvicorn.Config(
        app,
        lifespan="on",
        log_level="warning",
        ws_per_message_deflate=False,
        timeout_keep_alive=60,
        timeout_graceful_shutdown=1,
    )
    Server(config).run([listener])
