"""Holdout text shows only on request, and each request is recorded."""

from datetime import UTC, datetime

from assay.hashing import new_id
from assay.store.store import Store, current_user
from assay.store.tables import REVEALS

HIDDEN = "(holdout: add --reveal to see it)"
# The subject of a reveal that could touch any eval, such as a query.
EVERY_EVAL = "*"


def record_reveal(store: Store, eval_name: str, command: str) -> None:
    row = {"eval": eval_name, "command": command, "at": datetime.now(UTC), "by": current_user()}
    store.add(REVEALS, eval_name, new_id(), [row])
