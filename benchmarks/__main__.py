"""python -m benchmarks [SCENARIO...]"""

import sys
from tempfile import TemporaryDirectory

from benchmarks.bench import Bench
from benchmarks.scenarios import SCENARIOS

if unknown := set(sys.argv[1:]) - SCENARIOS.keys():
    sys.exit(f"There is no scenario {unknown.pop()}. Choose from: {', '.join(SCENARIOS)}")
for name in sys.argv[1:] or SCENARIOS:
    with TemporaryDirectory(prefix="assay-benchmark-") as folder, Bench(folder) as bench:
        for label, figure in SCENARIOS[name](bench):
            print(f"| {label} | {figure} |", flush=True)
