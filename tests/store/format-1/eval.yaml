cases: cases.jsonl
repeats: 1
name: fixture
systems:
  s:
    python: app.py:answer
    concurrency: 1
checks:
  same:
    type: equals
judge:
  model: judge
  endpoint: ${MODEL_URL}
  concurrency: 1
  price:
    input: 1
    output: 2
  criteria:
    fine: Is it on topic?
  calibration:
    min_labels: 20
gate:
  pass_rate:
    min: 0.4
monitor:
  cron: 0 6 * * *
