"""One HTML file that can load nothing and run only our own scripts. Its data is JSON, which they show as text."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files
from typing import Any

import orjson

_STYLES = ("page.css", "report.css")
# In order: they share one scope, which has `data`.
_SCRIPTS = ("dom.js", "charts.js", "overview.js", "history.js", "grid.js", "case.js", "report.js")


def html_page(title: str, data: Any) -> str:
    style, script = _joined(_STYLES), _joined(_SCRIPTS)
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # Without a "<", nothing in the data can end its element.
    document = orjson.dumps(data).replace(b"<", rb"\u003c").decode()
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
<noscript><p>{escape(title)}</p><p>The rest needs JavaScript. Save the file and open it in a browser.</p></noscript>
<script type="application/json" id="data">{document}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def _joined(names: Sequence[str]) -> str:
    return "\n".join((files("assay.report") / "assets" / name).read_text(encoding="utf-8") for name in names)


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
