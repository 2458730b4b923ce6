"""Run numba-cuda's own tests as stock and under install(), and compare the two.

With --emulate, run those of its cudapy folder on the emulator, and compare with emulated.toml.
Other arguments go to pytest, as in `python -m tests.upstream -k atomics -n 4`.
"""

import argparse
import json
import sys
import tomllib
from collections import Counter
from pathlib import Path

from numba import cuda

from tests.upstream.running import HERE, ROOT, run
from tests.upstream.verdict import EmulatedRun, complaints, known_failures


def on_a_gpu(directory, pytest_arguments):
    if not cuda.is_available():
        sys.exit("numba-cuda's tests need an NVIDIA GPU and its driver, or --emulate.")
    results = {}
    for mode in "stock", "typed":
        results[mode], fallbacks = run(mode, directory, [""], pytest_arguments)
        counts = sorted(Counter(results[mode].values()).items())
        print(f"{mode}:", ", ".join(f"{n} {outcome}" for outcome, n in counts))
    exceptions = tomllib.loads((HERE / "exceptions.toml").read_text())
    return complaints(results["stock"], results["typed"], fallbacks, exceptions)


def on_the_emulator(directory, pytest_arguments, stock):
    outcomes, _ = run("emulated", directory, ["cudapy"], pytest_arguments)
    verdict = EmulatedRun(outcomes, known_failures(), stock and json.loads(stock.read_text()))
    print(*verdict.summary(), sep="\n")
    return verdict.complaints()


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--logs", type=Path, default=ROOT / "build" / "upstream")
    parser.add_argument("--emulate", action="store_true")
    parser.add_argument(
        "--stock", type=Path, help="with --emulate: the stock.json that a run on a GPU has left"
    )
    arguments, pytest_arguments = parser.parse_known_args()
    directory = arguments.logs.resolve()
    directory.mkdir(parents=True, exist_ok=True)

    if arguments.emulate:
        found = on_the_emulator(directory, pytest_arguments, arguments.stock)
    else:
        found = on_a_gpu(directory, pytest_arguments)
    print(*found, f"{len(found)} complaints; the logs are in {directory}", sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
