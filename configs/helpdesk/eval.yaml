# A keyword search over a few help articles. The shop, its articles and these cases are made up.
name: helpdesk
cases: cases.csv
repeats: 1                      # this app always answers alike; leave this out for a model

systems:
  app: {python: "app.py:answer"}
  # model: {model: openai/gpt-6.1-terra, prompt: "Answer in one sentence: {{ input }}"}

checks:
  correct: {type: contains}     # the case's `expected`
  cited: {type: regex, value: '\[\w+\]', role: measure}
  no_internal_notes: {type: contains, value: INTERNAL, negate: true, role: boundary}

gate:
  pass_rate: {min: 0.8}
