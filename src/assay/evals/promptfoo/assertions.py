"""A test's assertions as a case's checks and criteria, and the rest as entries for the generated script check."""

import re
from dataclasses import dataclass, field
from typing import Any

from assay.core.files.cells import as_text
from assay.core.files.text import decode, read_bytes
from assay.core.files.yaml_text import load_yaml, typed
from assay.evals.checks.base import compiled
from assay.evals.promptfoo.suite import FILE, NotCarriedError, Part, Suite, comma_separated, rendered

_RUBRICS = {
    "llm-rubric": "Does the answer meet this rubric? {}",
    "g-eval": "Does the answer meet these criteria? {}",
    "model-graded-closedqa": "Does the answer meet this criterion? {}",
    "factuality": "Is the answer consistent with these facts? {}",
    "model-graded-factuality": "Is the answer consistent with these facts? {}",
}
_BY_SCRIPT = ("python", "javascript", "cost", "latency", "levenshtein", "word-count")
_CONTEXT = re.compile(r"""\b(?:context|ctx)\??(?:\.get\(["']|\[["']|\.)(prompt|provider\w*|logProbs|trace)\b""")
# An escape, a class of characters, or the end of the text.
_REGEX_PART = re.compile(r"\\k<(\w+)>|\\.|\[\^\]|\[(?:\\.|[^\]\\])*+\]|\$", re.DOTALL)


@dataclass
class Scoring:
    """All that one test's assertions come to."""

    checks: list[Part] = field(default_factory=list)
    criteria: list[str] = field(default_factory=list)
    scripts: list[Part] = field(default_factory=list)
    # The text that the answer must be similar to, with the threshold.
    similar: tuple[str, float] | None = None
    is_refusal: bool = False


def flattened(assertions: list[Part]) -> list[Part]:
    """A set whose assertions must all pass is the same as those assertions."""
    return [
        inner
        for each in assertions
        for inner in (
            flattened(each["assert"]) if each.get("type") == "assert-set" and "threshold" not in each else [each]
        )
    ]


def add_assertion(scoring: Scoring, assertion: Part, variables: Part, suite: Suite, *, knows_prompt: bool) -> None:
    """Raises NotCarriedError. A script can be given the prompt only where there is just one."""
    written = as_text(assertion.get("type"))
    kind, is_negated = written.removeprefix("not-"), written.startswith("not-")
    if "transform" in assertion or "contextTransform" in assertion:
        raise NotCarriedError(f"{written} with a transform")
    if assertion.get("weight") == 0:
        return
    value = assertion.get("value")
    if kind in ("python", "javascript") and as_text(value).startswith(FILE):
        name, _, function = as_text(value).removeprefix(FILE).partition(":")
        if not suite.locate(name).is_file() or name.endswith(".ts"):
            raise NotCarriedError(f"{written} in {name}")
        value = {"file": str(suite.locate(name)), "function": function}
    else:
        value = rendered(
            [suite.inline(item) for item in value] if isinstance(value, list) else suite.inline(value), variables
        )
    if kind in _BY_SCRIPT:
        code = decode(read_bytes(value["file"])) if isinstance(value, dict) and "file" in value else as_text(value)
        for part in (part for part in _CONTEXT.findall(code) if part != "prompt" or not knows_prompt):
            raise NotCarriedError(f"{written} that reads context.{part}")
        options: Part = {key: assertion[key] for key in ("threshold", "config") if key in assertion}
        scoring.scripts.append({"type": kind, "negate": is_negated, "value": value, **options})
    elif kind in _RUBRICS and value and "rubricPrompt" not in assertion:
        if "threshold" in assertion:
            suite.left_out[f"the threshold of {written}, which is now yes or no"] += 1
        question = _RUBRICS[kind].format(" ".join(map(as_text, value)) if isinstance(value, list) else as_text(value))
        scoring.criteria.append(f"Is the answer to the following no? {question}" if is_negated else question)
    elif kind == "similar" and isinstance(value, str) and not (is_negated or scoring.similar):
        scoring.similar = value, float(assertion.get("threshold", 0.75))
    elif kind == "is-refusal":
        scoring.is_refusal = not is_negated
        scoring.checks.append({"type": "refusal"})
    elif checks := _checks(kind, value, is_negated=is_negated):
        scoring.checks += [check | {"negate": True} if is_negated else check for check in checks]
    else:
        raise NotCarriedError(written or "an assertion without a type")


def _checks(kind: str, value: Any, *, is_negated: bool) -> list[Part]:
    if kind in ("is-json", "contains-json"):
        schema = typed(load_yaml(value, kind).data) if isinstance(value, str) else value
        return [{"type": "json", "form": "bare" if kind == "is-json" else "within", "schema": schema or {}}]
    if value in (None, "", []):
        return []
    literally = {"literal": True} | ({} if kind.startswith("icontains") else {"case_sensitive": True})
    match kind.removeprefix("i"):
        case "equals" if isinstance(value, dict | list):
            return [{"type": "json", "form": "bare", "value": value}]
        case "equals" | "contains" if not isinstance(value, dict | list):
            return [{"type": kind.removeprefix("i"), "value": as_text(value), **literally}]
        case "contains-any":
            return [{"type": "contains", "value": comma_separated(value), **literally}]
        case "contains-all" if is_negated:
            every = "".join(f"(?=.*{re.escape(item)})" for item in comma_separated(value))
            return [{"type": "regex", "value": f"(?s{'i' * kind.startswith('i')})\\A{every}"}]
        case "contains-all":
            return [{"type": "contains", "value": item, **literally} for item in comma_separated(value)]
        case "starts-with":
            return [{"type": "regex", "value": rf"\A{re.escape(as_text(value))}"}]
        case "regex":
            return [{"type": "regex", "value": _python_regex(as_text(value))}]
    return []


def _python_regex(pattern: str) -> str:
    """In JavaScript, `$` doesn't match before a last line break, and `\\w` and `\\d` are ASCII."""

    def translated(part: re.Match[str]) -> str:
        return f"(?P={part[1]})" if part[1] else {"$": r"\Z", "[^]": r"[\s\S]"}.get(part[0], part[0])

    result = "(?a)" * bool(re.search(r"\\[wdbWDB]", pattern)) + _REGEX_PART.sub(translated, pattern)
    try:
        # JavaScript has no flags inside a pattern, so promptfoo fails every answer on one.
        compiled("(" if re.match(r"\(\?[a-z]+\)", pattern) else result)
    except ValueError:
        raise NotCarriedError(f"the regex {pattern}") from None
    return result
