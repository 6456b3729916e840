"""The screens of a run, of a comparison, and of their cases."""

import orjson
import polars as pl
from aiohttp import web

from assay.calibration.corrected import with_corrected
from assay.core.errors import InputError
from assay.evals.cases.attachments import Attachment
from assay.report.board import Board, Column
from assay.report.history import RunPoint, trend_view
from assay.report.readable import AMPLE_ROOM, View
from assay.report.run_view import comparison_view, run_view
from assay.results.compare.paired import compare_stored
from assay.results.record.stored import StoredRun
from assay.results.record.summary import Comparison
from assay.store.tables import ANSWERS, LABELS
from assay.web.visit import Visit

MOST_CELLS = 2_000_000
RUNS_IN_CHART, RUNS_OF_A_CASE, MOST_ROWS = 200, 30, 100


def _until(visit: Visit, run: StoredRun) -> list[RunPoint]:
    points = visit.library.points(run.plan.eval)
    return points[: [point.run_id for point in points].index(run.plan.run_id) + 1]


def one_run(visit: Visit) -> View:
    library, run = visit.library, visit.library.run(visit["run"])
    labels = len(library.store.files(LABELS, run.plan.eval))
    summary = library.kept(("summary", run.plan.run_id, labels), lambda: with_corrected(run))
    history = _until(visit, run)
    previous = next((point for point in reversed(history[:-1]) if point.is_full), None)
    stored = {point.run_id for point in history}
    others = {"previous": previous and previous.run_id, "baseline": summary.baseline in stored and summary.baseline}
    return run_view(run, summary, history[-RUNS_IN_CHART:]) | others


def trend(visit: Visit) -> View:
    run = visit.library.run(visit["run"])
    return trend_view(_until(visit, run)[-RUNS_IN_CHART:], visit["series"], list(run.plan.systems))


def sides_of(visit: Visit) -> list[tuple[StoredRun, str]]:
    """`a` and `b` are each RUN:SYSTEM."""
    sides = [(visit.library.run(run), system) for run, _, system in (visit[name].partition(":") for name in "ab")]
    for run, system in sides:
        if system not in run.plan.systems:
            raise InputError(f"Run {run.plan.run_id[:8]} has no such system. Choose another.")
    return sides


def _comparison(visit: Visit) -> Comparison | str:
    """Or why there is none."""
    first, second = sides_of(visit)

    def compare() -> Comparison | str:
        try:
            return compare_stored(first, second, shared=True)
        except InputError as error:
            return str(error)

    return visit.library.kept(("comparison", visit["a"], visit["b"]), compare)


def comparison(visit: Visit) -> View:
    found, sides = _comparison(visit), sides_of(visit)
    return {
        "eval": sides[1][0].plan.eval,
        "refusal": found if isinstance(found, str) else None,
        "comparison": None if isinstance(found, str) else comparison_view(found),
    }


def _board(visit: Visit) -> Board:
    library = visit.library
    if "run" not in visit.query:
        (a, b), found = sides_of(visit), _comparison(visit)
        columns = [Column(*a, f"A: {a[1]}"), Column(*b, f"B: {b[1]}", None if isinstance(found, str) else found, a)]
        return library.kept(("board", visit["a"], visit["b"]), lambda: Board(columns))
    run = library.run(visit["run"])

    def with_earlier() -> Board:
        earlier = [point.run_id for point in _until(visit, run)[:-1]]
        chosen = [run.summary.baseline] if run.summary.baseline in earlier else earlier[-1:]
        return Board.of_run(run, library.run(chosen[0]) if chosen and chosen[0] else None)

    return library.kept(("board", run.plan.run_id), with_earlier)


def board(visit: Visit) -> orjson.Fragment:
    found = _board(visit)
    return visit.library.kept(("view", found), lambda: orjson.Fragment(orjson.dumps(found.view(MOST_CELLS))))


def rows(visit: Visit) -> list[tuple[str, View]]:
    """`at` has the cases' places in the board, since their ids could be too long for an address."""
    found, places = _board(visit), visit["at"].split(",")[:MOST_ROWS]
    if not all(place.isdecimal() and len(place) < 10 and int(place) < len(found.ranked) for place in places):
        raise InputError("These cases are not in this run. Reload the page.")
    return list(found.rows(found.ranked.gather(list(map(int, places))).to_list(), visit.reader).items())


def search(visit: Visit) -> list[str]:
    return _board(visit).search(visit["q"][:200], visit.reader)


def case(visit: Visit) -> View:
    found, case_id = _board(visit), visit["case"]
    if case_id not in found.ranked:
        raise InputError("This run has no such case.")
    detail = found.details({case_id: AMPLE_ROOM}, visit.reader)[case_id]
    visit.showing(detail["case"])
    return detail


def case_history(visit: Visit) -> list[View]:
    """How the case fared in the eval's latest runs. It has no text, so it may be a holdout case's."""
    library, points = visit.library, visit.library.points(visit["eval"])[-RUNS_OF_A_CASE:]
    files = {key: size for point in points for key, size in library.store.files(ANSWERS, point.run_id).items()}
    answers = library.store.read_files(
        ANSWERS, files, ["run_id", "system", "outcome"], pl.col("case_id") == visit["case"]
    )
    counts = {"passed": "pass", "failed": "fail", "missing": "missing"}
    outcomes = answers.group_by("run_id", "system", maintain_order=True).agg(
        **{name: (pl.col("outcome") == outcome).sum() for name, outcome in counts.items()}
    )
    return [
        {"run": point.run_id, "at": point.at, "systems": own.drop("run_id").to_dicts()}
        for point in reversed(points)
        if (own := outcomes.filter(run_id=point.run_id)).height
    ]


def attachment(visit: Visit) -> web.Response:
    """Only one that this person has been shown, so never a holdout case's."""
    about = visit.library.shown_attachments.get((visit.person, visit["sha256"]))
    if not about:
        raise InputError("This attachment is no longer at hand. Reload the page that shows it.")
    found = Attachment(**about)
    found.read_from(visit.library.store)
    return web.Response(body=found.read(), content_type=found.media_type)
