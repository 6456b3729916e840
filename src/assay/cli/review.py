"""`assay review`."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import click

from assay.calibration.gathering import export_labels
from assay.calibration.judging import typed_path
from assay.calibration.review import Item, Pick, Review, pick_answers
from assay.calibration.run_review import RunReview
from assay.cli.output import Output, is_eval_file, reveal_option, with_output
from assay.cli.ui import port_option, serve_app
from assay.core.errors import InputError
from assay.core.formatting import counted
from assay.evals.admission import read_eval_set
from assay.evals.loading import load_eval
from assay.production.logs.review import TrafficReview
from assay.results.record.reader import Reader
from assay.results.record.stored import find_run
from assay.store.store import current_user
from assay.web.invitations import Person
from assay.web.library import CachingStore, Library
from assay.web.server import App

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("run_name", metavar="RUN|EVAL")
@click.option(
    "--pick",
    type=click.Choice(["random", "needed"]),
    help="A spot check, or the answers whose labels are needed most. [needed while the run waits for labels]",
)
@click.option(
    "--count",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="How many answers. [50, or as many as would decide on the judge]",
)
@click.option("--by", metavar="NAME", help="Who labels. [ASSAY_USER, or your login]")
@port_option
@click.option("--sheet", type=_FILE, metavar="FILE", help="Write an .xlsx or .csv sheet to fill in, not a page.")
@click.option("--import", "filled", metavar="FILE", help="Save the labels of a sheet that was filled in.")
@click.option("--export", is_flag=True, help="Write the eval's labels to <eval>.reviews.jsonl, to travel in git.")
@reveal_option
@with_output
def review(
    output: Output,
    run_name: str,
    *,
    pick: Pick | None,
    count: int | None,
    by: str | None,
    port: int | None,
    sheet: Path | None,
    filled: str | None,
    export: bool,
    reveal: bool,
) -> None:
    """Label answers in the web app or a sheet, blind to the judge and the system.

    Name a RUN for its answers, or an eval file for the answers in its logs.
    """
    if sum(map(bool, (sheet, filled, export))) > 1:
        raise InputError("--sheet, --import and --export can't be combined. Give one at a time.")
    session = _review_of(output, run_name, (by or "").strip() or current_user())
    reader = Reader(output.store, reveal=reveal, command=f"review {session.run_id or session.name}")
    if export:
        path, rows = export_labels(session.file, reader)
        output.result({"file": path, "labels": rows}, [f"{os.path.relpath(path)} holds {counted(rows, 'label')}."])
    elif filled:
        from assay.calibration.sheet import import_sheet

        saved = import_sheet(session, filled)
        output.result({"labels": saved}, [f"Saved {counted(saved, 'new label')}.", f"next: {session.next_command()}"])
    elif sheet:
        _write_sheet(output, session, pick_answers(session, pick, count, reader), sheet)
    else:
        items = pick_answers(session, pick, count, reader, is_new_round=False)
        _open_app(output, session, items, port, {"pick": pick, "count": count, "reveal": reveal})


def _review_of(output: Output, name: str, by: str) -> Review:
    if not is_eval_file(name):
        return RunReview(find_run(output.store, name), by)
    file = load_eval(name)
    return TrafficReview(output.store, file, read_eval_set(file), by)


def _what(items: list[Item]) -> str:
    how = "drawn at random" if items[-1].sampling == "random" else "whose labels are needed most"
    return f"{counted(len(items), 'answer')} {how}"


def _write_sheet(output: Output, session: Review, items: list[Item], path: Path) -> None:
    from assay.calibration.sheet import write_sheet

    write_sheet(items, path)
    back = f"assay review {session.name} --import {typed_path(path)}{output.store.option}"
    lines = [f"{path} holds {_what(items)}. Fill in your verdicts, and your name as the labeller.", f"next: {back}"]
    output.result({"file": path, "answers": len(items), "sampling": items[0].sampling}, lines)


def _open_app(output: Output, session: Review, items: list[Item], port: int | None, screen: dict[str, Any]) -> None:
    def announce(url: str) -> None:
        lines = [f"{session.by} labels {_what(items)} at", f"  {url}", "Each label is saved at once. Ctrl-C stops."]
        output.result({"url": url, "answers": len(items), "sampling": items[-1].sampling}, lines)

    is_of_logs = session.run_id is None
    library = Library(CachingStore(output.store.uri), [str(session.file.path)] * is_of_logs)
    app = App(library, Person(session.by, "label", sees_holdout=screen.pop("reveal")))
    screen |= {"eval": session.file.eval.name, "of": "logs"} if is_of_logs else {"run": session.run_id}
    serve_app(app, port, announce, "#" + urlencode({"view": "label"} | {k: v for k, v in screen.items() if v}))
    failed = len(app.unsaved_labels)
    lost = f"! {counted(failed, 'label')} could NOT be saved. Start the review again, and the open page saves it.\n"
    output.say(f"{lost * bool(failed)}Saved {counted(app.saved_labels, 'label')}.\nnext: {session.next_command()}")
