"""An agent in the OpenAI Agents SDK."""

import os

from agents import Agent, Runner, function_tool, set_default_openai_api

set_default_openai_api("chat_completions")


@function_tool
def order_status(order: str) -> str:
    """Look up when an order ships."""
    return "ships on Monday" if order.startswith("1") else "ships on Friday"


agent = Agent(name="support", model=os.environ["MODEL"], tools=[order_status])


async def answer(input, variables):
    return await Runner.run(agent, input)
