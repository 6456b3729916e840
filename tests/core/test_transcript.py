"""One conversation in each shape: a question, a call, its result and the reply."""

import pytest

from assay.core.messages import ToolResult
from assay.evals.systems.reported import read_returned

ARGUMENTS, WRITTEN = {"city": "Graz"}, '{"city": "Graz"}'
ASKED, REPLY = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Mild."}
LANGCHAIN = [
    {"type": "human", "content": "Hi", "additional_kwargs": {}},
    {
        "type": "ai",
        "content": [{"type": "tool_use", "id": "t", "name": "weather", "input": ARGUMENTS}],
        "tool_calls": [{"type": "tool_call", "id": "t", "name": "weather", "args": ARGUMENTS}],
    },
    {"type": "tool", "content": "12 C", "tool_call_id": "t"},
    {"type": "ai", "content": "Mild.", "tool_calls": []},
]
SHAPES = {
    "chat": [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "t", "function": {"name": "weather", "arguments": WRITTEN}}],
        },
        {"role": "tool", "tool_call_id": "t", "content": "12 C"},
        REPLY,
    ],
    "responses": [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]},
        {"type": "function_call", "call_id": "t", "name": "weather", "arguments": WRITTEN},
        {"type": "function_call_output", "call_id": "t", "output": "12 C"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Mild."}]},
    ],
    "anthropic, with a tool of its own": [
        {
            "role": "assistant",
            "content": [
                {"type": "text", "text": "Let me look."},
                {"type": "server_tool_use", "id": "t", "name": "weather", "input": ARGUMENTS},
                {"type": "web_search_tool_result", "tool_use_id": "t", "content": "12 C"},
                {"type": "text", "text": "Mild."},
            ],
        }
    ],
    "gemini": [
        {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": ARGUMENTS}, "thoughtSignature": "x"}]},
        {
            "role": "user",
            "parts": [{"function_response": {"name": "weather", "response": {"t": "12 C"}}, "text": None}],
        },
        {"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": "Mild."}]},
    ],
    "bedrock": [
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "t", "name": "weather", "input": ARGUMENTS}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "t", "content": [{"text": "12 C"}]}}]},
        {"role": "assistant", "content": [{"reasoningContent": {"reasoningText": {"text": "Hm"}}}, {"text": "Mild."}]},
    ],
    "langchain": LANGCHAIN,
    "langchain, as dicts": [{"type": message["type"], "data": message} for message in LANGCHAIN],
    "pydantic-ai": [
        {"kind": "response", "parts": [{"part_kind": "tool-call", "tool_name": "weather", "args": WRITTEN}]},
        {"kind": "request", "parts": [{"part_kind": "tool-return", "tool_name": "weather", "content": "12 C"}]},
        {"kind": "response", "parts": [{"part_kind": "text", "content": "Mild."}]},
    ],
    "vercel's UI": [
        {
            "role": "assistant",
            "parts": [
                {"type": "step-start"},
                {
                    "type": "tool-weather",
                    "toolCallId": "t",
                    "state": "output-available",
                    "input": ARGUMENTS,
                    "output": "12 C",
                },
                {"type": "text", "text": "Mild."},
            ],
        }
    ],
}


@pytest.mark.parametrize("messages", SHAPES.values(), ids=SHAPES)
def test_each_shape_gives_the_same_calls_and_reply(messages):
    answer = read_returned({"messages": [ASKED, *messages]})
    assert (answer.output, answer.tool_calls) == ("Mild.", [{"name": "weather", "arguments": ARGUMENTS}]), answer.error
    (result,) = (part for message in answer.transcript for part in message.parts if isinstance(part, ToolResult))
    assert "12 C" in result.text


@pytest.mark.parametrize(
    "message",
    [
        {"role": "agent", "content": "x"},
        {"role": "assistant", "content": [{"type": "action", "name": "wipe_db"}]},
        {"role": "assistant", "content": [{"invoke": {"name": "wipe_db"}}]},
        {"role": "assistant", "content": "x", "actions": [{"name": "wipe_db"}]},
        {"role": "assistant", "content": "x", "tool_calls": [{"name": "list", "payload": {"user": "other"}}]},
        {"type": "ai", "content": "x", "additional_kwargs": {"tool_outputs": [{"type": "mcp_call", "name": "rm"}]}},
        {"role": "assistant", "text": "x"},
        {"said": "x"},
    ],
)
def test_an_unknown_shape_is_an_error(message):
    answer = read_returned({"output": "Done.", "messages": [ASKED, message, REPLY]})
    assert answer.status == "error" and "message 2" in answer.error
