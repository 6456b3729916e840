# Scans of four of the reports, read by a model that takes images.
name: insurance-scans
locale: de
repeats: 1

cases:
  - id: wasser
    attachments: documents/wasser.png
    expected: {police: HR-20431, datum: 2026-02-03, betrag: 1250}
  - id: sturm
    attachments: documents/sturm.png
    expected: {police: WG-77810, datum: 2026-01-14, betrag: 3480.5}
  - id: fahrrad
    attachments: documents/fahrrad.png
    expected: {police: HR-11902, datum: 2026-03-21, betrag: 899}
  - id: kueche
    attachments: documents/kueche.png
    expected: {police: HR-55217, datum: 2026-02-09, betrag: 12400}

systems:
  model:
    model: ${MODEL}
    endpoint: ${MODEL_URL}
    prompt:
      - role: system
        content: Read the damage report. Reply as JSON with its policy number (police), date (datum) and amount (betrag).
    params:
      max_tokens: 100
      response_format:
        type: json_schema
        json_schema:
          name: report
          strict: true
          schema:
            type: object
            properties: {police: {type: string}, datum: {type: string}, betrag: {type: string}}
            required: [police, datum, betrag]
            additionalProperties: false

checks:
  data: {type: fields, fields: {betrag: {type: number, tolerance: 0.01}, datum: date}}

gate:
  data.recall: {min: 0.9}
