"""`${VAR}` in the eval file, and the way back to a config that holds no secret."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from assay.core import masking
from assay.core.files.yaml_text import Plain
from assay.core.masking import WITHHELD

KeyPath = tuple[str | int, ...]

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")
_SHELL_FORM = re.compile(r"(?<!\$)\$\{([A-Z_][A-Z\d_]*)(:[-=?+]|-)[^}]*\}")
# A header of any name whose value looks like this is taken for a secret.
_TOKEN = re.compile(r"(?:\w+ )?(?=.*\d)(?=.*[A-Za-z])[\w.~+=-]{20,}")


@dataclass
class Expansion:
    written: dict[KeyPath, str] = field(default_factory=dict)
    unset: dict[KeyPath, str] = field(default_factory=dict)
    # Such as ${VAR:-default}, which would otherwise pass for text.
    shell_forms: dict[KeyPath, str] = field(default_factory=dict)

    def expand(self, data: Any, path: KeyPath = ()) -> Any:
        """An unset variable stays as written: it is an error only for the command that needs that part."""
        if path[:1] == ("cases",) and isinstance(data, dict):
            return data
        if isinstance(data, dict):
            return {key: self.expand(value, (*path, key)) for key, value in data.items()}
        if isinstance(data, list):
            return [self.expand(value, (*path, index)) for index, value in enumerate(data)]
        return self._expand_text(data, path) if isinstance(data, str) else data

    def _expand_text(self, text: str, path: KeyPath) -> str:
        # A template under a name such as `key` is filled from a case.
        is_secret = _holds_secret(path, text) and "{{" not in text

        def value_of(match: re.Match[str]) -> str:
            escaped, name = match.groups()
            if escaped:
                return match[0][1:]
            if not os.environ.get(name):
                self.unset[path] = name
                return match[0]
            if is_secret or masking.is_secret_name(name):
                masking.register(name, os.environ[name])
            return os.environ[name]

        if shell_form := _SHELL_FORM.search(text):
            self.shell_forms[path] = shell_form[1]
        expanded, count = _VARIABLE.subn(value_of, text)
        place = ".".join(map(str, path))
        for secret in masking.url_secrets(expanded):
            masking.register(place, secret)
        if is_secret and not count:
            masking.register(place, re.sub(r"^(?i:bearer|basic|token) ", "", text))
            self.written[path] = WITHHELD
        elif count or masking.url_secrets(text):
            self.written[path] = masking.without_url_secrets(str(text))
        if _VARIABLE.fullmatch(text) and not is_secret:
            return Plain(expanded)
        return expanded if count else text

    def restore(self, config: dict[str, Any]) -> dict[str, Any]:
        """Put `${VAR}` back into a dumped config, and withhold secrets that were written out."""
        for (*parents, last), text in self.written.items():
            holder: Any = config
            for key in parents:
                holder = holder[key]
            holder[last] = text
        return config


def _holds_secret(path: KeyPath, text: str) -> bool:
    if path[:2] == ("monitor", "notify"):
        return True
    is_setting = (path[0] == "systems" and len(path) > 2) or (
        path[0] in ("judge", "user") and path[1:2] != ("criteria",)
    )
    is_setting |= path[0] == "checks" and path[2:] == ("api_key",)
    if not is_setting or "tools" in path:
        return False
    is_header = str(path[-2]).endswith("headers")
    return masking.is_secret(str(path[-1]), text) or (is_header and bool(_TOKEN.fullmatch(text)))
