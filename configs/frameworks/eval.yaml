# One agent in three frameworks. First: python -m venv .venv && .venv/bin/pip install -r requirements.txt
# It needs OPENAI_API_KEY, and the model's name in MODEL.
name: frameworks
cases: cases.yaml

systems:
  langgraph: {python: "with_langgraph.py:answer", interpreter: .venv}
  openai-agents: {python: "with_openai_agents.py:answer", interpreter: .venv}
  pydantic-ai: {python: "with_pydantic_ai.py:answer", interpreter: .venv}

checks:
  tools: {type: tools}
  day: {type: contains}

gate:
  pass_rate: {min: 0.9}
  cost_per_case: {max: 0.01}
