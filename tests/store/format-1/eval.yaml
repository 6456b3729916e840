cases: cases.jsonl
repeats: 1
name: fixture
systems:
  s:
    model: m
    endpoint: ${MODEL_URL}
    concurrency: 1
    price: &id001
      input: 1
      output: 2
checks:
  same:
    type: equals
judge:
  model: judge
  endpoint: ${MODEL_URL}
  concurrency: 1
  price: *id001
  criteria:
    fine: Is it on topic?
  calibration:
    min_labels: 20
gate:
  pass_rate:
    min: 0.4
monitor:
  cron: 0 6 * * *
