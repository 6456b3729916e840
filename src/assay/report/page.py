"""The pages' scripts and styles, each joined into one text, so that no build step is needed."""

import re
from functools import cache
from importlib.resources import files

# As a module names another: `./dom.js`, or `../../report/assets/dom.js`.
_IMPORT = re.compile(r'(?m)^import \{[^}]*\} from "(?:\.\./\.\./(\w+)/assets|\.)/([\w.-]+)";\n')


def asset(package: str, name: str) -> str:
    return (files(f"assay.{package}") / "assets" / name).read_text(encoding="utf-8")


@cache
def script(package: str, entry: str) -> str:
    """A module after all that it imports. They share one scope, so no two may declare the same name."""
    joined: dict[tuple[str, str], str] = {}

    def add(package: str, name: str) -> None:
        if (package, name) not in joined:
            text = asset(package, name)
            for home, imported in _IMPORT.findall(text):
                add(home or package, imported)
            joined[package, name] = re.sub(r"(?m)^export ", "", _IMPORT.sub("", text))

    add(package, entry)
    return "\n".join(joined.values())


def view_styles() -> str:
    return asset("report", "page.css") + asset("report", "views.css")
