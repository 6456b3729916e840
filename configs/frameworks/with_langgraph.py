"""An agent in LangGraph."""

import os

from langchain.agents import create_agent


def order_status(order: str) -> str:
    """Look up when an order ships."""
    return "ships on Monday" if order.startswith("1") else "ships on Friday"


agent = create_agent(f"openai:{os.environ['MODEL']}", tools=[order_status])


def answer(input, variables):
    return agent.invoke({"messages": input})
