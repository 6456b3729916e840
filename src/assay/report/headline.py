"""A run's verdict for a reader who knows neither its metrics nor statistics."""

from assay.core.formatting import counted, percent
from assay.core.metrics import ALL, HOLDOUT, LATENCIES, OVER_REPEATS
from assay.results.record.summary import Ruling, Summary, SystemSummary

MOST_NAMED = 3


def headline(summary: Summary) -> str:
    systems = summary.systems
    deciding = [name for name, system in systems.items() if system.verdict == summary.verdict] or list(systems)
    if summary.verdict == "incomplete":
        return f"This run can't say whether the requirements are met, because {_why_open(summary)}."
    if summary.verdict == "fail":
        system = systems[deciding[0]]
        faults = [_fault(ruling, system) for ruling in system.rulings if ruling.verdict == "fail"]
        subject = deciding[0] if len(systems) > 1 else "The system"
        return f"{subject} does not meet the requirements: {faults[0] if faults else system.reason}."
    if summary.verdict == "ungated":
        return f"No requirement was set, so nothing passed or failed: {_acceptable(list(systems.values()))}."
    is_all = not summary.partial and all(r.verdict != "untested" for s in systems.values() for r in s.rulings)
    subject = _systems(deciding, "meets", "meet") if len(systems) > 1 else "The system meets"
    which = "the requirements" if is_all else "the requirements that were tested"
    return f"{subject} {which}: {_acceptable([systems[name] for name in deciding])}."


def context(summary: Summary) -> str:
    """What the reader must also know before acting on the headline."""
    systems, said = summary.systems, []
    if len(systems) > 1 and summary.verdict in ("fail", "incomplete"):
        failed, passed = ([name for name, s in systems.items() if s.verdict == v] for v in ("fail", "pass"))
        said += [f"{_systems(failed[1:], 'falls', 'fall')} short too."] if failed[1:] else []
        said += [f"{_systems(passed, 'meets', 'meet')} them."] if passed else []
    for verdict in ("worse", "better"):
        if moved := [name for name, s in systems.items() if s.comparison and s.comparison.verdict == verdict]:
            subject = _systems(moved, "does", "do") if len(systems) > 1 else "It does"
            said.append(f"{subject} clearly {verdict} than in the run chosen as the baseline.")
    part = f" of {summary.set.cases:,}" if summary.cases_run < summary.set.cases else ""
    said.append(f"This rests on {summary.cases_run:,}{part} test case{'s' * (summary.set.cases != 1)}.")
    if any(HOLDOUT in system.slices for system in systems.values()):
        said.append("Some of them are the holdout, which is kept back for a final test and has figures of its own.")
    said += filter(None, [summary.proviso])
    if _is_close(summary):
        said.append("It is a close call: another sample of cases could have gone the other way.")
    if summary.verdict != "incomplete" and (lacking := _lacking(summary)):
        said.append(f"{lacking}.")
    if summary.uncalibrated:
        said.append("An AI judged the answers, and nobody has checked yet that it agrees with people.")
    return " ".join(said)


def _is_close(summary: Summary) -> bool:
    """One close ruling could overturn a pass, but a fail stands on any that is clear."""
    close = [r.within_noise for s in summary.systems.values() for r in s.rulings if r.verdict == summary.verdict]
    return {"pass": any(close), "fail": bool(close) and all(close)}.get(summary.verdict, False)


def _systems(names: list[str], singular: str, plural: str) -> str:
    if len(names) == 1:
        return f"{names[0]} {singular}"
    if len(names) > MOST_NAMED:
        return f"{len(names):,} systems {plural}"
    return f"{', '.join(names[:-1])} and {names[-1]} {plural}"


def _acceptable(systems: list[SystemSummary]) -> str:
    rates = sorted(rate for system in systems if (rate := system.metrics["pass_rate"].value) is not None)
    if not rates:
        return "no answer was rated as right or wrong"
    return f"{' to '.join(dict.fromkeys(map(percent, (rates[0], rates[-1]))))} of the answers were acceptable"


def _why_open(summary: Summary) -> str:
    if summary.judge.state == "refused":
        return "the AI that judges the answers has not been shown to agree with people"
    return _lacking(summary) or "results that are needed to decide are missing"


def _lacking(summary: Summary) -> str | None:
    answers = sum(system.answers for system in summary.systems.values())
    if missing := answers - sum(system.scored for system in summary.systems.values()):
        return f"{missing:,} of {counted(answers, 'answer')} could not be obtained or scored"
    return None


def _fault(ruling: Ruling, system: SystemSummary) -> str:
    if ruling.rule == "boundary" or ruling.metric == "violations":
        return "it broke a rule that must never be broken"
    if ruling.rule == "old_fault":
        return "a mistake that had been fixed is back"
    where = {ALL: "", HOLDOUT: "on the cases kept back for a final test, "}.get(
        ruling.slice, f"on the “{ruling.slice.partition(':')[2]}” cases, "
    )
    return where + _shortfall(ruling, system)


def _shortfall(ruling: Ruling, system: SystemSummary) -> str:
    is_relative = ruling.rule not in ("min", "max")
    if ruling.metric == "cost_per_case":
        return "its cost has risen more than is allowed" if is_relative else "its cost is outside the limit"
    if ruling.metric in LATENCIES:
        return "it has slowed more than is allowed" if is_relative else "its time to answer is outside the limit"
    if ruling.metric in ("pass_all", "pass_any", "unstable") or OVER_REPEATS.fullmatch(ruling.metric):
        return "it is not reliable enough when asked the same thing again"
    figures = system.metrics if ruling.slice == ALL else system.slices.get(ruling.slice, {})
    rate = figures["pass_rate"].value if "pass_rate" in figures else None
    if ruling.metric != "pass_rate" or rate is None or ruling.rule == "max":
        return "it got worse on a required check" if is_relative else "it falls short on a required check"
    if is_relative:
        return f"it got worse, and now {percent(rate)} of its answers are acceptable"
    _, required, *confidence = ruling.needs.split()
    if confidence:
        return f"{percent(rate)} of its answers were acceptable, too few to be sure of the required {required}"
    shown = percent(rate, 4) if percent(rate) == required else percent(rate)
    return f"{shown} of its answers were acceptable, and {required} is required"
