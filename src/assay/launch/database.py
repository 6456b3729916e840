"""Bringing Prefect's database up to date, safely when several servers start at once or one is killed."""

import sqlite3
from contextlib import closing
from pathlib import Path

import prefect
from filelock import FileLock
from prefect.server.database import provide_database_interface
from prefect.server.database.configurations import AioSqliteConfiguration
from prefect.server.database.dependencies import temporary_database_config
from sqlalchemy import make_url

from assay.launch.home import own_folder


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
    draft = file.with_name(f"{file.name}.draft")
    for leftover in file.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    with temporary_database_config(AioSqliteConfiguration(connection_url=f"sqlite+aiosqlite:///{draft}")):
        database = provide_database_interface()
        await database.create_db()
        await (await database.engine()).dispose()
    with closing(sqlite3.connect(draft)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    draft.replace(file)


def _version(file: Path) -> str:
    with closing(sqlite3.connect(file)) as connection:
        migrated = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone()
        revisions = connection.execute("SELECT version_num FROM alembic_version").fetchall() if migrated else []
    return f"{prefect.__version__} {revisions}"
