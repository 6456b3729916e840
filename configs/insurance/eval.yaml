# Data from insurance claims in German, as PDFs. The reports are made up, and draw.py has drawn them.
name: insurance
cases: cases.yaml
locale: de
repeats: 1                      # this app always answers alike; leave this out for a model

systems:
  app: {python: "app.py:extract"}

checks:
  shape: {type: json, schema: {type: object, required: [police, datum, betrag, ursache]}, role: measure}
  data:
    type: fields
    fields: {betrag: {type: number, tolerance: 0.01}, datum: date}
    target_precision: 0.99      # for the confidence above which a value needs no second look

gate:
  data.precision: {min: 0.95}
  data.recall: {min: 0.9}
  data.betrag.precision: {min: 1}
