"""From an eval to its set: read, held to its contract, and stored if it is new."""

from assay.cases.contract import enforce_contract
from assay.cases.sets import CaseSet, advice, read_set
from assay.cases.versions import SetVersion, history, save_version
from assay.config.loading import EvalFile
from assay.hashing import digest
from assay.store.store import Store


def read_eval_set(file: EvalFile) -> CaseSet:
    cases = file.eval.cases
    with file.at("cases"):
        location = file.sources.locate(cases) if isinstance(cases, str) else cases
    return read_set(location, file.eval.fields)


def contract_key(file: EvalFile, case_set: CaseSet) -> str:
    """Marks that this version has met these expectations, so that later runs need not load the suite."""
    return f"contracts/{digest(case_set.version, file.eval.expectations)}"


def admit(store: Store, file: EvalFile, case_set: CaseSet) -> SetVersion:
    """The set's place in the eval's history. Advice is added to its notices only the first time."""
    name = file.eval.name
    passed = contract_key(file, case_set)
    if not store.objects.exists(passed):
        try:
            enforce_contract(case_set, file.eval.expectations)
        except ValueError as error:
            raise file.problem(("expectations",), str(error)) from None
        store.set_up()
        store.objects.write(passed, b"met\n")
    versions = history(store, name)
    if all(version.version != case_set.version for version in versions):
        save_version(store, name, case_set)
        case_set.notices += advice(case_set.cases)
        versions = history(store, name)
    return next(version for version in versions if version.version == case_set.version)
