"""Who may open the app. A link holds a long random key, of which the store has only a hash."""

import hmac
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Literal

import polars as pl

from assay.core.errors import InputError, suggest
from assay.core.files.text import replacing
from assay.core.hashing import new_id
from assay.store.store import Store, current_user
from assay.store.tables import INVITATIONS

Role = Literal["look", "label"]
REVOKED = "revoked"
LONGEST_NAME = 80
_PARTITION = "store"


@dataclass(frozen=True)
class Person:
    name: str
    role: Role
    # Only the one who started the server with --reveal.
    sees_holdout: bool = False


def hashed(key: str) -> str:
    return sha256(key.encode(errors="replace")).hexdigest()


def invitations(store: Store) -> pl.DataFrame:
    """Those that hold. A person's latest row counts, so a new link replaces their old one."""
    rows = store.read(INVITATIONS, _PARTITION).sort("at")
    return rows.filter(pl.col("name").str.to_lowercase().is_last_distinct(), pl.col("role") != REVOKED)


def invite(store: Store, name: str, role: Role) -> str:
    """Gives the key, which is kept nowhere."""
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise InputError(
            f"A name has 1 to {LONGEST_NAME} characters on one line. Give the one that labels are to carry."
        )
    key = secrets.token_urlsafe(32)
    _record(store, name, role, hashed(key))
    return key


def revoke(store: Store, name: str) -> None:
    names = invitations(store)["name"].to_list()
    if name.lower() not in map(str.lower, names):
        raise InputError(f'Nobody named "{name}" has an invitation. {suggest(name, names)}')
    _record(store, name, REVOKED, None)


def _record(store: Store, name: str, role: str, key_hash: str | None) -> None:
    # After every earlier row, even where another machine's clock was ahead.
    at = max([datetime.now(UTC), *(each + datetime.resolution for each in store.read(INVITATIONS, _PARTITION)["at"])])
    row = {"name": name, "role": role, "key_hash": key_hash, "at": at, "by": current_user()}
    store.add(INVITATIONS, _PARTITION, new_id(), [row])


def invited(store: Store, key: str) -> Person | None:
    """Asks the store each time, so that a revoked link stops at once."""
    found = invitations(store).filter(key_hash=hashed(key))
    return Person(*found.select("name", "role").row(0)) if found.height else None


def own_key(store: Store, person: Person) -> str:
    """For whoever starts the server. It is the same each time, so that an open page outlasts a restart."""
    path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "assay", "ui-secret")
    secret = secrets.token_bytes(32)
    # Without a home to write to, the key lasts as long as the server.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), replacing(path, only_if_absent=True) as draft:
            draft.touch(0o600)
            draft.write_bytes(secret)
        secret = path.read_bytes() or secret
    return hmac.new(secret, repr((store.uri, person)).encode(), sha256).hexdigest()[:40]
