"""Follows a page of the manual as its reader would."""

import re
import shlex
from typing import NamedTuple

_BLOCK = re.compile(r'(?ms)^```(\w*)(?: title="([^"]+)")?\n(.*?)^```')
# Ids, dates and durations differ from run to run, and so does the width of a column that holds them.
_VARYING = re.compile(
    r"(?:<1 ms|\b(?:[0-9a-f]{8,16}|\d{4}-\d\d-\d\d(?: \d\d:\d\d)?|[\d.]+ (?:m?s|min)))(?: \([^)]*s\))?(?!\w)"
)


class Block(NamedTuple):
    language: str
    title: str
    text: str


def blocks_of(page):
    return [Block(*found) for found in _BLOCK.findall(page.read_text())]


def _steady(text):
    return " ".join(_VARYING.sub("_", text).split())


def require_shown(shown, printed):
    """Each line of the page must have been printed, in that order. An ellipsis stands for anything."""
    rest = _steady(printed)
    for piece in (_steady(piece) for line in shown for piece in line.split("…")):
        assert piece in rest, f"The page shows:\n{piece}\nThe command printed:\n{printed}"
        rest = rest.partition(piece)[2] if piece else rest


def follow(page, project, *, review=None, compare=require_shown):
    """Writes the blocks that have a title, and runs each command. `review` stands in for the person who labels."""
    for language, title, text in blocks_of(page):
        if language == "diff":
            old, new = ("\n".join(line[1:] for line in text.splitlines() if line[0] == sign) for sign in "-+")
            before = (project.folder / title).read_text()
            assert before.count(old) == 1, old
            project.write(title, before.replace(old, new))
        elif title:
            project.write(title, text)
        for typed, *shown in map(str.splitlines, re.split(r"(?m)^\$ ", text)[1:] if language == "console" else ()):
            program, *arguments = shlex.split(typed, comments=True)
            if program == "cd":
                project.folder /= arguments[0]
                project.store = str(project.folder / ".assay")
            elif arguments[0] == "review":
                review(*arguments)
            else:
                assert program == "assay"
                finished = project.cli(*arguments)
                assert shown or compare is not require_shown or finished.code == 0, finished.err
                compare(shown, finished.err + finished.out)
