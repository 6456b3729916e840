"""One request to the app, as its handlers get it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from pydantic import BaseModel, ConfigDict, ValidationError

from assay.core.errors import InputError
from assay.report.readable import View
from assay.results.record.reader import Reader
from assay.web.invitations import Person
from assay.web.library import Library


class Form(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


@dataclass
class Visit:
    library: Library
    person: Person
    query: Mapping[str, str]
    body: bytes = b""

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.library.store)

    def __getitem__(self, name: str) -> str:
        if not self.query.get(name):
            raise InputError(f"This address is not whole: it has no `{name}`.")
        return self.query[name]

    def showing(self, case: View | None) -> View | None:
        """Let this person fetch the attachments of a case that they are shown."""
        for attachment in case["attachments"] if case else ():
            self.library.shown_attachments[self.person, attachment["sha256"]] = attachment
        return case

    def number(self, name: str, most: int) -> int | None:
        if not (text := self.query.get(name)):
            return None
        if not (text.isdecimal() and len(text) < 10 and int(text) <= most):
            raise InputError(f"`{name}` in this address must be a whole number up to {most:,}.")
        return int(text)

    def form[FormT: Form](self, shape: type[FormT]) -> FormT:
        try:
            return shape.model_validate_json(self.body)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            raise InputError(f"{'.'.join(map(str, error['loc'])) or 'The form'}: {error['msg']}.") from None
