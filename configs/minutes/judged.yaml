# The same made-up transcripts, judged by meaning. Needs OPENAI_API_KEY, or other models.
name: minutes-judged
cases: cases.yaml
locale: de

systems:
  model: {model: openai/gpt-6.1-terra, prompt: "Nenne knapp die Beschlüsse und Aufgaben dieser Sitzung:\n{{ input }}"}

checks:
  no_new_numbers: {type: python, function: "checks.py:no_new_numbers", role: boundary}

judge:
  model: openai/gpt-6.1-terra
  calibration: {required: false}   # until you have labels; judged figures are marked as uncalibrated
  criteria:
    points: {type: key_points}
    nothing_invented: {type: faithfulness, against: input}

gate:
  pass_rate: {min: 0.8}
  points.covered: {min: 0.9}
