"""One scorer on one answer, without a run."""

from pathlib import Path

from assay.evals.cases.case import Case
from assay.evals.checks import CHECKS
from assay.evals.scorer import Setup
from assay.evals.sources import Sources
from assay.evals.systems.reported import read_returned


def score(config, answer, locale=None, **case):
    case = Case(**{"id": "a", "input": "q"} | case)
    check = CHECKS[config["type"]].model_validate(config)
    check.prepare(Setup(Sources(Path()), locale, [case]))
    assert check.applies(case)
    return check.run(case, read_returned(answer))


def finding(result, kind, system=None):
    (found,) = (f for f in result.summary.findings if f.kind == kind and system in (None, f.system))
    return found


def values(result, system="app"):
    return {name: figure.value for name, figure in result.summary.systems[system].metrics.items()}


def by_case(result, scorer, column="status"):
    return dict(result.scores.filter(scorer=scorer).select("case_id", column).iter_rows())
