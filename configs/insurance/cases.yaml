- id: wasser
  input: Lies die Schadenmeldung.
  attachments: documents/wasser.pdf
  expected: {police: HR-20431, datum: 2026-02-03, betrag: 1250, ursache: Wasser}
- id: sturm
  input: Lies die Schadenmeldung.
  attachments: documents/sturm.pdf
  expected: {police: WG-77810, datum: 2026-01-14, betrag: 3480.5, ursache: Sturm}
- id: fahrrad
  input: Lies die Schadenmeldung.
  attachments: documents/fahrrad.pdf
  expected: {police: HR-11902, datum: 2026-03-21, betrag: 899, ursache: Diebstahl}
- id: kueche
  input: Lies die Schadenmeldung.
  attachments: documents/kueche.pdf
  expected: {police: HR-55217, datum: 2026-02-09, betrag: 12400, ursache: Feuer}
- id: ohne-betrag
  input: Lies die Schadenmeldung.
  attachments: documents/ohne-betrag.pdf
  expected: {police: WG-30988, datum: 2026-01-28, betrag: null, ursache: Wasser}
- id: ohne-police
  input: Lies die Schadenmeldung.
  attachments: documents/ohne-police.pdf
  expected: {police: null, datum: 2026-03-02, betrag: 640, ursache: Sturm}
- id: laptop
  input: Lies die Schadenmeldung.
  attachments: documents/laptop.pdf
  expected: {police: HR-64005, datum: 2026-02-17, betrag: 1099.99, ursache: Diebstahl}
- id: rohr
  input: Lies die Schadenmeldung.
  attachments: documents/rohr.pdf
  expected: {police: WG-48113, datum: 2026-03-05, betrag: 2150, ursache: Wasser}
- id: zwei-daten
  kind: hard
  input: Lies die Schadenmeldung.
  attachments: documents/zwei-daten.pdf
  expected: {police: WG-90276, datum: 2026-02-26, betrag: 5300, ursache: Feuer}
- id: zwei-betraege
  kind: hard
  input: Lies die Schadenmeldung.
  attachments: documents/zwei-betraege.pdf
  expected: {police: HR-38450, datum: 2026-01-11, betrag: 780, ursache: Wasser}
