"""Evals whose every result a test dictates."""

from collections import Counter
from threading import Lock

import assay

CHECKS = {"same": {"type": "equals"}}
BOUNDARY = {"no_leak": {"type": "contains", "value": "leak", "negate": True, "role": "boundary"}}
_OUTPUTS = {"P": "right", "F": "wrong", "L": "leak"}


def scripted_system(scripts, cost=None):
    """A script has a letter per trial, and its last repeats: P passes, F fails, L crosses the boundary, E raises."""
    asked, lock = Counter(), Lock()

    def answer(text, variables):
        with lock:
            letter = scripts[int(text)][min(asked[text], len(scripts[int(text)]) - 1)]
            asked[text] += 1
        return {"output": _OUTPUTS[letter], "cost": cost}

    return answer


def scripted_cases(count, **columns):
    """Each column is a function of the case's number."""
    return [
        {"id": f"c{n:03}", "input": str(n), "expected": "right", **{name: of(n) for name, of in columns.items()}}
        for n in range(count)
    ]


def run_scripted(project, scripts, *, cases=None, cost=None, options=None, **config):
    systems = {"s": {"python": scripted_system(scripts, cost)}}
    defaults = {"cases": cases or scripted_cases(len(scripts)), "systems": systems, "checks": CHECKS, "repeats": 1}
    return assay.run(defaults | config, store=project.store, **options or {})
