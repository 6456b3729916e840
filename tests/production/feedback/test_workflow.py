from datetime import UTC, datetime, timedelta

import pytest

from assay.core.errors import InputError
from assay.production.feedback.workflow_import import import_workflow
from assay.results.workflow import read_workflow, workflow_warning
from assay.store.store import Store
from tests.support.project import numbered_cases


def test_periods_are_read_as_people_write_them(shop):
    store = Store(shop.store)
    sheet = (
        "Period;Handling time\n2026-01;4,5\nFebruar 2026;4 min\n03/2026;3\n2026-Q2;2\nKW 20 2026;1\n46186;0,5\n"
        "2026-07;n/a\nAugust 3, 2026;7\n"
    )
    import_workflow(store, "e", str(shop.write("a.csv", sheet)), None, [])
    later = [{"period": "2026-01-01", "figure": "handling_time", "value": 9}]
    import_workflow(store, "e", str(shop.write("b.jsonl", later)), None, [])
    for rows, cause in (("2026-01,4:30", "row 2: time"), ("soon,1", "row 2: the period"), ("2026,1\n2026,2", "row 3")):
        with pytest.raises(InputError, match=cause):
            import_workflow(store, "e", str(shop.write("c.csv", f"period,time\n{rows}\n")), None, [])
    found = {f"{period:%m-%d}": value for period, _, value in read_workflow(store, "e").rows()}
    assert found == {"01-01": 9, "02-01": 4, "03-01": 3, "04-01": 2, "05-11": 1, "06-13": 0.5, "08-03": 7}


@pytest.mark.slow
def test_rising_scores_without_an_easier_workflow_give_a_warning(project, endpoint):
    project.eval(numbered_cases(4), systems={"app": endpoint.model()}, checks={"same": {"type": "equals"}})
    start = datetime.now(UTC) - timedelta(days=7)
    endpoint.reply = lambda call: "text 0"
    project.run()
    middle = datetime.now(UTC)
    endpoint.reply = lambda call: call.text
    project.run()
    sheet = f"period,look-ups,solved\n{start.isoformat()},3,50\n{middle.isoformat()},{{}},70\n"
    project.write("figures.csv", sheet.format(3.5))

    shown = project.cli("workflow", "eval.yaml", "figures.csv", "--higher-is-better", "solved", code=0).out

    assert "went from 25% to 100%, but look_ups went from 3 to 3.5." in shown and "100% (1 run)" in shown
    import_workflow(Store(project.store), "eval", str(project.write("figures.csv", sheet.format(2))), None, [])
    assert workflow_warning(Store(project.store), "eval") is None
