import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.core.sentences import sentence_spans, sentences

TEXTS = [
    ["Under 42 U.S.C. § 1983, a claim lies.", "See Smith v. Jones, 12 F.3d 45 (2d Cir. 1999).", "It failed."],
    ["Art. 6(1)(f) GDPR applies, e.g. to marketing.", "Dr. Lee disagreed."],
    ["The fee is $1.50 per day.", "Pay by 5 p.m. on Friday."],
    ["See Sec. 4 para. 2 of the Act.", "No. 5 is repealed."],
    ["The limit is set in section 12.", "It is four weeks."],
    ["Is it covered?", "No.", "It is not."],
    ["北京是首都。", "上海很大。"],
    ["Acme Inc. must pay, cf. clause 3.2.", "The court agreed."],
    ["Das gilt z. B. für Mieter.", "Es steht in § 12.", "Danach endet die Frist."],
    ["Nach § 535 Abs. 1 S. 2 BGB haftet der Vermieter.", "Vgl. BGH, Urt. v. 12. März 2020, Az. VIII ZR 31/18."],
    ["Gem. Art. 6 Abs. 1 lit. f DSGVO i. V. m. § 26 BDSG ist das zulässig.", "Die Frist endet am 3. Oktober 2026."],
    ["Die Kosten betragen ca. 1.500 Euro zzgl. MwSt. pro Jahr.", "Das ist u. a. in Nr. 4 geregelt."],
    ["Der Antrag ist bis zum 31.12.2026 zu stellen.", "Er gilt ggf. rückwirkend, d. h. ab Januar."],
    ["Es gelten §§ 3 ff. SGB II bzw. Rn. 14.", "Der 2. Senat entschied so."],
    ["Das gilt z.B. Mietern gegenüber i.S.d. Gesetzes.", "Die Frist beträgt 14 Tage."],
    ["Das Gesetz gilt seit 2020.", "Es wurde geändert."],
    ["Det følger af § 12, stk. 2, nr. 3.", "Fristen er 4 uger."],
    ["Du kan klage, jf. forvaltningslovens § 25, stk. 1.", "Klagen sendes f.eks. til Ankestyrelsen."],
    ["Ydelsen er 1.500 kr. pr. måned.", "Den udbetales den 1. januar 2026."],
    ["Se lovbek. nr. 1089 af 16. august 2023, kap. 4.", "Reglen gælder bl.a. EU-borgere."],
    ["Efter § 7, stk. 2, 1. pkt. skal kommunen svare.", "Det gælder iht. Serviceloven."],
    ["Beløbet er 500 kr.", "Det betales ca. 3 dage efter, dvs. senest kl. 12."],
    ["Se stk. 2.", "Ansøgningen skal være skriftlig, jf. Ankestyrelsens praksis."],
    ["Loven gælder fra 2020.", "Den er ændret."],
    ["It is so. [1]", "It is not. [doc-2][doc-3]", "More [3].", "Yes.[4]", "No"],
    ["Der Mieter zahlt die Nebenkosten.", "§ 556 BGB regelt das."],
    ['["fee is 5"]'],
    ["Du skal betale et gebyr.", "§ 4 fastsætter beløbet."],
    ["Die Kündigung ist gem. § 573c Abs. 1 Satz 1 BGB wirksam.", "Sie ging am 2. Mai zu.", "Ist das klar?"],
    ["Afgørelsen kan påklages, jf. § 60, stk. 1, i lov nr. 265.", "Det koster ikke noget."],
    ["The tenant must give notice, i.e. in writing.", "Mr. Smith v. Acme Ltd. is on point.", "It binds."],
    ["Der Anspruch folgt aus § 280 Abs. 1 i. V. m. § 241 Abs. 2 BGB (vgl. Rn. 12).", "Er verjährt in drei Jahren."],
]


@pytest.mark.parametrize("wanted", TEXTS, ids=lambda wanted: wanted[0][:30])
def test_splits_where_a_reader_would(wanted):
    assert sentences(" ".join(wanted)) == wanted
    assert sentences(unicodedata.normalize("NFD", " ".join(wanted))) == wanted


def test_lists_and_wrapped_lines():
    text = "Terms:\r\n- one [1]\n2. Two is\nwrapped.\n[2]\n\n---\n3. Oktober ist ein Feiertag."
    assert sentences(text) == ["Terms:", "one [1]", "Two is\nwrapped.\n[2]", "3. Oktober ist ein Feiertag."]


@given(st.lists(st.sampled_from(["Word", "z. B.", ".", " ", "\n", "[x]", "§", "。", "北", '"', "(", "?", "😀"])))
def test_no_word_is_lost_or_repeated(pieces):
    text = "".join(pieces)
    spans = sentence_spans(text)
    assert [edge for span in spans for edge in span] == sorted(edge for span in spans for edge in span)
    for word in ("Word", "北"):
        assert sum(text[start:end].count(word) for start, end in spans) == text.count(word)
