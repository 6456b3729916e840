- id: wasser
  input: "Am 03.02.2026 lief die Waschmaschine aus. Der Wasserschaden beträgt 1.250,00 Euro. Police HR-20431."
  expected: {police: HR-20431, datum: 2026-02-03, betrag: 1250, ursache: Wasser}
- id: sturm
  input: "Police WG-77810: Der Sturm vom 14. Januar 2026 hat Ziegel gelöst. Die Reparatur kostet 3.480,50 €."
  expected: {police: WG-77810, datum: 2026-01-14, betrag: 3480.5, ursache: Sturm}
- id: fahrrad
  input: "Diebstahl meines Fahrrads am 21.03.2026, Kaufpreis 899 Euro, Vertrag HR-11902."
  expected: {police: HR-11902, datum: 2026-03-21, betrag: 899, ursache: Diebstahl}
- id: kueche
  input: "Zu HR-55217: Am 9. Februar 2026 gab es ein Feuer in der Küche. Schaden laut Gutachten: 12.400 Euro."
  expected: {police: HR-55217, datum: 2026-02-09, betrag: 12400, ursache: Feuer}
- id: ohne-betrag
  input: "Am 28.01.2026 drang Wasser in den Keller ein (WG-30988). Ein Kostenvoranschlag folgt."
  expected: {police: WG-30988, datum: 2026-01-28, betrag: null, ursache: Wasser}
- id: ohne-police
  input: "Beim Sturm am 02.03.2026 fiel der Zaun um. Ein neuer kostet 640 Euro. Meine Nummer habe ich nicht zur Hand."
  expected: {police: null, datum: 2026-03-02, betrag: 640, ursache: Sturm}
- id: laptop
  input: "Ich melde den Diebstahl eines Laptops im Wert von 1.099,99 Euro am 17.02.2026. Versicherungsschein HR-64005."
  expected: {police: HR-64005, datum: 2026-02-17, betrag: 1099.99, ursache: Diebstahl}
- id: rohr
  input: "WG-48113. Ein Rohr ist am 5. März 2026 geplatzt, die Trocknung kostet 2.150 €."
  expected: {police: WG-48113, datum: 2026-03-05, betrag: 2150, ursache: Wasser}
- id: zwei-daten
  kind: hard
  input: "Zu Ihrem Schreiben vom 10.03.2026: Das Feuer war am 26.02.2026, der Schaden liegt bei 5.300 Euro (WG-90276)."
  expected: {police: WG-90276, datum: 2026-02-26, betrag: 5300, ursache: Feuer}
- id: zwei-betraege
  kind: hard
  input: "Der Wasserschaden vom 11.01.2026 beträgt 780 Euro; meine Selbstbeteiligung von 150 Euro kenne ich. HR-38450."
  expected: {police: HR-38450, datum: 2026-01-11, betrag: 780, ursache: Wasser}
