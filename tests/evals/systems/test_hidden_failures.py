"""Replies that hold the expected word, and are no answer."""

import pytest
from aiohttp import web

from assay.core.errors import InputError

FAILED_RUN = '{"event": "workflow_finished", "data": {"status": "failed"}}'
REPLIES = {
    "good": ("application/json", '{"output": "Paris", "errors": [], "success": true}'),
    "errors": ("application/json", '{"output": "Paris", "errors": [{"message": "no"}]}'),
    "success": ("application/json", '{"output": "Could not look up Paris", "success": false}'),
    "waiting": ("application/json", '{"output": "Book Paris?", "__interrupt__": [{"value": "sure?"}]}'),
    "unanswered": ("application/json", '{"messages": [{"role": "user", "content": "unanswered"}]}'),
    "page": ("text/html", "<!DOCTYPE html><p>Sign in to the Paris office"),
    "marked": ("text/event-stream", "data: Paris\n\ndata: [ERROR] upstream timeout\n\n"),
    "wrapped": ("text/event-stream", f'data: {{"output": "Paris"}}\n\ndata: {FAILED_RUN}\n\n'),
}
CHECKS = {"has": {"type": "contains"}}


def test_a_failure_under_http_200_is_missing(project, endpoint):
    def reply(call):
        kind, text = REPLIES[call.body["input"]]
        return web.Response(text=text, content_type=kind)

    endpoint.reply = reply
    cases = [{"id": name, "input": name, "expected": "Paris"} for name in REPLIES]
    project.eval(cases, systems={"app": {"http": {"url": endpoint.url}}}, checks=CHECKS)
    outcomes = dict(project.run().answers.select("case_id", "outcome").rows())
    assert outcomes == dict.fromkeys(REPLIES, "missing") | {"good": "pass"}


def test_a_recorded_answer_to_another_question_is_refused(project):
    cases = [{"id": "a", "input": "Capital of France?", "expected": "Paris"}]
    project.eval(cases, systems={"app": {"recorded": "answers.jsonl"}}, checks=CHECKS)
    project.write("answers.jsonl", [{"id": "a", "prompt": "Be brief: capital of France", "output": "Paris"}])
    assert project.run().answers["passed"].all()
    project.write("answers.jsonl", [{"id": "a", "input": "Where is the Louvre?", "output": "Paris"}])
    with pytest.raises(InputError, match="another input"):
        project.run()
