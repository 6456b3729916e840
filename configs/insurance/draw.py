"""Draws each made-up report of reports.json as a PDF. `pdftoppm -png -gray -r 100` made the scans of them."""

import json
import textwrap
from pathlib import Path

HERE = Path(__file__).parent


def page(report):
    lines = "".join(f"({line.replace('(', '[').replace(')', ']')}) Tj T*\n" for line in textwrap.wrap(report, 44))
    drawing = (
        "0.9 g 0 170 360 40 re f 0 g 20 20 320 135 re S\n"
        "BT /F 18 Tf 20 184 Td (Schadenmeldung) Tj ET\n"
        f"BT /F 13 Tf 20 TL 30 130 Td\n{lines}ET"
    ).encode("cp1252")
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 360 210]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        b"<</Length %d>>stream\n%s\nendstream" % (len(drawing), drawing),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    content, table = b"%PDF-1.4\n", b"xref\n0 6\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(content)
        content += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    return content + table + b"trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(content)


if __name__ == "__main__":
    for name, report in json.loads((HERE / "reports.json").read_text(encoding="utf-8")).items():
        (HERE / "documents" / f"{name}.pdf").write_bytes(page(report))
