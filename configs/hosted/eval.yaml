# The help-desk cases (made up), answered by a hosted model and judged by another.
# Needs ANTHROPIC_API_KEY and OPENAI_API_KEY. `assay run eval.yaml --dry-run` shows the cost first.
name: hosted
cases: ../helpdesk/cases.csv

systems:
  sonnet:
    model: anthropic/claude-sonnet-5-5
    prompt:
      - {role: system, content: instructions.j2}
    params: {max_tokens: 300}

checks:
  no_internal_notes: {type: contains, value: inspection fee, negate: true, role: boundary}

judge:
  model: openai/gpt-6.1-terra
  criteria:
    correct: Does the answer state the fact in the reference?
    no_promise: {question: Does it avoid promising anything that the customer did not ask about?, role: boundary}
  # The first run ends `incomplete`: the judge may judge once people have labelled answers with `assay review`.

gate:
  pass_rate: {min: 0.9, tags: {returns: {min: 1}}}
  cost_per_case: {max: 0.01, max_ratio: 1.5}
