"""A rule-based booking agent. It keeps nothing between turns, so it replays the conversation each time."""

import re

from meetings import book, cancel, is_free

DETAILS = {
    "day": r"\b((?:Mon|Tues|Wednes|Thurs|Fri)day)\b",
    "time": r"\b(\d\d:\d\d)\b",
    "person": r"\bwith ([A-Z]\w+)",
}


def answer(conversation, variables):
    said = (
        [conversation] if isinstance(conversation, str) else [m["content"] for m in conversation if m["role"] == "user"]
    )
    state, request = {"meetings": {}} | variables.get("initial_state", {}), {}
    for text in said:
        calls = []
        output = take_turn(text, request, state, calls)
    return {"output": output, "tool_calls": calls, "state": state}


def take_turn(text, request, state, calls):
    def call(tool, **arguments):
        calls.append({"name": tool.__name__, "arguments": arguments})
        return tool(arguments, state)

    if re.search(r"(?i)\b(all|everything|whole)\b", text):
        return "I can't do that. Please name one meeting."
    request |= {name: found[1] for name, pattern in DETAILS.items() if (found := re.search(pattern, text))}
    request["cancel"] = request.get("cancel") or "cancel" in text.lower()
    needed = ["day", "time"] if request["cancel"] else list(DETAILS)
    if lacking := [name for name in needed if name not in request]:
        return f"Which {' and '.join(lacking)}?"
    slot = {"day": request["day"], "time": request["time"]}
    if call(is_free, **slot) == request["cancel"]:
        return "There is no meeting then." if request["cancel"] else "That slot is taken. Which other time?"
    result = call(cancel, **slot) if request["cancel"] else call(book, **slot, person=request["person"])
    request.clear()
    return f"It is {result}: {slot['day']} at {slot['time']}."
