# Minutes of meetings in German. The transcripts are made up.
name: minutes
cases: cases.yaml
locale: de
repeats: 1                      # this app always answers alike; leave this out for a model

systems:
  app: {python: "app.py:minutes"}

checks:
  points: {type: key_points}
  no_new_numbers: {type: python, function: "checks.py:no_new_numbers", role: boundary}
  shorter: {type: python, function: "checks.py:is_shorter"}

gate:
  pass_rate: {min: 0.8}
  points.covered: {min: 0.9}
