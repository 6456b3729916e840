"""An agent in pydantic-ai."""

import os

from pydantic_ai import Agent


def order_status(order: str) -> str:
    """Look up when an order ships."""
    return "ships on Monday" if order.startswith("1") else "ships on Friday"


agent = Agent(f"openai-chat:{os.environ['MODEL']}", tools=[order_status])


async def answer(input, variables):
    return await agent.run(input)
