"""One part of the evidence: a table on the front page, and the same facts as a data file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    note: str
    # The heading of each field that the page shows.
    headings: Mapping[str, str]
    rows: Sequence[Mapping[str, Any]]
    # What it means when there are no rows.
    if_empty: str

    @property
    def cells(self) -> list[list[str]]:
        return [[written(row.get(name)) for name in self.headings] for row in self.rows]


def written(value: Any) -> str:
    match value:
        case None:
            return "–"
        case bool():
            return "yes" if value else "no"
        case datetime():
            return f"{value.astimezone(UTC):%Y-%m-%d %H:%M}"
        case int():
            return f"{value:,}"
        case list():
            return "\n".join(map(written, value))
    return str(value)
