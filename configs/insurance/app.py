"""Reads a damage report from its PDF. The more candidates a field has, the less confident it is."""

import re
from pathlib import Path

PATTERNS = {
    "police": r"\b[A-Z]{2}-\d{5}\b",
    "datum": r"\b\d\d?\.(?:\d\d\.| \w+ )\d{4}\b",
    "betrag": r"\d[\d.,]*(?= (?:Euro|€))",
    "ursache": r"Wasser|Sturm|Feuer|Diebstahl",
}


def text_of(path):
    """Enough for the simple PDFs here. A real app would use a PDF library, or a model."""
    return " ".join(re.findall(r"\((.*)\) Tj", Path(path).read_text(encoding="cp1252")))


def extract(request, variables):
    report = text_of(variables["attachments"][0])
    found = {field: re.findall(pattern, report) for field, pattern in PATTERNS.items()}
    return {
        "output": {field: values[0] if values else None for field, values in found.items()},
        "confidence": {field: 1 / len(values) for field, values in found.items() if values},
    }
