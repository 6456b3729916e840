"""A model with a prompt."""

from functools import partial

from pydantic import Field

from assay.answers import Answer, Message
from assay.calls.model import ModelClient, ModelConfig
from assay.calls.network import Network
from assay.cases.case import Case
from assay.scoring import Setup
from assay.systems.base import LiveSystem, Responder
from assay.systems.prompt import Prompt, WrittenPrompt


class ModelSystem(ModelConfig, LiveSystem):
    prompt: WrittenPrompt | None = Field(None, description="A Jinja template: text, messages, or a file of either.")

    _prompt: Prompt

    def prepare(self, setup: Setup) -> None:
        self._prompt = Prompt(self.prompt, setup.sources)
        for case in setup.cases if self.prompt else ():
            self._prompt.messages(case)

    def messages(self, case: Case) -> list[Message]:
        return self._prompt.messages(case)

    def connect(self, name: str, network: Network) -> Responder:
        client = ModelClient(name, self, network)
        return Responder(client.caller, partial(self._answer, client))

    async def _answer(self, client: ModelClient, case: Case) -> Answer:
        return await client.ask(self.messages(case))
