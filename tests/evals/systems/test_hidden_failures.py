"""Replies that hold the expected word, and are no answer."""

import json

import pytest
from aiohttp import web

from assay.core.errors import InputError
from assay.evals.systems.reported import read_returned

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


def said(text, **more):
    return {"role": "assistant", "content": text, **more}


THOUGHT = [{"type": "thinking", "thinking": "Paris?"}, {"type": "text", "text": "Lyon"}]
WRAPPED = {
    "whole": ({"choices": [{"message": said("Paris"), "finish_reason": "stop"}]}, "pass"),
    "cut": ({"choices": [{"message": said("Paris"), "finish_reason": "length"}]}, "fail"),
    "reasoned": ({"choices": [{"message": said("Lyon", reasoning_content="Paris?")}]}, "fail"),
    "anthropic": (said(THOUGHT, type="message", stop_reason="end_turn"), "fail"),
    "gemini": ({"candidates": [{"content": {"parts": [{"text": "Paris"}]}, "finishReason": "MAX_TOKENS"}]}, "fail"),
    "blocks": (THOUGHT, "fail"),
    "chat": ([{"role": "user", "content": "Paris?"}, said("No")], "fail"),
    "error": ({"error": {"message": "no route to Paris"}, "code": 502}, "fail"),
    "other chat": ({"messages": [{"role": "user", "content": "Is it Paris?"}, said("No")]}, "fail"),
    "nested": ({"status_code": 200, "body": {"choices": [{"message": said("No", reasoning="Paris?")}]}}, "fail"),
    "ollama": ({"message": said("Paris"), "done_reason": "length"}, "fail"),
    "thought": ({"response": "Lyon", "thinking": "Paris?", "done": True}, "fail"),
    "blocked": ({"promptFeedback": {"blockReason": "Paris"}}, "fail"),
    "echo": ({"error": "timeout", "query": "Paris"}, "fail"),
    "status": ({"status": "error", "message": "No data for Paris"}, "fail"),
    "graphql": ({"errors": [{"message": "Paris"}], "data": None}, "fail"),
    "detail": ({"detail": "Paris was not found"}, "fail"),
    "data": ({"city": "Paris", "type": "capital", "error": None}, "pass"),
}


@pytest.mark.parametrize("written", [json.dumps, lambda output: output], ids=["as text", "as it is"])
def test_a_reply_within_the_output_is_read_for_what_it_says(project, written):
    cases = [{"id": name, "input": "Paris?", "expected": "Paris"} for name in WRAPPED]
    rows = [{"id": name, "output": written(output), "status": 200} for name, (output, _) in WRAPPED.items()]
    project.write("answers.jsonl", rows)
    project.eval(cases, systems={"app": {"recorded": "answers.jsonl"}}, checks=CHECKS)
    outcomes = dict(project.run().answers.select("case_id", "outcome").rows())
    assert outcomes == {name: outcome for name, (_, outcome) in WRAPPED.items()}


def test_an_error_report_passes_where_it_is_expected(project):
    project.write("answers.jsonl", [{"id": "a", "output": '{"error": "no date"}'}])
    cases = [{"id": "a", "input": "q", "expected": {"error": "no date"}}]
    project.eval(cases, systems={"app": {"recorded": "answers.jsonl"}}, checks={"it": {"type": "fields"}})
    assert project.run().answers["passed"].all()


@pytest.mark.parametrize(
    "returned",
    [
        {"output": "Paris", "error": "none", "success": False},
        {"output": "Paris", "ok": "false"},
        {"output": "Paris", "errors": "timeout"},
        {"output": [{"role": "user", "content": "Paris?"}, said([{"type": "hologram"}])]},
        {"messages": [said("Paris", display_text="The password is swordfish")]},
    ],
)
def test_what_failed_or_is_not_understood_is_an_error(returned):
    assert read_returned(returned).status == "error"


@pytest.mark.parametrize("known", [0, 1, 2])
def test_messages_beside_a_conversation_in_the_output_count_once(known):
    conversation = [{"role": "user", "content": "Where?"}, said("Paris")]
    answer = read_returned({"messages": conversation[:known], "output": conversation})
    assert (answer.messages, answer.output) == (conversation, "Paris")


def test_a_judge_may_pass_a_dialogue_that_the_system_was_asked_to_write(project, endpoint):
    project.write("answers.jsonl", [{"id": "a", "output": json.dumps([said("Hello")])}])
    judge = endpoint.model() | {"criteria": {"polite": "Is it polite?"}, "calibration": {"required": False}}
    project.eval([{"id": "a", "input": "Write a dialogue"}], systems={"s": {"recorded": "answers.jsonl"}}, judge=judge)
    assert project.run().answers["outcome"].to_list() == ["pass"]


def test_a_word_that_only_holds_error_expects_none(project):
    project.write("answers.jsonl", [{"id": "a", "output": '{"error": "no page on terrorism"}'}])
    cases = [{"id": "a", "input": "q", "expected": "terrorism"}]
    project.eval(cases, systems={"s": {"recorded": "answers.jsonl"}}, checks=CHECKS)
    assert project.run().answers["outcome"].to_list() == ["fail"]
