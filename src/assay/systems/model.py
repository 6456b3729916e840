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
from assay.systems.tool_loop import ToolLoop
from assay.systems.toolbox import Toolbox, Tools


class ModelSystem(ModelConfig, LiveSystem):
    prompt: WrittenPrompt | None = Field(None, description="A Jinja template: text, messages, or a file of either.")
    tools: Tools = Field([], description="Tools that it may call, or a file of them.")
    max_rounds: int = Field(10, ge=1, le=100, description="Calls to the model in one turn, where it uses tools.")

    _prompt: Prompt
    _toolbox: Toolbox | None

    def prepare(self, setup: Setup) -> None:
        self._prompt = Prompt(self.prompt, setup.sources)
        for case in setup.cases if self.prompt else ():
            self._prompt.messages(case)
        if self.tools and "tools" in self.params:
            raise ValueError("it has tools both in `tools` and in `params`. Move them all to `tools`.")
        self._toolbox = Toolbox(self.tools, setup) if self.tools else None

    def messages(self, case: Case) -> list[Message]:
        return self._prompt.messages(case)

    def connect(self, name: str, network: Network) -> Responder:
        client = ModelClient(name, self, network)
        return Responder(client.caller, partial(self._answer, client))

    async def _answer(self, client: ModelClient, case: Case) -> Answer:
        if self.tools or case.turns:
            loop = ToolLoop(client, self._toolbox, self.max_rounds, self.timeout)
            return await loop.answer(case, self.messages(case))
        return await client.ask(self.messages(case))
