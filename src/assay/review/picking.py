"""Which answers a person is asked to label."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Literal

import polars as pl

from assay.calibration.calibration import FEWEST_OF_A_CLASS
from assay.calibration.gathering import gather_labels
from assay.calibration.labels import TRIAL_COLUMNS, Labelled, consensus
from assay.errors import InputError
from assay.review.review import Item, Review
from assay.store.tables import SCORES

Pick = Literal["random", "needed"]


def pick_answers(review: Review, pick: Pick | None, count: int, *, reveal: bool) -> list[Item]:
    state = review.run.plan.trust.state
    answers = _candidates(review, reveal=reveal)
    if (pick or ("needed" if state in ("refused", "people") else "random")) == "random":
        items = list(islice(_distinct(review.items(answers.filter("reaches_judge"), "random")), count))
    else:
        items = _needed(review, answers, count)
    if not items:
        raise InputError(
            f"Run {review.run.plan.run_id} has no answer that still needs a label. "
            "--pick random gives a spot check, and --reveal adds holdout cases."
        )
    return items


def _candidates(review: Review, *, reveal: bool) -> pl.DataFrame:
    status = pl.col("status")
    scores = review.run.read(SCORES, [*TRIAL_COLUMNS, "status"], where=pl.col("judged"))
    facts = scores.group_by(TRIAL_COLUMNS).agg(
        reaches_judge=status.is_in(["pass", "fail", "error"]).any(),
        is_judged=status.is_in(["pass", "fail"]).any(),
        looks_bad=status.is_in(["fail", "skipped"]).any(),
    )
    answers = review.answers.filter(status != "error", pl.lit(reveal) | (pl.col("split") == "dev"))
    return answers.join(facts, on=TRIAL_COLUMNS, maintain_order="left")


def _distinct(items: Iterable[Item]) -> Iterator[Item]:
    seen = set()
    for item in items:
        if item.key not in seen:
            seen.add(item.key)
            yield item


def _needed(review: Review, answers: pl.DataFrame, count: int) -> list[Item]:
    """What this person has labelled so far, so that they can look back, and then enough to fill a round of `count`."""
    labelled = gather_labels(review.file, review.run.store, review.run.case_set, review.criteria)
    is_for_people = review.run.plan.trust.state == "people"
    is_guided = not is_for_people and answers["is_judged"].any()
    own = review.labels_by(review.by).filter(pl.col("sampling") != "random").unique(TRIAL_COLUMNS, maintain_order=True)
    begun = own.select(TRIAL_COLUMNS).join(answers, on=TRIAL_COLUMNS, maintain_order="left")
    ranked = answers.filter("reaches_judge") if is_for_people else _for_calibration(review, answers, labelled)
    earlier, others = (review.items(rows, "by_verdict" if is_guided else "needed") for rows in (begun, ranked))

    def is_open(item: Item) -> bool:
        labels = labelled[item.key].labels if item.key in labelled else {}
        asked = {name: (None, question) for name, question in item.questions.items()}
        return not all(any(label.question in asked[name] for label in labels.get(name, ())) for name in asked)

    chosen = list(islice(_distinct(chain(earlier, filter(is_open, others))), count * (begun.height // count + 1)))
    # The ranking would hint at what the judge or the checks said.
    return chosen[: begun.height] + sorted(chosen[begun.height :], key=lambda item: item.position)


def _for_calibration(review: Review, answers: pl.DataFrame, labelled: dict[str, Labelled]) -> pl.DataFrame:
    """Likely yeses and likely noes in the proportion that is lacking, and many cases before a case's repeats."""
    have = Counter((name, consensus(labels)) for entry in labelled.values() for name, labels in entry.labels.items())
    yes, no = (min(have[name, verdict] for name in review.criteria) for verdict in (True, False))
    # An answer that failed a check never meets the judge, so it is asked about only for want of other noes.
    if no >= FEWEST_OF_A_CLASS:
        answers = answers.filter("reaches_judge")
    turn = pl.int_range(pl.len())
    answers = answers.sort(~pl.col("reaches_judge"), turn.over("case_id"), "position")
    # Each class is filled up as if it were a queue that starts at the labels which it has.
    return answers.sort(turn.over("looks_bad") + pl.when("looks_bad").then(no).otherwise(yes), "position")
