"""`assay cases`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

import click

from assay.cli.output import Output, eval_argument, with_output
from assay.core.errors import InputError, listed
from assay.core.formatting import counted
from assay.evals.admission import admit, read_eval_set
from assay.evals.cases.sets import CaseSet, advice
from assay.evals.cases.versions import diff_sets, find_version, load_version
from assay.evals.cases.versions import history as set_history
from assay.evals.loading import EvalFile, load_eval_or_cases
from assay.report.document import line, table


@click.group()
def cases() -> None:
    """Check a set of cases, and see how it changed. EVAL is an eval file, or just a file of cases."""


@cases.command()
@eval_argument
@with_output
def check(output: Output, eval_path: str) -> None:
    """Read the cases, hold them to their expectations, and store the version if it is new."""
    file = load_eval_or_cases(eval_path)
    case_set = read_eval_set(file)
    version = admit(output.store, file, case_set)
    counts: dict[str, Counter[str]] = {
        "kinds": Counter(case.kind for case in case_set.cases),
        "splits": Counter(case.split for case in case_set.cases),
        "tags": Counter(tag for case in case_set.cases for tag in case.tags),
    }
    notices = list(dict.fromkeys(case_set.notices + advice(case_set)))
    lines = [f"OK  {file.eval.name}: set v{version.number} ({version.version}), {counted(version.cases, 'case')}"]
    lines += [
        f"{name}: {listed((f'{k} {n:,}' for k, n in found.most_common()), 8)}"
        for name, found in counts.items()
        if found
    ]
    output.result({"set": asdict(version), **asdict(version), **counts, "notices": notices}, lines + notices)


@cases.command()
@eval_argument
@with_output
def history(output: Output, eval_path: str) -> None:
    """List the stored versions of the set, and when each regression case first failed and then passed."""
    from assay.production.feedback.fix_proofs import fix_proofs, proof_lines

    name = load_eval_or_cases(eval_path).eval.name
    versions = set_history(output.store, name)
    rows = [
        [f"v{v.number}", v.version, f"{v.cases:,}", f"{v.first_seen.astimezone():%Y-%m-%d %H:%M}"] for v in versions
    ]
    nothing = [f"{name} has no stored version yet. `assay run` and `assay cases check` store one."]
    proofs = fix_proofs(output.store, name)
    lines = table([["", "version", "cases", "first seen"], *rows]) if rows else nothing
    output.result(
        {"versions": versions, "regressions": proofs}, [*lines, *map(line, proof_lines(proofs) if proofs else [])]
    )


@cases.command()
@eval_argument
@click.argument("old", required=False)
@click.argument("new", required=False)
@with_output
def diff(output: Output, eval_path: str, old: str | None, new: str | None) -> None:
    """Count what changed, per field. OLD and NEW are versions (v2) or files.

    NEW defaults to the eval's file as it is now, and OLD to the last stored version that differs from it.
    """
    file = load_eval_or_cases(eval_path)
    if old and not new and Path(old).is_file() and file.path is None:
        old, new = eval_path, old
    after = _set_named(output, file, new) if new else read_eval_set(file)
    if not old:
        others = [v for v in set_history(output.store, file.eval.name) if v.version != after.version]
        if not others:
            raise InputError("No other version of this set is stored. Name a file or version to compare with.")
        old = f"v{others[-1].number}"
    found = diff_sets(_set_named(output, file, old), after)
    groups = {"added": found.added, "removed": found.removed, "changed": list(found.changed)}
    counts = ", ".join(f"{len(ids):,} {word}" for word, ids in groups.items())
    lines = [f"{old} → {new or 'now'}: {counts}, {found.unchanged:,} unchanged"]
    lines += [f"{word}: {listed(ids, 8)}" for word, ids in groups.items() if ids]
    rows = [[name, f"{count:,}"] for name, count in found.fields.items()]
    output.result(found, [*lines, *(table([["field", "cases changed"], *rows]) if rows else [])])


def _set_named(output: Output, file: EvalFile, name: str) -> CaseSet:
    if "://" in name or Path(name).is_file():
        other = load_eval_or_cases(name)
        if other.path is None:
            other.eval.fields = file.eval.fields
        return read_eval_set(other)
    return load_version(output.store, find_version(set_history(output.store, file.eval.name), name).version)
