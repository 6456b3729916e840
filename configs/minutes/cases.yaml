- id: budget
  input: |
    Leitung: Guten Morgen zusammen.
    Finanzen: Wir beschließen ein Budget von 12.000 Euro für die Messe.
    Vertrieb: Der Vertrieb übernimmt die Standplanung bis zum 3. März.
  key_points: [Budget 12.000 Messe, Standplanung 3. März]
- id: umzug
  input: |
    Leitung: Der Umzug ist für den 15. Juni beschlossen.
    Technik: Der Kaffee ist heute übrigens ausgezeichnet.
    Technik: Die Technik kümmert sich um das Netzwerk, z. B. um die Verkabelung.
  key_points: [Umzug 15. Juni, Technik Netzwerk]
- id: datenschutz
  input: |
    Recht: Gem. Art. 30 DSGVO muss das Verzeichnis bis Ende April aktualisiert werden.
    Leitung: Gibt es dazu Fragen?
    Personal: Die Personalabteilung übernimmt die Schulung.
  key_points: [Verzeichnis April, Personalabteilung Schulung]
- id: vertagt
  input: |
    Einkauf: Es liegen erst zwei Angebote vor.
    Leitung: Die Wahl des Lieferanten wird auf den 9. Mai vertagt.
  key_points: [Lieferanten vertagt 9. Mai]
- id: stelle
  input: |
    Personal: Wir hatten viele Rückmeldungen.
    Leitung: Die Stelle im Support ist genehmigt.
    Personal: Die Ausschreibung muss bis Freitag online sein.
  key_points: [Stelle Support genehmigt, Ausschreibung Freitag]
- id: abgelehnt
  input: |
    Vertrieb: Ich hätte gern einen zweiten Dienstwagen.
    Finanzen: Der Antrag auf den Dienstwagen ist abgelehnt.
  key_points: [Dienstwagen abgelehnt]
- id: wartung
  input: |
    Technik: Die Wartung der Server ist für Samstag ab 22 Uhr vereinbart.
    Support: Der Support übernimmt die Information der Kunden.
    Leitung: Danke, das war es für heute.
  key_points: [Wartung Samstag 22, Support Kunden]
- id: preise
  input: |
    Finanzen: Die Kosten sind gestiegen.
    Leitung: Wir beschließen, die Preise zum 1. Januar um 3,5 Prozent zu erhöhen.
  key_points: ["Preise 3,5 1. Januar"]
- id: beilaeufig
  kind: hard
  input: |
    Einkauf: Sollen wir den Vertrag mit der Druckerei kündigen?
    Leitung: Ja, machen wir so.
    Einkauf: Der Einkauf kümmert sich um neue Angebote.
  key_points: [Vertrag Druckerei kündigen, Einkauf Angebote]
- id: korrigiert
  kind: hard
  input: |
    Leitung: Für die Feier hatte ich an 2.000 Euro gedacht.
    Finanzen: Das ist zu viel.
    Leitung: Gut, dann sind 1.500 Euro für die Feier genehmigt.
  key_points: [1.500 Feier]
