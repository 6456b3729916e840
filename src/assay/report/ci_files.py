"""The files that `assay run` writes for a CI service."""

from pathlib import Path

from assay.report.junit import junit_xml
from assay.report.markdown import markdown_summary
from assay.runs.catalog import StoredRun


def write_ci_files(run: StoredRun, junit: Path | None, markdown: Path | None) -> None:
    if junit:
        junit.write_bytes(junit_xml(run))
    if markdown:
        markdown.write_text(markdown_summary(run.summary), encoding="utf-8")
