# Case handling in Danish, with paragraph citations. The regulation and these cases are made up.
name: case-handling
cases: cases.csv
locale: da
repeats: 1                      # this app always answers alike; leave this out for a model

systems:
  app: {python: "app.py:answer"}

checks:
  correct: {type: contains}
  cited: {type: citations, pattern: '§ ?\d+(?: ?[a-z]\b)?(?:, stk\. ?\d+)?'}
  found: {type: retrieval, k: 1, role: measure}     # the app answers from its first paragraph only
  refusals: {type: refusal}

gate:
  pass_rate: {min: 0.8}
  cited.retrieved: {min: 1}     # it never cites a paragraph that it didn't retrieve
  refusals.declined: {min: 1}
