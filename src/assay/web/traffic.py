"""The screens of logged traffic: its figures by day, the requests behind them, and making a case of one."""

import threading
from datetime import date, timedelta

import polars as pl
from pydantic import Field

from assay.core.errors import InputError
from assay.core.metrics import rate
from assay.evals.cases.case import Case
from assay.production.feedback.promotion import Choices, lacking_variables, promote
from assay.production.logs.batches import batch_name
from assay.production.logs.requests import FEEDBACK_KINDS
from assay.production.logs.similar import Holdout
from assay.production.logs.traffic import KEY, StoredRequest, Traffic
from assay.report.readable import View, answer_view, case_view, score_view
from assay.results.record.reader import holdout_in, latest_set_files
from assay.store.log_tables import FEEDBACK, TRAFFIC, TRAFFIC_JUDGEMENTS, TRAFFIC_SCORES
from assay.web.visit import Form, Visit

SHOWN_DAYS, PAGE, LONGEST_TEXT = timedelta(days=180), 50, 20_000
MOST_MISSING = 0.1
_IDENTITY = ["batch_id", KEY]
_KINDS = {
    "all": pl.lit(True),
    "failed": pl.col("failed"),
    "errors": pl.col("status") == "error",
    "crossed": pl.col("crossed"),
    **{kind: pl.col(kind) for kind in FEEDBACK_KINDS},
    "feedback": pl.any_horizontal(*FEEDBACK_KINDS),
}
_promoting = threading.Lock()


def _index(visit: Visit) -> pl.DataFrame:
    """A row for each recent request, without its text."""
    store, name = visit.library.store, visit["eval"]
    files = {table.name: store.files(table, name) for table in (TRAFFIC, TRAFFIC_SCORES, TRAFFIC_JUDGEMENTS, FEEDBACK)}

    def read() -> pl.DataFrame:
        rows = store.read_files(TRAFFIC, files[TRAFFIC.name], [*_IDENTITY, "at", "status", "outcome"])
        rows = rows.filter(pl.col("at") > pl.col("at").max() - SHOWN_DAYS)
        later = store.read_files(TRAFFIC_JUDGEMENTS, files[TRAFFIC_JUDGEMENTS.name], [*_IDENTITY, "outcome", "at"])
        if later.height:
            rows = rows.update(later.sort("at").unique(_IDENTITY, keep="last").drop("at"), on=_IDENTITY)
        has_failed = (pl.col("status") == "fail") & (pl.col("role") != "measure")
        failures = store.read_files(TRAFFIC_SCORES, files[TRAFFIC_SCORES.name], [*_IDENTITY, "role"], has_failed)
        feedback = store.read_files(FEEDBACK, files[FEEDBACK.name], [KEY, "kind"])
        rows = rows.join(
            failures.group_by(_IDENTITY).agg(crossed=(pl.col("role") == "boundary").any()), on=_IDENTITY, how="left"
        )
        return rows.with_columns(
            pl.col("crossed").fill_null(False),
            # One that was not drawn for the judge has no outcome, but may have failed a check.
            failed=pl.col("crossed").is_not_null() | pl.col("outcome").eq_missing("fail"),
            day=pl.col("at").dt.date(),
            **{kind: pl.col(KEY).is_in(feedback.filter(kind=kind)[KEY].implode()) for kind in FEEDBACK_KINDS},
        )

    return visit.library.kept(("traffic", name, hash(tuple(key for own in files.values() for key in own))), read)


def days(visit: Visit) -> list[View]:
    counts = {name: wanted.sum() for name, wanted in _KINDS.items() if name != "all"}
    counts |= {name: (pl.col("outcome") == name).sum() for name in ("pass", "fail", "missing")}
    rows = _index(visit).group_by("day").agg(all=pl.len(), **counts).sort("day").to_dicts()
    for row in rows:
        # An answer that fails a check needs no judge, so without the judge only failures would be left.
        scored = row["pass"] + row["fail"]
        shares = {"pass_rate": (row["pass"], scored if row["missing"] <= MOST_MISSING * scored else 0)}
        shares |= {name: (row[name], row["all"]) for name in ("errors", "feedback")}
        row["rates"] = {
            name: vars(figure) | {"text": figure.format()} for name in shares if (figure := rate(*shares[name])).n
        }
    return rows


def _holdout(visit: Visit) -> Holdout:
    """That of the latest stored set, and of the eval's files as they are now."""
    library, name = visit.library, visit["eval"]
    files = latest_set_files(library.store, name)
    on_disk = library.cases_on_disk(name) if library.eval_path(name) else []
    return Holdout([*library.kept(("holdout", *files), lambda: holdout_in(library.store, files)), *on_disk])


def requests(visit: Visit) -> View:
    if (show := visit.query.get("show") or "all") not in _KINDS:
        raise InputError("This address names no kind of request. Choose one from the list.")
    rows = _index(visit).filter(_KINDS[show])
    if day := visit.query.get("day"):
        try:
            rows = rows.filter(day=date.fromisoformat(day))
        except ValueError:
            raise InputError("`day` in this address is no date. Write it as 2026-03-01.") from None
    start = (visit.number("page", 10**6) or 0) * PAGE
    page = rows.top_k(start + PAGE, by=["at", KEY]).sort("at", KEY, descending=True).slice(start)
    store, hidden, batches = visit.library.store, _holdout(visit), set(page["batch_id"])
    files = {key: size for key, size in store.files(TRAFFIC, visit["eval"]).items() if batch_name(key) in batches}
    texts = store.read_files(
        TRAFFIC, files, [*_IDENTITY, "request_id", "input", "output"], pl.col(KEY).is_in(page[KEY].implode())
    )
    views = page.join(texts.unique(_IDENTITY), on=_IDENTITY, maintain_order="left").to_dicts()
    for view in views:
        case = Case(input=view["input"])
        view |= {"input": case.question[:200], "output": (view["output"] or "")[:200]}
        view |= {"input": None, "output": None} if hidden.covers(case) else {}
    return {"total": rows.height, "page_size": PAGE, "requests": views}


def _shown_request(visit: Visit, traffic: Traffic) -> StoredRequest:
    if batch_id := visit.query.get("batch"):
        found = next(traffic.whole(batch_id, [visit["request"]]), None)
    else:
        found = traffic.find(visit["request"])
    if not found:
        raise InputError("The logs have no such request. It may have been deleted.")
    if _holdout(visit).covers(found.case):
        raise InputError("This request is also a holdout case, so its text stays hidden.")
    return found


def request(visit: Visit) -> View:
    traffic = Traffic(visit.library.store, visit["eval"])
    found = _shown_request(visit, traffic)
    about, has_file = traffic.inspected(found), bool(visit.library.eval_path(visit["eval"]))
    facts = {name: about[name] for name in ("status", "outcome", "served_model", "cost", "latency")}
    return {name: about[name] for name in (KEY, "request_id", "at", "place", "feedback")} | {
        "case": case_view(found.case),
        "answer": answer_view(found.answer) | facts | {"scores": list(map(score_view, about["scores"]))},
        "can_promote": has_file,
        "lacking": lacking_variables(visit.library.cases_on_disk(visit["eval"]), found.case.variables)
        if has_file
        else [],
    }


class NewCase(Form):
    expected: str = Field(max_length=LONGEST_TEXT)
    criterion: str = Field(max_length=LONGEST_TEXT)
    tags: list[str] = Field(max_length=20)
    variables: dict[str, str]


def make_case(visit: Visit) -> View:
    form, store, file = visit.form(NewCase), visit.library.store, visit.library.eval_file(visit["eval"])
    key = _shown_request(visit, Traffic(store, visit["eval"])).row[KEY]
    expected, criteria = ([text.strip()] if text.strip() else [] for text in (form.expected, form.criterion))
    with _promoting, file.sources.resources:
        case = promote(
            store, file, key, Choices(None, None, expected, criteria, form.tags, form.variables, visit.person.name)
        )
    return {"case_id": case.id, "file": file.eval.case_files[-1]}
