"""The manual's pages that come from the code. `make docs` writes them."""

import inspect
import json
from collections import Counter
from pathlib import Path

import click

from assay.cli.main import COMMANDS, assay
from assay.evals.config import eval_schema

FOLDER = Path(__file__).parents[2] / "docs/reference"
NOTICE = "<!-- `make docs` writes this page from the code. -->"
SHARED_OPTIONS = ("--store", "--json")
# The parts of the file that are no system, check or criterion: each one's heading, and its name in the schema.
PARTS = {
    "`gate.METRIC`": "Threshold",
    "`judge`": "JudgeConfig",
    "`judge.calibration`": "CalibrationRule",
    "`judge.pairwise`": "PairwiseConfig",
    "`user`": "SimulatedUser",
    "`monitor`": "MonitorConfig",
    "`mask`": "MaskStep",
    "`price`": "Price",
    "`http` of a system": "Request",
    "A tool of a model": "Tool",
    "A field of a `fields` check": "FieldRule",
}
CALL_KEYS = ("concurrency", "rpm", "tpm", "timeout", "retries")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines) * bool(rows)


def key_table(schema, only=None, without=()):
    rows = []
    for key, about in schema["properties"].items():
        if key in (only or [key]) and key not in ("type", *without):
            default = about.get("default")
            is_plain = isinstance(default, int | float) or (default and len(json.dumps(default)) < 50)
            shown = f"`{default if isinstance(default, str) else json.dumps(default)}`" * bool(is_plain)
            choices = ", ".join(f"`{choice}`" for choice in about.get("enum", ()))
            meaning = about["description"].replace("*", "\\*").replace("<", "&lt;") + f" One of {choices}." * bool(
                choices
            )
            rows.append([f"`{key}`", "required" if key in schema.get("required", ()) else shown, meaning])
    return table(["Key", "Default", "Meaning"], rows)


def keys_page():
    schema = eval_schema()
    parts = schema["$defs"]

    def kinds(mapping):
        choices = mapping["additionalProperties"]["anyOf"]
        return [parts[each["$ref"].rpartition("/")[2]] for each in choices if "$ref" in each]

    def family(title, members, name_of, shared):
        counts = Counter(key for member in members for key in member["properties"])
        some = any(counts[key] < len(members) for key in shared)
        yield from (f"## {title}", "These keys are shared, as far as they apply." if some else "All take these keys.")
        yield key_table(members[0], only=shared)
        for member in members:
            yield from (f"### `{name_of(member)}`", member["description"], key_table(member, without=shared))

    def type_of(member):
        return member["properties"]["type"]["default"]

    systems, checks = (kinds(schema["properties"][name]) for name in ("systems", "checks"))
    criteria = kinds(parts["JudgeConfig"]["properties"]["criteria"])
    blocks = [NOTICE, "# The eval file's keys", "[The eval file](eval-file.md) explains how they work together."]
    blocks += [key_table(schema)]
    blocks += family("Systems", systems, lambda member: member["required"][0], (*CALL_KEYS, "version", "price"))
    blocks += family("Checks", checks, type_of, ("role", "extract", "negate"))
    blocks += family("Criteria", criteria, type_of, ("role", "unless"))
    blocks += ["## Other parts", f"`judge` and `user` also take a system's {', '.join(f'`{k}`' for k in CALL_KEYS)}."]
    for title, name in PARTS.items():
        blocks += [f"### {title}", parts[name]["description"], key_table(parts[name], without=CALL_KEYS)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def option_table(context, is_wanted):
    options = [each for each in context.command.params if isinstance(each, click.Option) and is_wanted(each.opts[0])]
    records = (option.get_help_record(context) for option in options)
    return table(["Option", "Meaning"], [[f"`{usage}`", text.replace("<", "&lt;")] for usage, text in records])


def command_blocks(command, name):
    context = click.Context(command, info_name=name)
    if isinstance(command, click.Group):
        for inner in command.list_commands(context):
            yield from command_blocks(command.get_command(context, inner), f"{name} {inner}")
        return
    yield f"### `{' '.join([name, *command.collect_usage_pieces(context)[1:]])}`"
    yield inspect.cleandoc(command.help).replace("<", "&lt;")
    yield option_table(context, lambda option: option not in SHARED_OPTIONS)


def commands_page():
    blocks = [
        NOTICE,
        "# Commands",
        "Square brackets give a default. Each command that uses a store takes these options.",
    ]
    blocks += [option_table(click.Context(assay.get_command(None, "run")), SHARED_OPTIONS.__contains__)]
    for heading, names in COMMANDS.items():
        blocks += [f"## {heading}"]
        blocks += [block for name in names for block in command_blocks(assay.get_command(None, name), f"assay {name}")]
    return "\n\n".join(filter(None, blocks)) + "\n"


PAGES = {FOLDER / "keys.md": keys_page, FOLDER / "commands.md": commands_page}

if __name__ == "__main__":
    for path, page in PAGES.items():
        path.write_text(page())
