"""How far a judge's verdicts move with what should not matter: the order of the criteria, and their wording."""

from collections.abc import Sequence
from copy import copy

from assay.calibration.calibration import Variation, Verdicts
from assay.calibration.exam import CriteriaExam, Exam
from assay.calibration.examining import sit
from assay.calls.caller import Budget
from assay.errors import InputError, suggest
from assay.judge.criterion import Criterion, YesNo
from assay.masking import excerpt
from assay.scoring import Setup


class Variant:
    def __init__(self, exam: CriteriaExam, change: str, criteria: dict[str, Criterion], names: list[str]) -> None:
        self.exam, self.change, self.names = copy(exam), change, names
        self.exam.criteria = criteria

    async def against(self, stored: Verdicts, budget: Budget) -> list[Variation]:
        today = (await sit(self.exam, list(self.exam.labelled), budget)).verdicts
        variations = []
        for name in self.names:
            keys = self.exam.truth[name].keys()
            moved = [stored[key][name].status != today[key][name].status for key in keys if key in today]
            missing = len(keys) - len(moved)
            variations.append(
                Variation(change=self.change, criterion=name, moved=sum(moved), n=len(moved), missing=missing)
            )
        return variations


def variants_of(exam: Exam, *, reorder: bool, rewordings: Sequence[str]) -> list[Variant]:
    """The first changes nothing: it shows the noise that the others must be read against."""
    if not (reorder or rewordings):
        return []
    if not isinstance(exam, CriteriaExam):
        raise InputError("--reorder and --reword apply to criteria. Pairs are always judged in both orders.")
    variants = [Variant(exam, "asked again", exam.criteria, exam.names)]
    if reorder:
        if len(exam.criteria) < 2:
            raise InputError("--reorder needs two criteria or more. Leave it out.")
        variants.append(Variant(exam, "in reverse order", dict(reversed(exam.criteria.items())), exam.names))
    return variants + [_reworded(exam, rewording) for rewording in rewordings]


def _reworded(exam: CriteriaExam, rewording: str) -> Variant:
    name, _, question = (part.strip() for part in rewording.partition("="))
    questions = [name for name, criterion in exam.criteria.items() if isinstance(criterion, YesNo)]
    if name not in questions or not question:
        raise InputError(f"--reword takes NAME=QUESTION, where NAME is a yes/no criterion. {suggest(name, questions)}")
    criterion = YesNo(question=question)
    try:
        criterion.prepare(Setup(exam.file.sources, None, [entry.case for entry in exam.labelled.values()]))
    except ValueError as error:
        raise InputError(f"--reword {name}: {error}") from None
    return Variant(exam, f'as "{excerpt(question, 60)}"', exam.criteria | {name: criterion}, [name])
