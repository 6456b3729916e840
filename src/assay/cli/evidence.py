"""`assay evidence`, `assay verify` and `assay purge`."""

import sys
from datetime import datetime
from pathlib import Path

import click

from assay.cli.output import Output, eval_argument, with_output
from assay.core.errors import InputError
from assay.core.files.dates import read_date
from assay.core.formatting import counted
from assay.evals.loading import load_eval
from assay.production.evidence import purging
from assay.production.evidence.archive import write_archive
from assay.production.evidence.verification import verify_store
from assay.report.document import badge, inert, line, table
from assay.report.terminal import plain_text

MOST_SHOWN = 30


def _date(option: str, text: str | None, locale: str | None) -> datetime | None:
    try:
        return None if text is None else read_date(text, locale)
    except ValueError as error:
        raise InputError(f"{option}: {error}.") from None


@click.command()
@eval_argument
@click.option("--since", metavar="DATE", help="The start of the period, in UTC. [the first record]")
@click.option(
    "-o", "--output", "--out", "path", type=Path, metavar="FILE", help="Where to write it. [EVAL-evidence-TODAY.zip]"
)
@with_output
def evidence(output: Output, eval_path: str, since: str | None, path: Path | None) -> int:
    """Write one archive for an auditor. It holds no text of a case or an answer.

    The store is verified first. If that finds a problem, the archive says so, and the exit code is 1.
    """
    file = load_eval(eval_path)
    archive = write_archive(output.store, file, _date("--since", since, file.eval.locale), path)
    held = f"{counted(archive.runs, 'run')}, {counted(archive.alerts, 'alert')}"
    lines = [
        line(f"Wrote {archive.path}: {held}. Open its index.html."),
        line(f"SHA-256 {archive.sha256}"),
    ]
    if archive.problems:
        problems = counted(archive.problems, "problem")
        lines.append(
            line(
                (f"! The store has {problems}, which the archive lists. See: assay verify{output.store.option}", "bad")
            )
        )
    output.result(archive, lines)
    return 1 if archive.problems else 0


@click.command()
@with_output
def verify(output: Output) -> int:
    """Check each stored file against its checksum, each table against its contract, and that no rows are absent.

    Exits 1 on a problem.
    """
    found = verify_store(output.store)
    problems, files = found.problems, len(found.checksums)
    said = counted(len(problems), "problem") if problems else "nothing is changed or missing"
    purged = f" · {found.purged:,} purged on record" * bool(found.purged)
    lines = [
        line(badge("fail" if problems else "pass"), f"  {found.store}: {said} in {counted(files, 'file')}{purged}")
    ]
    lines += [
        line((f"{p.kind.replace('_', ' '):12}", "bad"), f"{p.subject}: {p.detail}") for p in problems[:MOST_SHOWN]
    ]
    if len(problems) > MOST_SHOWN:
        lines.append(line(f"and {len(problems) - MOST_SHOWN:,} more, which --json lists"))
    if problems:
        lines.append(line("Restore what is changed or missing from a backup."))
    output.result({"ok": not problems, "files": files, "purged": found.purged, "problems": problems}, lines)
    return 1 if problems else 0


@click.command()
@click.argument("names", metavar="[RUN_OR_BATCH]...", nargs=-1)
@click.option("--before", metavar="DATE", help="Every run and batch of --eval that was made before this, in UTC.")
@click.option("--eval", "eval_path", metavar="EVAL", help="With --before: the eval whose runs and batches go.")
@click.option("--reason", metavar="TEXT", help="Why, for the record.")
@click.option("--yes", is_flag=True, help="Don't ask for confirmation.")
@with_output
def purge(
    output: Output, names: tuple[str, ...], before: str | None, eval_path: str | None, reason: str | None, yes: bool
) -> None:
    """Delete runs or batches of logged answers for good, leaving a record of what went, when and why."""
    if bool(names) == bool(before) or (before and not eval_path):
        raise click.UsageError("Give either the ids of runs or batches, or --before DATE with --eval EVAL.")
    config = load_eval(eval_path).eval if eval_path else None
    store = output.store
    name, locale = (config.name, config.locale) if config else (None, None)
    targets = purging.choose(store, names, name, _date("--before", before, locale))
    copies = list(purging.other_copies(store, targets))
    rows = [[t.kind, t.subject, t.eval, f"{t.made_at:%Y-%m-%d %H:%M} UTC", t.verdict or ""] for t in targets]
    listing = [*table(rows, header=False, indent="  "), *map(line, copies)]
    if targets and not yes:
        output.say(plain_text(listing))
        if not (sys.stdin and sys.stdin.isatty()):
            raise InputError("Nothing was deleted. Confirm in a terminal, or add --yes.")
        if not click.confirm(
            inert(f"Delete {'these' if targets[1:] else 'this'} from {store.uri} for good?"), err=True
        ):
            raise InputError("Nothing was deleted.")
    files = purging.purge(store, targets, reason)
    said = (
        f"Deleted {counted(files, 'file')}, and recorded it in the purges table." if targets else "Nothing is that old."
    )
    output.result({"purged": targets, "files": files, "copies": copies}, [said, *(listing if yes else [])])
