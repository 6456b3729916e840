"""Phrases that every output of a run shares."""

from assay.core.errors import listed
from assay.core.formatting import counted, dollars, percent, seconds
from assay.core.metrics import ALL, MEAN, OVER_REPEATS
from assay.results.compare.paired import SIGNIFICANCE
from assay.results.record.summary import Comparison, Finding, Summary, SystemSummary

UNCALIBRATED = "uncalibrated: the judge has not been measured against people, so judged figures may be wrong"


def facts(summary: Summary) -> str:
    systems = summary.systems.values()
    scored, answers = sum(s.scored for s in systems), sum(s.answers for s in systems)
    parts = [
        f"{scored:,} of {answers:,} answers scored",
        f"set v{summary.set.number}, {counted(summary.cases_run, 'case')}",
    ]
    if summary.spent is not None:
        is_whole = all(s.cost is not None for s in systems) or bool(summary.reused_from or summary.reused)
        parts.append(dollars(summary.spent) + ("" if is_whole else " known"))
        parts[-1] += f" ({dollars(summary.judge.cost)} for calibration)" if summary.judge.cost else ""
    return " · ".join([*parts, seconds(summary.duration)])


def cautions(summary: Summary) -> list[str]:
    """What limits the meaning of this run's figures."""
    said = [UNCALIBRATED] if summary.uncalibrated else []
    if summary.judge.state == "refused" and summary.verdict == "fail":
        said.append(summary.judge.reason)
    if summary.partial:
        which = (
            f"the cases tagged {' or '.join(summary.tags)}" if summary.tags else f"{summary.cases_run:,} of the cases"
        )
        said.append(f"partial: only {which} were run")
    if reused := summary.reused:
        what = f"{counted(reused.answers, 'answer')} and {counted(reused.judgements, 'judgement')}"
        age = f", up to {seconds((summary.started_at - reused.oldest).total_seconds())} old" if reused.oldest else ""
        said.append(f"reused: {what}{age}")
    if dropped := [name for name, system in summary.systems.items() if system.dropped]:
        said.append(f"partial: the race dropped {counted(len(dropped), 'system')}, whose figures are of fewer cases")
    elif summary.stopped_early:
        said.append(f"stopped early: {counted(summary.cases_run, 'case')} of {summary.set.cases:,} settled the verdict")
    rulings = [ruling for system in summary.systems.values() for ruling in system.rulings]
    for name, system in summary.systems.items():
        whose = f"{name}: " if len(summary.systems) > 1 else ""
        said += [whose + r.reason for r in system.rulings if r.is_caution and r.reason != summary.reason][:3]
    if untested := dict.fromkeys(ruling.reason for ruling in rulings if ruling.verdict == "untested"):
        said.append(f"untested: {'; '.join(untested)}")
    return said


def finding_text(finding: Finding, summary: Summary) -> str:
    return f"{finding.system}: {finding.message}" if finding.system and len(summary.systems) > 1 else finding.message


def points(delta: float | None) -> str:
    return "–" if delta is None else f"{round(delta * 100, 1) + 0:+g}"


def mean_change(comparison: Comparison, name: str) -> str:
    shown, ends = comparison.declared[name].format, comparison.mean_changes.get(name)
    delta = comparison.metrics[name].delta or 0
    return "+" * (delta >= 0) + shown(delta) + (f" ({shown(ends[0])} to {shown(ends[1])})" if ends else "")


def movement(comparison: Comparison) -> str:
    """As in `8 broke, 1 fixed (p = 0.04); 6 of the 8 are tagged refunds`."""
    if not comparison.n:
        return "no case has a pass or fail on both sides"
    broke, fixed = len(comparison.broke), len(comparison.fixed)
    p = f"p = {comparison.p:.2g}"
    if comparison.rerun_p is not None and comparison.p >= SIGNIFICANCE:
        p = f"p = {comparison.rerun_p:.2g} against rerun noise"
    text = f"{broke:,} broke, {fixed:,} fixed ({p})" if broke or fixed else "no case broke or was fixed"
    if comparison.broke_mostly:
        tag, count = comparison.broke_mostly
        text += f"; {count:,} of the {broke:,} are tagged {tag}"
    if others := [tag for tag in comparison.worse_tags if tag not in (comparison.broke_mostly or ())]:
        text += f"; worse for {listed(others)}"
    if comparison.left_out:
        text += f"; compared on the {counted(comparison.n, 'unchanged case')}, leaving out {comparison.left_out:,}"
    return text


def sensitivity(comparison: Comparison) -> str:
    if comparison.smallest_visible is None:
        return f"{counted(comparison.n, 'case')} {'is' if comparison.n == 1 else 'are'} too few to show any change"
    return f"a change of about {percent(comparison.smallest_visible, 0)[:-1]} points or more would hold beyond this set"


def telling_metrics(system: SystemSummary) -> list[str]:
    """Those that are gated or say something: a run without repeats, prices or boundaries shows none of their rows."""
    gated = {ruling.metric for ruling in system.rulings if ruling.slice == ALL}
    quiet = {"pass_any", "unstable", "violations", "latency_p95", "first_token_p95"}
    if system.trials == 1 or system.metrics["pass_all"].value == system.metrics["pass_rate"].value:
        quiet.add("pass_all")
    return [
        name
        for name, figure in system.metrics.items()
        if name in gated
        or name == "pass_rate"
        or not (
            name in quiet
            or OVER_REPEATS.fullmatch(name)
            or (figure.value is None and not figure.missing and f"{name}.{MEAN}" in system.metrics)
            or (figure.value is None and name.startswith(("cost_per", "latency_")))
        )
    ]
