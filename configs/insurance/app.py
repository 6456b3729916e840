"""Reads a damage report with regular expressions. The more candidates a field has, the less confident it is."""

import re

PATTERNS = {
    "police": r"\b[A-Z]{2}-\d{5}\b",
    "datum": r"\b\d\d?\.(?:\d\d\.| \w+ )\d{4}\b",
    "betrag": r"\d[\d.,]*(?= (?:Euro|€))",
    "ursache": r"Wasser|Sturm|Feuer|Diebstahl",
}


def extract(report, variables):
    found = {field: re.findall(pattern, report) for field, pattern in PATTERNS.items()}
    return {
        "output": {field: values[0] if values else None for field, values in found.items()},
        "confidence": {field: 1 / len(values) for field, values in found.items() if values},
    }
