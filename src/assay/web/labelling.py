"""Labelling in the app. A label names all that it rests on, so a server that was restarted can take it."""

from typing import Any

from pydantic import Field

from assay.calibration.labels import LONGEST_NOTE, Label
from assay.calibration.pair_labels import WINNERS, PairReview
from assay.calibration.review import USUAL_COUNT, Item, Pick, Review, pick_answers
from assay.calibration.run_review import RunReview
from assay.calibration.second_look import SecondLook
from assay.core.answers import Answer
from assay.core.errors import InputError
from assay.evals.admission import read_eval_set
from assay.evals.cases.case import Case
from assay.production.logs.review import TrafficReview
from assay.report.readable import View, answer_view, case_view, citation_styles
from assay.results.record.reader import Reader
from assay.store.log_tables import TRAFFIC
from assay.web.runs import sides_of
from assay.web.visit import Form, Visit

MOST_ITEMS = 10_000
_PICKS: dict[str | None, Pick] = {"random": "random", "needed": "needed"}
_YES_NO = [[True, "Yes"], [False, "No"]]
_WINNERS = [["a", "First"], ["b", "Second"], ["tie", "Neither"]]
# These tell how other scorers see a case, or where it came from, which is nothing to judge by.
_UNSEEN = ("source", "checks", "criteria", "relevant")

type _Labels = dict[tuple[str, str], Label]


class NewLabel(Form):
    by: str
    ref: str
    name: str
    question: str
    said: bool | int | str | None
    note: str = Field(max_length=LONGEST_NOTE)


def _reader(visit: Visit) -> Reader:
    command = f"review {visit.query.get('run', '')}"
    reveals = visit.person.sees_holdout
    return (
        visit.library.kept(("reader", command), lambda: Reader(visit.library.store, reveal=True, command=command))
        if reveals
        else visit.reader
    )


def _review(visit: Visit) -> Review:
    """Of `run`, or of `eval` with `of` as `logs` or `disagreements`."""
    library, by = visit.library, visit.person.name
    if "run" in visit.query:
        return review_of_run(visit, visit["run"])
    name = visit["eval"]
    if visit["of"] == "disagreements" and (points := library.points(name)):
        return SecondLook(review_of_run(visit, points[-1].run_id), visit.reader)
    file = library.eval_file(name)
    case_set = read_eval_set(file)
    review = TrafficReview(library.store, file, case_set, by)
    if visit["of"] == "disagreements":
        return SecondLook(review, visit.reader)
    review.answers = library.kept(("logged", name, *library.store.files(TRAFFIC, name)), lambda: review.answers)
    return review


def review_of_run(visit: Visit, run_id: str) -> Review:
    run = visit.library.run(run_id)

    def opened() -> Review:
        review = RunReview(run, "")
        # Shuffled and sifted once, for everyone.
        review.candidates(visit.reader)
        return review

    return visit.library.kept(("review", run_id), opened).again(visit.person.name)


def review(visit: Visit) -> View:
    """Nothing here tells the system, the checks' results or, except at a second look, the judge's verdict."""
    count, by = visit.number("count", MOST_ITEMS), visit.person.name
    if "a" in visit.query:
        sides = sides_of(visit)
        pairs, limit = PairReview(*sides), count or USUAL_COUNT
        given, items = pairs.given(by), []
        for _, pair in zip(range(limit), pairs.pairs(visit.reader), strict=False):
            said, note = given.get((pair.key, pair.question), (None, ""))
            question = {"name": "pairwise", "text": pair.question, "choices": _WINNERS, "said": said, "note": note}
            items.append(_item(visit, pair.case.id, pair.case, pair.answers, [question], sides[1][0].plan.config))
        return {"eval": sides[1][0].plan.eval, "items": items, "round": limit}
    found = _review(visit)
    if isinstance(found, SecondLook):
        chosen = found.shown()
    else:
        chosen = pick_answers(found, _PICKS.get(visit.query.get("pick")), count, _reader(visit), is_new_round=False)
    labels, config = found.given(chosen, by), found.run.plan.config if isinstance(found, RunReview) else {}
    ever = found.given(chosen, by, of_any_kind=True)
    earlier = {key: label for key, label in ever.items() if key not in labels and label.said is not None}
    items = []
    for item in chosen:
        questions = [_question(found, item, name, labels, earlier) for name in item.questions]
        items.append(_item(visit, item.ref, item.case, [item.answer], questions, config))
    size = 0 if isinstance(found, SecondLook) else count or found.trust.labels_wanted or USUAL_COUNT
    to_confirm = len({key for key, _ in earlier})
    return {"eval": found.file.eval.name, "items": items, "round": size, "to_confirm": to_confirm}


def _item(visit: Visit, ref: str, case: Case, answers: Any, questions: list[View], config: dict[str, Any]) -> View:
    shown = case_view(case)
    shown["fields"] = [field for field in shown["fields"] if field[0] not in _UNSEEN or field[0] in case.variables]
    blind = [
        Answer(**{name: getattr(each, name) for name in ("output", "context", "tool_calls", "messages", "state")})
        for each in answers
    ]
    views = [answer_view(answer, styles=citation_styles(config)) for answer in blind]
    return {"ref": ref, "case": visit.showing(shown), "answers": views, "questions": questions}


def _question(found: Review, item: Item, name: str, labels: _Labels, earlier: _Labels) -> View:
    label, grades = labels.get((item.key, name), Label(None)), item.grades(name)
    choices = [[grade, str(grade)] for grade in grades] if grades else _YES_NO
    view: View = {
        "name": name,
        "text": item.questions[name],
        "choices": choices,
        "said": label.said,
        "note": label.note,
    }
    if isinstance(found, SecondLook):
        difference = found.differences[item.key, name]
        people = [[each.by or "The labels file", each.said, each.note] for each in difference.labels]
        view["earlier"] = [*people, ["The judge", difference.judge, difference.reason]]
    elif before := earlier.get((item.key, name)):
        view["earlier"] = [["You, earlier", before.said, before.note]]
    return view


def save_label(visit: Visit) -> View:
    form, by = visit.form(NewLabel), visit.person.name
    if form.by != by:
        raise InputError(f"This page was opened as {form.by}, and this browser is now {by}. Open your own link again.")
    gone = InputError("This answer or its question has changed. Reload the page.")
    if "a" in visit.query:
        pairs = PairReview(*sides_of(visit))
        pair = next(pairs.pairs(visit.reader, [form.ref]), None)
        if not pair or pair.question != form.question or not (form.said is None or form.said in WINNERS):
            raise gone
        pairs.save(pair, None if form.said is None else str(form.said), form.note, by)
        return {}
    found = _review(visit)
    item = found.by_refs([form.ref]).get(form.ref)
    if not item or item.questions.get(form.name) != form.question or isinstance(form.said, str):
        raise gone
    if not _reader(visit).shows(found.file.eval.name, item.case):
        raise gone
    try:
        label = item.label(form.name, form.said, by, form.note)
    except ValueError:
        raise gone from None
    found.save([(item, form.name, label)])
    return {}
