"""The eval file's JSON Schema, for editors."""

from typing import Any

from assay.config.eval import Eval


def eval_schema() -> dict[str, Any]:
    schema = Eval.model_json_schema()
    # A matrix becomes systems before validation, so the model doesn't know of it.
    schema["properties"]["matrix"] = {
        "description": "Models × prompts × parameters, as shorthand for systems.",
        "type": "object",
        "required": ["models"],
    }
    schema["required"].remove("systems")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
