"""Labels that look like enough to trust a judge, and are not."""

from tests.support.judging import judged_eval, label_rows


def test_noes_that_a_check_would_catch_do_not_hide_a_lenient_judge(project, endpoint):
    subtle = [{"input": "a question", "output": f"rude {n}", "polite": False} for n in range(4)]
    judged_eval(project, endpoint, labels=label_rows(90) + subtle)
    assert project.run().summary.judge.state == "calibrated"
    project.change(checks={"clean": {"type": "contains", "value": "BAD", "negate": True}})
    assert "says yes to 4 of the 4 bad answers that pass the checks" in project.run().summary.judge.reason


def test_one_answer_in_many_spellings_is_one_label(project, endpoint):
    labels = [row | {"output": row["output"].replace(" ", " " * n)} for row in label_rows(2) for n in range(1, 21)]
    judged_eval(project, endpoint, labels=labels)
    assert project.run().summary.judge.state == "refused"
