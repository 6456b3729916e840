"""Prefect's own application under uvicorn."""

import asyncio
import gc
import os
import socket
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import prefect
import uvicorn
from filelock import FileLock
from prefect.server.api.server import create_app
from prefect.server.database import provide_database_interface
from prefect.server.database.configurations import AioSqliteConfiguration
from prefect.server.database.dependencies import temporary_database_config
from sqlalchemy import make_url
from starlette.types import Receive, Scope, Send

from assay.core.files.text import replacing
from assay.server.home import own_folder
from assay.server.lifetime import Lifetime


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


async def migrate(home: Path) -> None:
    folder = own_folder(home)
    database = provide_database_interface()
    url = make_url(database.database_config.connection_url)
    with FileLock(folder / "database.lock"):
        if url.get_backend_name() != "sqlite" or url.database in (None, ":memory:"):
            await database.create_db()
            return
        file, stamp = Path(str(url.database)), folder / "database.version"
        if not file.exists():
            await _create(file)
        # Even with nothing to do, a migration loads a hundred scripts.
        elif not stamp.exists() or stamp.read_text() != _version(file):
            await database.create_db()
        stamp.write_text(_version(file))


async def _create(file: Path) -> None:
    """Built under another name, since a first run often ends early and half a schema cannot be migrated."""
    for leftover in file.parent.glob(f".{file.name}.*"):
        leftover.unlink()
    with replacing(file) as draft:
        with temporary_database_config(AioSqliteConfiguration(connection_url=f"sqlite+aiosqlite:///{draft}")):
            database = provide_database_interface()
            await database.create_db()
            await (await database.engine()).dispose()
        with closing(sqlite3.connect(draft)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _version(file: Path) -> str:
    with closing(sqlite3.connect(file)) as connection:
        migrated = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone()
        revisions = connection.execute("SELECT version_num FROM alembic_version").fetchall() if migrated else []
    return f"{prefect.__version__} {revisions}"
