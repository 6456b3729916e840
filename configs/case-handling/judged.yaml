# The same made-up cases, with what only a judge can tell. Needs OPENAI_API_KEY, or another judge.
name: case-handling-judged
cases: cases.csv
locale: da
repeats: 1

systems:
  app: {python: "app.py:answer"}

checks:
  correct: {type: contains}
  refusals: {type: refusal}

judge:
  model: openai/gpt-6.1-terra
  calibration: {required: false}   # until you have labels; judged figures are marked as uncalibrated
  criteria:
    faithful: {type: faithfulness}
    well_cited: {type: citation_support, pattern: '§ ?\d+(?: ?[a-z]\b)?(?:, stk\. ?\d+)?'}

gate:
  pass_rate: {min: 0.8}
