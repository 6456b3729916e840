"""The screens of all evals, and of one eval over time."""

from collections.abc import Sequence

import orjson
from pydantic import Field

from assay.calibration.labels import LONGEST_NOTE
from assay.calibration.second_look import latest_calibration
from assay.core.errors import InputError
from assay.core.metrics import RATE
from assay.production.monitoring.incidents import acknowledge, read_incidents
from assay.report.history import RunPoint, series_of, trend_view, workflow_view
from assay.report.readable import View
from assay.store.store import Store
from assay.web.visit import Form, Visit

RUNS_IN_GLANCE, RUNS_IN_CHART, RUNS_IN_PAGE, ENDED_ALERTS = 30, 400, 25, 10


def glance(visit: Visit) -> list[View]:
    library, points = visit.library, visit.library.points()
    lasting = [incident.opening for incident in read_incidents(library.store) if not incident.ending]
    views = []
    for name in library.eval_names(points):
        own = [point for point in points if point.eval == name]
        full = next((point for point in reversed(own) if point.is_full), None)
        views.append(
            {
                "name": name,
                "latest": full and _run_row(full),
                "runs": len(own),
                "trend": full and trend_view(own[-RUNS_IN_GLANCE:], "pass_rate", list(full.readings)),
                "alerts": [opening.kind for opening in lasting if opening.eval == name],
                "judge": _judge(library.store, name, own),
            }
        )
    return views


def _judge(store: Store, name: str, points: Sequence[RunPoint]) -> View:
    """The latest run says whether its judge was trusted, unless a judge has been measured since."""
    calibration, state = latest_calibration(store, name), points[-1].judge if points else "no_judge"
    if calibration and (not points or calibration["at"] > points[-1].at) and state != "uncalibrated":
        state = "calibrated" if calibration["trusted"] else "refused"
    if not calibration or state == "no_judge":
        return {"state": state}
    criteria = [
        {"name": criterion} | {key: figures.get(key) for key in ("n", "kappa", "table", "people", "shortfall")}
        for criterion, figures in orjson.loads(calibration["criteria"]).items()
    ]
    return {"state": state, "criteria": criteria} | {key: calibration[key] for key in ("model", "at", "min_kappa")}


def _run_row(point: RunPoint) -> View:
    rates = sorted(own["pass_rate"].figure.value or 0 for own in point.readings.values() if "pass_rate" in own)
    facts = ("run_id", "at", "trigger", "verdict", "reason", "proviso", "is_full")
    return {name: getattr(point, name) for name in facts} | {
        "systems": list(point.readings),
        "rate": " to ".join(dict.fromkeys(map(RATE.format, rates[:1] + rates[-1:]))),
    }


def one_eval(visit: Visit) -> View:
    library, name = visit.library, visit["eval"]
    every = library.points()
    if name not in library.eval_names(every):
        raise InputError("This store has no such eval.")
    points, incidents = [point for point in every if point.eval == name], read_incidents(library.store, name)
    full = next((point for point in reversed(points) if point.is_full), None)
    ended = [incident for incident in incidents if incident.ending][-ENDED_ALERTS:]
    page = visit.number("page", 10**6) or 0
    return {
        "name": name,
        "latest": full and _run_row(full),
        "judge": _judge(library.store, name, points),
        "alerts": [each.document() for each in [*ended, *(i for i in incidents if not i.ending)][::-1]],
        "series": series_of(points[-RUNS_IN_GLANCE:][::-1]),
        "trend": points and _trend(points, visit.query.get("series") or "pass_rate"),
        "runs": list(map(_run_row, points[::-1][page * RUNS_IN_PAGE :][:RUNS_IN_PAGE])),
        "total": len(points),
        "page_size": RUNS_IN_PAGE,
    }


def workflow(visit: Visit) -> View:
    return workflow_view(visit.library.store, visit["eval"])


def _trend(points: Sequence[RunPoint], series: str) -> View:
    systems = dict.fromkeys(name for point in points[-RUNS_IN_GLANCE:][::-1] for name in point.readings)
    return trend_view(points[-RUNS_IN_CHART:], series, list(systems)) | {"earlier": len(points[:-RUNS_IN_CHART])}


def run_choices(visit: Visit) -> list[View]:
    """For choosing the two sides of a comparison."""
    return list(map(_run_row, visit.library.points(visit["eval"])[::-1]))


class Acknowledgement(Form):
    incident: str = Field(pattern="^[0-9a-f]{12}$")
    note: str = Field(max_length=LONGEST_NOTE)


def acknowledge_alert(visit: Visit) -> View:
    form = visit.form(Acknowledgement)
    return acknowledge(visit.library.store, form.incident, form.note.strip(), visit.person.name).document()
