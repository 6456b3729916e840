"""The calls that a verdict takes, on published results of real models. These need ASSAY_REFERENCE_DATA."""

import json
import os
import random
from pathlib import Path
from statistics import mean, median

ROUNDS = int(os.environ.get("ROUNDS", 20))


def _rows(name):
    folder = os.environ.get("ASSAY_REFERENCE_DATA")
    return [*map(json.loads, (Path(folder) / "model-matrices" / name).read_text().splitlines())] if folder else []


def _eval(bench, name, columns, systems, **config):
    """Each column gives every case's chance of a right answer, and each system reads one column."""
    case = lambda n: {"expected": "right", **{key: chances[n] for key, chances in columns.items()}}  # noqa: E731
    systems = {name: bench.model() | {"prompt": f"Chance: {{{{ {key} }}}}"} for name, key in systems.items()}
    return bench.eval(name, len(next(iter(columns.values()))), case=case, systems=systems, criteria=0, **config)


def _run(bench, path, *options):
    bench.endpoint()
    return json.loads(bench.assay("run", path, "--json", *options).out), bench.endpoint()["calls"]


def against_baseline(bench):
    if not (models := _rows("cruxeval.jsonl")):
        return
    draw, found = random.Random(0), {"unchanged": [], "dropped": []}
    with bench.running_server():
        for number, model in enumerate(draw.sample(models, min(ROUNDS, len(models)))):
            chances = model["pass_rate"]
            dropped = list(chances)
            for case in draw.sample(range(800), 800):
                dropped[case] *= mean(chances) - mean(dropped) >= 0.15
            columns, gate = {"unchanged": chances, "dropped": dropped}, {"pass_rate": {"max_drop": 0.05}}
            for column, results in found.items():
                path = _eval(bench, f"model-{number}", columns, {"s": column}, repeats=3, gate=gate)
                if column == "unchanged":
                    bench.assay("baseline", _run(bench, path)[0]["run_id"])
                (early, calls), (full, _) = _run(bench, path, "--stop-early"), _run(bench, path)
                results.append((calls, early["verdict"] == full["verdict"]))
    for column, results in found.items():
        calls, same = zip(*results, strict=True)
        yield column, f"median {median(calls):.0f} of 2,400 calls; the full run's verdict {sum(same)} of {len(same)}"


def race(bench):
    if not (models := _rows("right.jsonl")):
        return
    draw, shares, near = random.Random(0), [], 0
    with bench.running_server():
        for number in range(ROUNDS):
            field = draw.sample([row for row in models if row["benchmark"] == ("gsm", "med_qa")[number % 2]], 16)
            columns = {f"m{place}": list(map(int, row["right"])) for place, row in enumerate(field)}
            summary, calls = _run(bench, _eval(bench, "race", columns, {key: key for key in columns}), "--race")
            shares.append(calls / 16_000)
            near += sum(columns[summary["best"]]) >= max(map(sum, columns.values())) - 10
    yield (
        "a race of 16",
        f"mean {mean(shares):.1%} of the calls, at most {max(shares):.1%}; within 1 point {near} of {ROUNDS}",
    )
