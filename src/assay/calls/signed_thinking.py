"""Anthropic and Gemini sign the thinking behind a tool call, and want it back with the tool's result."""

from assay.answers import Message


class SignedThinking:
    """Of one conversation. It is kept apart from the transcript, which is stored and shown to the judge."""

    def __init__(self) -> None:
        self._replies: dict[int, Message] = {}

    def keep(self, position: int, reply: Message) -> None:
        """`position` is where the reply will stand among the messages."""
        if reply.get("tool_calls"):
            self._replies[position] = reply

    def restore(self, messages: list[Message]) -> None:
        for position, reply in self._replies.items():
            message = messages[position]
            if blocks := reply.get("thinking_blocks"):
                message["thinking_blocks"] = blocks
            for call, given in zip(message.get("tool_calls") or (), reply["tool_calls"], strict=False):
                if signature := given.get("provider_specific_fields"):
                    call["provider_specific_fields"] = signature
