"""The alerts from logs: each measure's new requests are tested against its history, which one file keeps."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import get_args

import polars as pl

from assay.core.errors import listed
from assay.core.formatting import counted, percent, seconds
from assay.core.masking import excerpt
from assay.core.models import Record
from assay.core.stats.shares import (
    ALPHA,
    MOST_PERIODS_TO_RECOVER,
    Period,
    Rise,
    find_recovery,
    find_rise,
    share_of,
    trimmed,
)
from assay.production.logs.batches import batch_name, part_name
from assay.production.logs.ingest import RECENT
from assay.production.logs.traffic import Traffic
from assay.production.monitoring.incidents import Reading, Subject
from assay.production.monitoring.measures import ERRORS, Kind, Measure, Tally, measures_of, tally_batches
from assay.results.run_spec import RunSpec
from assay.store.log_tables import TRAFFIC_JUDGEMENTS
from assay.store.schema import path_part

KINDS: tuple[Kind, ...] = get_args(Kind)
# Clocks differ, and logs come late.
_SLACK = timedelta(days=1)
_ALL_CLEAR = {
    "traffic_boundary": "New requests crossed no boundary.",
    "traffic_errors": "The logs are coming, and are read and scored again.",
}


class Series(Record):
    kind: Kind
    basis: str = ""
    normal: list[Period] = []
    # While it alarms: what began it, what its notice said, and the latest periods since.
    rise: Rise | None = None
    message: str = ""
    since: list[Period] = []
    # Feedback that was read without any request, and counts with the next.
    waiting: int = 0
    # Of a boundary: the time of the newest request that crossed it.
    crossed_at: datetime | None = None

    def add(self, period: Period, limit: float | None, alpha: float) -> None:
        if self.rise:
            self.since = [*self.since, period][-MOST_PERIODS_TO_RECOVER:]
            if size := find_recovery(self.rise, self.since):
                self.normal, self.rise, self.since = [*self.normal, *self.since[-size:]], None, []
        elif found := find_rise([*self.normal, period], limit, alpha):
            # A lasting rise must not become normal, so its periods leave the history.
            self.rise, self.normal = found[0], self.normal[: len(self.normal) + 1 - found[1]]
        else:
            self.normal = trimmed([*self.normal, period])


class State(Record):
    at: datetime | None = None
    baseline: str | None = None
    # The recent batches and later judgings that have been counted.
    seen: list[str] = []
    newest_request: datetime | None = None
    series: dict[str, Series] = {}


class TrafficWatch:
    def __init__(self, run: RunSpec) -> None:
        self._run, self._key = run, f"traffic_watch/{path_part(run.plan.eval)}.json"
        self.state = State.model_validate_json(run.store.objects.read(self._key) or "{}")

    def save(self) -> None:
        """After its readings are recorded, so that a pass which dies before that is made up for by the next."""
        self._run.store.objects.write(self._key, self.state.model_dump_json().encode())

    def readings(self, faults: list[str]) -> dict[Subject, Reading]:
        """`faults` say which logs could not be read."""
        run, state, now = self._run, self.state, datetime.now(UTC)
        if not run.eval.monitor.logs:
            return {(kind, None): Reading("void", "The eval has no logs any more.") for kind in KINDS}
        traffic, measures = Traffic(run.store, run.plan.eval), measures_of(run.eval, run.plan.scorers)
        new, judged_later = self._unseen(traffic, now)
        tallies = tally_batches(traffic, new, measures)
        late = tally_batches(traffic, judged_later, measures)
        had = {kind: self._alarms(kind) for kind in KINDS}
        self._start_anew_where_due(measures)
        voided = {kind for kind in KINDS if had[kind] and not self._alarms(kind)}
        # The measures share the chance of a false alarm. Those that count the same, or nothing, add none.
        varying = {tuple(tally.periods) for name, tally in tallies.items() if name in measures and tally.bad.total()}
        alpha = ALPHA / max(1, len(varying))
        over: dict[Kind, list[str]] = defaultdict(list)
        for name, measure in measures.items():
            series, tally = state.series[name], tallies[name]
            if measure.kind == "traffic_boundary":
                _follow_boundary(series, name, late[name] if name in run.criteria else Tally(), tally)
            elif tally.missing <= run.eval.monitor.max_errors * (tally.missing + tally.rows.total()):
                is_feedback = measure.kind == "feedback"
                periods = _feedback_periods(series, tally, tallies[ERRORS]) if is_feedback else tally.periods
                over[measure.kind] += _follow(series, measure, periods, tally, alpha)
        faults = [*faults[:3], *self._silence(traffic, new, now)]
        state.at, state.baseline = now, run.plan.baseline
        readings: dict[Subject, Reading] = {}
        for kind in KINDS:
            alarms = self._alarms(kind)
            alarms += faults if kind == "traffic_errors" else []
            if alarms:
                readings[kind, None] = Reading("alert", "\n".join(alarms))
            elif kind in voided:
                readings[kind, None] = Reading("void", "A new baseline was pinned, or a scorer changed.")
            elif over[kind] and not had[kind]:
                readings[kind, None] = Reading("news", "\n".join([*over[kind], "That is over by now."]))
            else:
                readings[kind, None] = Reading("clear", _ALL_CLEAR.get(kind) or self._levels(measures, kind))
        return readings

    def _unseen(self, traffic: Traffic, now: datetime) -> tuple[list[str], list[str]]:
        """The batches that are new to the monitor, whoever read them, and the older ones that were judged since."""
        since = self.state.at - _SLACK if self.state.at else now - RECENT
        recent = traffic.batches.filter(pl.col("at") >= since)["batch_id"].to_list()
        judgings = list(map(part_name, traffic.store.files(TRAFFIC_JUDGEMENTS, traffic.eval)))
        judgings = [name for name in judgings if name.partition(".")[2] >= f"{since:%Y%m%dT%H%M%S}"]
        seen, self.state.seen = set(self.state.seen), [*recent, *judgings]
        new = [batch_id for batch_id in recent if batch_id not in seen]
        return new, sorted({batch_name(name) for name in judgings if name not in seen} - set(new))

    def _start_anew_where_due(self, measures: dict[str, Measure]) -> None:
        """A pin accepts the level that alarms. It keeps any other history, since a release is what logs must judge."""
        is_pinned = self.state.at and self._run.plan.baseline not in (None, self.state.baseline)
        kept = {
            name: series
            for name, series in self.state.series.items()
            if name in measures and (series.kind, series.basis) == (measures[name].kind, measures[name].basis)
            if not (is_pinned and series.rise and not series.rise.is_past_limit)
        }
        self.state.series = {name: kept.get(name) or Series(kind=m.kind, basis=m.basis) for name, m in measures.items()}

    def _alarms(self, kind: Kind) -> list[str]:
        return [series.message for series in self.state.series.values() if series.kind == kind and series.message]

    def _levels(self, measures: dict[str, Measure], kind: Kind) -> str:
        levels = [
            f"{name.strip('()')} {_written(measure, share_of(normal[-1:]))}"
            for name, measure in measures.items()
            if measure.kind == kind and (normal := self.state.series[name].normal)
        ]
        return f"Back at the usual level: {listed(levels, 8)}."

    def _silence(self, traffic: Traffic, new: list[str], now: datetime) -> list[str]:
        state, longest = self.state, timedelta(hours=self._run.eval.monitor.max_silence_hours)
        with_requests = [batch_id for batch_id in new if batch_id in traffic.batch_ids]
        for batch_id in with_requests or ([] if state.newest_request else traffic.batch_ids[-1:]):
            newest = traffic.requests(batch_id, "at").select(pl.col("at").max()).item()
            state.newest_request = max(newest, state.newest_request or newest)
        state.newest_request = state.newest_request or now
        is_silent = not with_requests and now - state.newest_request > longest
        since, lasted = f"{state.newest_request:%Y-%m-%d %H:%M} UTC", (now - state.newest_request).total_seconds()
        return [f"The logs have had no request for {seconds(lasted)}, since {since}."] * is_silent


def _follow_boundary(series: Series, name: str, late: Tally, new: Tally) -> None:
    """One crossing is an alarm, and only later requests that were all scored and crossed nothing end it."""
    crossed = new if new.bad.total() else late
    if count := crossed.bad.total():
        of = counted(crossed.rows.total(), "logged answer")
        series.message = f"{count:,} of {of} crossed the boundary {name}{_examples(crossed)}."
        series.crossed_at = max(crossed.examples[-1][0], series.crossed_at or crossed.examples[-1][0])
    elif new.rows and not new.missing and new.newest and new.newest >= (series.crossed_at or new.newest):
        series.message = ""


def _follow(series: Series, measure: Measure, periods: list[Period], tally: Tally, alpha: float) -> Iterator[str]:
    """Gives what each alarm said that ended in these periods."""
    for period in periods:
        latest = max([each.day for each in series.normal[-1:] + series.since[-1:]], default=date.min)
        latest = max(latest, series.rise.since) if series.rise else latest
        # An old log that is read late says nothing of today.
        if period.day + _SLACK < latest:
            continue
        series.add(period._replace(day=max(period.day, latest)), measure.limit, alpha)
        if series.rise and not series.message:
            series.message = _rise_text(measure, series.rise, tally)
        elif series.message and not series.rise:
            yield series.message
            series.message = ""


def _feedback_periods(series: Series, feedback: Tally, requests: Tally) -> list[Period]:
    """Feedback counts with the new requests of its day, or else with the latest of them."""
    if not requests.rows:
        series.waiting += feedback.bad.total()
        return []
    counts: Counter[date] = Counter({max(requests.rows): series.waiting})
    for day, count in feedback.bad.items():
        counts[day if day in requests.rows else max(requests.rows)] += count
    series.waiting = 0
    return Tally(requests.rows, counts).periods


def _written(measure: Measure, bad: float) -> str:
    return percent(1 - bad if measure.kind == "traffic_quality" else bad)


def _rise_text(measure: Measure, rise: Rise, tally: Tally) -> str:
    before, now, is_quality = (
        _written(measure, rise.before),
        _written(measure, rise.share),
        measure.kind == "traffic_quality",
    )
    if rise.is_past_limit:
        change = f"is {now}, needs {before}," if is_quality else f"are {now}, where {before} is the most allowed,"
    else:
        change = f"{'fell' if is_quality else 'rose'} from {before} to {now}"
    return f"{measure.title} {change} in {counted(rise.rows, 'request')} since {rise.since}{_examples(tally)}."


def _examples(tally: Tally) -> str:
    return f", as in {listed(excerpt(name, 60) for _, name in tally.examples)}" if tally.examples else ""
