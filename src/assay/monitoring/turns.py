"""One process at a time, for work on an eval that comes round again and again."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from assay.errors import StoreError
from assay.store.lease import Lease, LeaseTaken
from assay.store.schema import path_part
from assay.store.store import Store

# Long enough to outlast the turn that `is_pass_under_way` takes.
_GLANCE_SECONDS = 2


def pass_turn(store: Store, eval_name: str, patience: float = _GLANCE_SECONDS) -> AbstractContextManager[None]:
    return turn(store, "monitoring", eval_name, patience)


def is_pass_under_way(store: Store, eval_name: str) -> bool:
    with suppress(LeaseTaken), pass_turn(store, eval_name, patience=0):
        return False
    return True


@contextmanager
def turn(store: Store, work: str, eval_name: str, patience: float) -> Iterator[None]:
    """Raises `LeaseTaken` if another process has not finished within `patience` seconds."""
    folder = f"turns/{work}/{path_part(eval_name)}"
    lease, deadline = Lease(store.objects, folder, f"The {work} of {eval_name}"), time.monotonic() + patience
    store.set_up()
    while True:
        try:
            lease.take()
            break
        except LeaseTaken:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.25)
    try:
        yield
    finally:
        # Removed, not released, or each turn would leave a file behind.
        lease.stop_renewing()
        with suppress(StoreError):
            store.objects.remove(folder)
