"""One process at a time, for work on an eval that comes round again and again."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from assay.errors import StoreError
from assay.store.lease import Lease, LeaseTaken
from assay.store.schema import path_part
from assay.store.store import Store


@contextmanager
def turn(store: Store, work: str, eval_name: str, patience: float = 0) -> Iterator[None]:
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
