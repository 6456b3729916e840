"""Which fields go wrong, and how confident a system must be before its values can go unchecked."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import polars as pl

from assay.core.formatting import percent
from assay.core.metrics import RATE, SLACK
from assay.evals.checks.fields import DEFAULT_PRECISION, EXPECTED, GIVEN, Fields
from assay.results.record.reader import IS_DEV
from assay.results.record.stored import RunRecord
from assay.results.record.summary import Finding, Summary
from assay.results.run_spec import RunSpec
from assay.store.tables import ANSWERS, SCORES

CURVE_POINTS = 10
_ITEMS = pl.List(pl.Struct({"field": pl.String, "result": pl.String, "confidence": pl.Float64}))


def by_field(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    for name in _checks(run):
        for system in summary.systems:
            counts: dict[str, Counter[str]] = defaultdict(Counter)
            for field, result, count in _values(record, system, name).group_by("field", "result").len().iter_rows():
                counts[field][result] = count
            if counts:
                yield _field_finding(name, system, counts)


def _field_finding(name: str, system: str, counts: dict[str, Counter[str]]) -> Finding:
    figures = {field: _figures(counts[field]) for field in sorted(counts)}
    weakest_first = sorted(figures, key=lambda field: -(figures[field]["wrong"] or 0))
    total = _figures(sum(counts.values(), Counter()))
    message = f"{name}: {total['right']:,} values right, {total['wrong']:,} wrong, {total['abstained']:,} abstained"
    rows = [
        [field, *(RATE.format(v) if key in ("precision", "recall") else f"{v:,}" for key, v in figures[field].items())]
        for field in weakest_first
    ]
    return Finding(
        kind="fields",
        level="insight",
        system=system,
        message=message + (f"; most often wrong: {weakest_first[0]}" if total["wrong"] else ""),
        table=[["field", *total], *rows],
        data={"scorer": name, "fields": figures},
    )


def _figures(counts: Counter[str]) -> dict[str, float | None]:
    given, expected = (sum(counts[result] for result in results) for results in (GIVEN, EXPECTED))
    return {
        "precision": counts["right"] / given if given else None,
        "recall": counts["right"] / expected if expected else None,
        "right": counts["right"],
        "wrong": given - counts["right"],
        "abstained": counts["abstained"],
    }


def confidence_cut_off(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    """Over the values of a `fields` check, or without one over whole answers."""
    checks, result = _checks(run), pl.col("result")
    for system in summary.systems:
        for name, check in checks.items():
            values = _values(record, system, name).filter(result != "empty")
            rows = values.select(pl.when(result.is_in(GIVEN)).then("confidence"), passed=result == "right")
            yield from _cut_off(system, f"{name}: ", "values", rows, check.target_precision)
        if not checks:
            columns = [pl.col("confidence").cast(pl.Float64, strict=False), pl.col("passed")]
            rows = record.read(ANSWERS, columns, system, IS_DEV & pl.col("passed").is_not_null())
            yield from _cut_off(system, "", "answers", rows, DEFAULT_PRECISION)


def _cut_off(system: str, prefix: str, unit: str, rows: pl.DataFrame, target: float) -> Iterator[Finding]:
    # Equal confidences stay together, since no cut-off can part them.
    steps = rows.drop_nulls("confidence").group_by(cut_off="confidence").agg(kept=pl.len(), right=pl.sum("passed"))
    if steps.is_empty():
        return
    kept = pl.col("kept").cum_sum()
    curve = steps.sort("cut_off", descending=True).select(
        "cut_off", precision=pl.col("right").cum_sum() / kept, coverage=kept / rows.height, kept=kept
    )
    reaching = curve.filter(pl.col("precision") >= target - SLACK).tail(1)
    best = reaching.row(0, named=True) if reaching.height else None
    if best:
        message = (
            f"confidence ≥ {best['cut_off']} gives {percent(best['precision'])} precision and keeps "
            f"{percent(best['coverage'])} of the {unit} ({best['kept']:,}). Confirm it on other cases."
        )
    else:
        message = f"no confidence cut-off reaches {percent(target)} precision."
    shown = pl.concat([curve.gather_every(-(-curve.height // CURVE_POINTS)), curve.tail(1), reaching])
    points = shown.unique("cut_off").sort("cut_off", descending=True)
    table = [[str(at), percent(precision), percent(share), f"{n:,}"] for at, precision, share, n in points.iter_rows()]
    yield Finding(
        kind="confidence",
        level="insight",
        system=system,
        message=prefix + message,
        table=[["confidence ≥", "precision", "coverage", unit], *table],
        data={"target": target, "best": best, "curve": points.to_dicts()},
    )


def _checks(run: RunSpec) -> dict[str, Fields]:
    return {name: scorer for name, scorer in run.scorers.items() if isinstance(scorer, Fields)}


def _values(record: RunRecord, system: str, scorer: str) -> pl.DataFrame:
    """A row for each field of each answer."""
    where = IS_DEV & (pl.col("scorer") == scorer) & pl.col("details").is_not_null()
    items = record.read(SCORES, [pl.col("details").str.json_decode(_ITEMS)], system, where)
    return items.explode("details", empty_as_null=False).unnest("details")
