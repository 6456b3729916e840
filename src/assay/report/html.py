"""A run as one HTML file. It has the views of the web app, and as many of the cases as there is room for."""

from base64 import b64encode
from contextlib import suppress
from hashlib import sha256
from html import escape

import orjson

from assay.calibration.corrected import with_corrected
from assay.core.errors import AssayError
from assay.evals.cases.attachments import Attachment
from assay.report.board import Board
from assay.report.history import read_points, trend_view, workflow_view
from assay.report.page import script, view_styles
from assay.report.readable import View
from assay.report.run_view import run_view
from assay.results.record.reader import Reader
from assay.results.record.stored import StoredRun, list_runs, published
from assay.store.store import Store

MOST_RUNS, MOST_SERIES = 200, 12
MOST_CELLS, MOST_ANSWERS, MOST_SCORES = 100_000, 6_000, 40_000
# Characters for the text of one answer: much for the worst few, and a share of TEXT_ROOM for the rest.
WORST_ANSWERS, WIDE_ROOM, TEXT_ROOM = 200, 20_000, 9_000_000
MOST_BYTES, MOST_ATTACHED_BYTES = 16_000_000, 8_000_000


def report_data(run: StoredRun, reader: Reader, *, store_option: str = "") -> View:
    """`store_option` ends the commands that the page suggests."""
    plan, entries = run.plan, list_runs(run.store, run.plan.eval)
    until_now = entries[: [entry.run_id for entry in entries].index(plan.run_id) + 1]
    history = list(read_points(run.store, until_now[-MOST_RUNS:]))
    baseline = published(run.store, run.summary.baseline) if run.summary.baseline else None
    board = Board.of_run(run, baseline or (StoredRun(run.store, until_now[-2]) if until_now[1:] else None))
    view, details = run_view(run, with_corrected(run), history), _details(board, reader)
    view["series"] = list(dict.fromkeys([*view["series"][:MOST_SERIES], view["trend"]["series"]]))
    return {
        "run": view
        | {"revealed": plan.holdout and reader.reveals(plan.eval), "workflow": workflow_view(run.store, plan.eval)},
        "trends": {series: trend_view(history, series, list(plan.systems)) for series in view["series"]},
        "board": board.view(MOST_CELLS),
        # Pairs, since a case's id could be any name, such as `__proto__`.
        "rows": list(board.rows(list(details), reader).items()),
        "details": list(details.items()),
        "attachments": _attachments(details, run.store),
        "store_option": store_option,
    }


def _details(board: Board, reader: Reader) -> dict[str, View]:
    per_case = sum(system.trials for system in board.run.summary.systems.values())
    most_answers = min(MOST_ANSWERS, MOST_SCORES // max(1, len(board.run.plan.scorers)))
    ids = board.ranked.head(max(1, most_answers // per_case)).to_list()
    share = min(WIDE_ROOM, TEXT_ROOM // (len(ids) * per_case))
    rooms = {case_id: WIDE_ROOM if rank * per_case < WORST_ANSWERS else share for rank, case_id in enumerate(ids)}
    kept, size = {}, 0
    for case_id, detail in board.details(rooms, reader).items():
        if size > MOST_BYTES:
            break
        kept[case_id] = detail
        size += len(orjson.dumps(detail))
    return kept


def _attachments(details: dict[str, View], store: Store) -> dict[str, str]:
    """The worst cases' are in the file, by their hash. The others, and those that were purged, are only named."""
    named = {
        each["sha256"]: each for detail in details.values() for each in (detail["case"] or {}).get("attachments", ())
    }
    urls, room = {}, MOST_ATTACHED_BYTES
    for key, about in named.items():
        attachment = Attachment(**about)
        attachment.read_from(store)
        if (room := room - attachment.size) >= 0:
            with suppress(AssayError):
                urls[key] = attachment.data_url()
    return urls


def report_page(data: View) -> str:
    title = escape(f"{data['run']['eval']}: {data['run']['headline']}")
    style, code = view_styles(), script("report", "report.js")
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(code)}; img-src data:; "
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
<title>{title}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
<noscript><p>{title}</p><p>The rest needs JavaScript. Save the file and open it in a browser.</p></noscript>
<script type="application/json" id="data">{document}</script>
<script type="module">{code}</script>
</body>
</html>
"""


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
