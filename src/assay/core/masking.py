"""Keeps secrets out of all that is stored, sent to a judge or shown.

A secret is known by the name that it goes under, by its shape, or by its place in a URL. A masked one keeps a name,
so that a process which knows it can restore the text as it really was.
"""

import json
import os
import re
import string
import threading
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from hashlib import blake2b
from urllib.parse import quote, quote_plus, unquote

# Shorter values are placeholders such as `dummy`, and masking them would mangle ordinary words.
SHORTEST_SECRET = 8
SHORTEST_GUESSED_SECRET = 12
SHORTEST_UNGUESSABLE = 20
WITHHELD = "[secret]"

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These make a secret of a name wherever they stand in it, and the weaker ones only at its end.
_STRONG = re.compile(
    r"\b(?:secrets?|\w*password|passwd|passphrase|credentials?|apikey|(?:api|access|private|master|signing) keys?"
    r"|(?:api|auth|access|bearer|refresh|bot) ?token)\b"
)
_WEAK = re.compile(
    r"\b(?:key|token|auth|authorization|authentication|cookies?|signature|sig|(?<=\w )(?:pass|pwd|pw|pat))$"
)
# Every such name has one of these in it.
_IN_SECRET_NAMES = re.compile("secret|pass|credential|key|token|auth|cookie|sig|pw|pat|wort|kode|nord|woord")
# And these say that it holds something about a secret, not the secret.
_ABOUT = re.compile(r" (?:file|path|dir|url|uri|name|type|header|length|env|arn|ttl|expiry|enabled|required)$")

_SHAPES = re.compile(
    r"""(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:
        (?:sk|rk|xai|gsk|hf|pplx|nvapi|glpat|r8|npm|pypi|tvly|lsv2|pcsk|whsec|gh[pousr]|github_pat|xox[abeprs]|xapp)
            [-_](?=[\w-]{0,80}?(?:[A-Za-z0-9]{16}|\d[A-Za-z]+\d))[\w-]{17,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{30,} | ya29\.[\w-]{20,} | SG\.[\w-]{20,}\.[\w-]{20,}
      | eyJ[\w-]{8,2000}+\.[\w-]{8,}+\.[\w-]*
    )
    | (?<=[Bb]earer\ )(?=[\w.~+/-]{0,80}\d)[\w.~+/-]{20,}=*
    | (?<=Basic\ )(?=[A-Za-z]{0,80}[\d+/=])(?=[^a-z\s]*[a-z])(?=.[^A-Z\s]*[A-Z])[A-Za-z\d+/]{18,}=*
    | (?<=hooks\.slack\.com/services/)[\w/]{20,}""",
    re.VERBOSE | re.ASCII,
)
_PRIVATE_KEY = re.compile(r"(PRIVATE KEY-----)((?:[\w+/=\s]|\\[nr]){40,}+)")
# After the user's name, or a token in its place.
_URL_PASSWORD = re.compile(r"""(://(?:[^/\s:@"\\]*+:|(?=[\w%-]{16,}@)))([^/\s"\\]+)(?=@)""")
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([A-Za-z][\w.-]{2,40})["']? ?[=:] ?["']?([^\s"';,&(){}\[\]]{8,})""")
_JSON_MEMBER = re.compile(r"""(\\?"([\w.-]{4,40})\\?" ?: ?\\?")([^"\\]+)""")
# As people write one: it runs to the next space, and has a digit or a sign in it.
_PASSWORD = re.compile(
    r"""(?i)((?:pass(?:word|wort|wd|code|phrase)|\bpwd?|kennwort|adgangskode|kodeord|lösenord|passord|wachtwoord)"""
    r"""(?: (?:is|was|ist|lautet|er|är):?| ?[:=]) ?["']?)(?=[^\s"]*?(?:\d|[^\w\s.,?"'-]))(?![\[{$<*])[^\s"]{5,}"""
)
_HEADER = re.compile(r"""(?i)(\b(?:authorization|cookie)["']? ?: ?["']?)(?=(?:\w+ )?[^\s"]*[\d=])[^\r\n"']+""")
_URL_PARAMETER = re.compile(r"""([?&]([\w.-]{1,40})=)([^&#\s"'\\<>)\]]+)""")
# As in an example, a template, or text that is masked already.
_PLACEHOLDER = re.compile(
    r"(?i)[{$<*\[].*|x+|(?:(?:your|my|api|access|db|pass(?:word)?|pwd|secret|key|token|here)[_-]?)+"
)
# Every shape has a run of such characters. Finding the runs costs a tenth of searching all text for the shapes.
_SIGNS = bytes(chr(code) in "_-.+/~=" for code in range(256))
_TOKEN_CHARACTERS = bytes(_SIGNS[code] or chr(code) in string.ascii_letters + string.digits for code in range(256))
_TOKEN_RUN = b"\1" * 20
_TOKEN_RUNS = re.compile(_TOKEN_RUN + b"+")
_LONG_RUN = 64
_MARK = re.compile(r"\[secret:[^\[\]]+\]")

_SALT = os.urandom(16)
_lock = threading.Lock()
# Each named secret with the text that stands in for it, the longest first. Replaced whole, since threads read it.
_marks: dict[str, str] = {}
# From each mark back to its secret, also for those that were found by shape or place.
_secrets: dict[str, str] = {}


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    words = " ".join(_WORDS.findall(name)).lower()
    return bool(_WEAK.search(words) or (_STRONG.search(words) and not _ABOUT.search(words)))


def is_secret(name: str, value: object) -> bool:
    """For a setting. A switch or a small number, as in `second_pass: true`, is none whatever its name."""
    return is_secret_name(name) and not re.fullmatch(r"(?i)true|false|none|null|[\d.]{1,5}", str(value))


def register(name: str, value: str) -> None:
    global _marks
    if len(value) < SHORTEST_SECRET or value in _marks:
        return
    with _lock:
        name = re.sub(r'[\[\]"\\]', "", name)
        if f"[secret:{name}]" in _secrets:
            name = f"{name} {_short_hash(value)}"
        # Journals and some columns are masked as JSON, where a quote, a backslash or a line end is spelt otherwise.
        spellings = {
            ", as JSON": json.dumps(value, ensure_ascii=False)[1:-1],
            ", quoted": repr(value)[1:-1],
            ", encoded": quote(value, safe="", errors="replace"),
            ", form-encoded": quote_plus(value, errors="replace"),
        }
        forms = {form: f"[secret:{name}{how}]" for how, form in [*reversed(spellings.items()), ("", value)]}
        _secrets.update({mark: form for form, mark in forms.items()})
        _marks = dict(sorted((_marks | forms).items(), key=lambda item: -len(item[0])))


def register_variable(name: str, value: str) -> None:
    """Register a variable that the eval doesn't name, if it is a secret or holds one in a URL."""
    register_assignments(value)
    is_whole = is_secret_name(name) or ("webhook" in name.lower() and "://" in value)
    for part in [*url_secrets(value), *([value, *value.split(",")] if is_whole else [])]:
        # A plain word, such as the password `postgres`, would be masked in ordinary text.
        if len(part) >= SHORTEST_GUESSED_SECRET or not part.isalpha():
            register(name, part)


def register_assignments(text: str) -> None:
    """Register what stands after a secret's name, as in a connection string, a settings file or an error message."""
    for found in _ASSIGNMENT.finditer(text) if "=" in text or ":" in text else ():
        if _assigns_secret(found):
            register(found[1], found[2])


def _assigns_secret(found: re.Match[str]) -> bool:
    # A bare `key` is as often a dictionary's, and a value without a digit is as often a word or a name in code.
    name, value = found[1], found[2]
    is_named = name.lower() != "key" and is_secret_name(name)
    return is_named and bool(re.search(r"\d", value)) and not _PLACEHOLDER.fullmatch(value)


def register_environment() -> None:
    """Providers' clients read their keys from the environment without the eval file naming them."""
    for name, value in list(os.environ.items()):
        register_variable(name, value)


def url_secrets(text: str) -> list[str]:
    """The passwords and secret parameters of the URLs in a text, in each form that they are sent in."""
    found = [match[2] for match in _URL_PASSWORD.finditer(text)]
    found += [match[3] for match in _URL_PARAMETER.finditer(text) if _is_secret_parameter(match)]
    found = [secret for secret in found if not secret.startswith(("{", "${", "[secret"))]
    # An HTTP client sends the name and the password in this form, which a server may quote.
    logins = [b64encode(unquote(match[0][3:]).encode()).decode() for match in _URL_PASSWORD.finditer(text) if found]
    return list(dict.fromkeys([*found, *map(unquote, found), *logins]))


def _is_secret_parameter(found: re.Match[str]) -> bool:
    # Azure Functions take their key as `code`.
    return is_secret_name(found[2]) or (found[2] == "code" and len(found[3]) >= SHORTEST_UNGUESSABLE)


def without_url_secrets(text: str) -> str:
    for secret in url_secrets(text):
        text = re.sub(rf"(?<=[:=/]){re.escape(secret)}(?=[@&#\s]|$)", WITHHELD, text)
    return text


def mask(text: str) -> str:
    return _masked(text, _mark_of)


def withhold(text: str) -> str:
    """For other people's text, such as a log's. Its secrets are never needed again, so none is remembered."""
    text = _masked(text, lambda _: WITHHELD)
    if _IN_SECRET_NAMES.search(text.lower()):
        text = _PASSWORD.sub(rf"\1{WITHHELD}", text)
        text = _JSON_MEMBER.sub(lambda m: m[1] + WITHHELD if is_secret(m[2], m[3]) else m[0], text)
        text = _HEADER.sub(rf"\1{WITHHELD}", text)
        text = _ASSIGNMENT.sub(lambda m: m[0].removesuffix(m[2]) + WITHHELD if _assigns_secret(m) else m[0], text)
    return _MARK.sub(WITHHELD, text) if is_masked(text) else text


def _masked(text: str, mark_of: Callable[[str], str]) -> str:
    def in_url(secret: str) -> str:
        return secret if _PLACEHOLDER.fullmatch(secret) else mark_of(secret)

    def parameter(found: re.Match[str]) -> str:
        is_secret = len(found[3]) >= SHORTEST_SECRET and _is_secret_parameter(found)
        return found[1] + in_url(found[3]) if is_secret else found[0]

    for secret, mark in _marks.items():
        text = text.replace(secret, mark)
    if "PRIVATE KEY-----" in text:
        text = _PRIVATE_KEY.sub(lambda found: found[1] + mark_of(found[2]), text)
    if _TOKEN_RUN in (kinds := text.encode("ascii", "replace").translate(_TOKEN_CHARACTERS)):
        text = _without_shapes(text, kinds, mark_of)
    if "://" in text:
        text = _URL_PASSWORD.sub(lambda found: found[1] + in_url(found[2]), text)
    if "=" in text:
        text = _URL_PARAMETER.sub(parameter, text)
    return text


def _without_shapes(text: str, kinds: bytes, mark_of: Callable[[str], str]) -> str:
    parts, kept = [], 0
    for run in _TOKEN_RUNS.finditer(kinds):
        # Such as a latency with all its digits.
        if text[run.start() + 2 : run.end()].isdigit():
            continue
        if len(run[0]) < _LONG_RUN and not _SHAPES.search(text, *run.span()):
            continue
        for start in _word_starts(text, *run.span()):
            if start >= kept and (found := _SHAPES.match(text, start, run.end())):
                parts += [text[kept:start], mark_of(found[0])]
                kept = found.end()
    return "".join([*parts, text[kept:]])


def _word_starts(text: str, start: int, end: int) -> Iterator[int]:
    """Where a shape can begin in a run. Trying each place in a long hash or an encoded file would be far slower."""
    # The second is for the letter of an escaped line end.
    yield from (start, start + 1)
    signs, at = text[start:end].encode().translate(_SIGNS), 0
    while at := signs.find(1, at) + 1:
        yield start + at


def _mark_of(secret: str) -> str:
    mark = f"[secret:#{_short_hash(secret)}]"
    _secrets[mark] = secret
    return mark


def _short_hash(secret: str) -> str:
    """Enough to tell a run's secrets apart. That of a short one is salted, or guesses could be tried against it."""
    salt = _SALT if len(secret) < SHORTEST_UNGUESSABLE else b""
    return blake2b(secret.encode(errors="replace"), digest_size=4, salt=salt).hexdigest()


def unmask(text: str) -> str:
    return _MARK.sub(lambda mark: _secrets.get(mark[0], mark[0]), text) if "[secret:" in text else text


def is_masked(text: str) -> bool:
    return "[secret:" in text


def found_secrets() -> dict[str, str]:
    """Those that were found by shape or place, by their marks. A worker can't get them from its environment."""
    return {mark: secret for mark, secret in list(_secrets.items()) if mark.startswith("[secret:#")}


def learn(secrets: Mapping[str, str]) -> None:
    _secrets.update(secrets)


def describe(error: BaseException) -> str:
    """Someone else's exception as one safe line."""
    return excerpt(f"{type(error).__name__}: {error}".removesuffix(": "), 400)


def excerpt(text: str, length: int = 80) -> str:
    # Masked before it is cut, since half a key would no longer be recognised.
    line = " ".join(mask(text[: length * 4 + 8000])[: length * 4].split())
    return line if len(line) <= length else line[: length - 1] + "…"
