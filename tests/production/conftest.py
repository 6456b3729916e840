import pytest

from assay.evals.loading import load_eval
from assay.production.logs.reader import LogReader
from assay.store.store import Store
from tests.support.project import Project


class Shop(Project):
    """A project whose logs are read without the flow, and so without scores."""

    def intake(self, *logs, only_feedback=False, **fields):
        paths = [log if "://" in log else str(self.folder / log) for log in logs]
        return LogReader(Store(self.store), load_eval(self.path), paths, fields, only_feedback=only_feedback)

    def read(self, *logs, **options):
        intake = self.intake(*logs, **options)
        with intake.reading():
            for batch in intake.batches():
                intake.store_batch(batch)
        return intake.summary()


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    cases = [{"id": "a", "input": "When do you open?", "expected": "9"}]
    shop.eval(
        cases, systems={"app": {"model": "m", "endpoint": "http://127.0.0.1:9"}}, checks={"ok": {"type": "contains"}}
    )
    return shop
