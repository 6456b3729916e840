"""What `assay verify` can find."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, order=True)
class Problem:
    kind: Literal["changed", "missing", "unreceipted", "unreadable", "incomplete", "contract", "half_purged"]
    # A file's path in the store, or a run, set or batch.
    subject: str
    detail: str
