"""`python -m benchmarks.tensor_cores [PATTERNS] [--json FILE]`"""

import argparse
import json
import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.tensor_cores import table, warming


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tensor_cores")
    parser.add_argument("patterns", nargs="*", help="parts of the rows' names, with * and ?")
    parser.add_argument("--json", type=Path, help="where to write every contender's time")
    options, start = parser.parse_args(), time.monotonic()
    patterns = [f"*{each}*" for each in options.patterns or [""]]
    keys = [key for key in table.ROWS if any(fnmatchcase(key, each) for each in patterns)]
    if not keys:
        parser.error(f"no row matches. They are: {' '.join(table.ROWS)}")

    jobs = warming.jobs_for(keys)
    count = min(len(jobs), max(len(os.sched_getaffinity(0)) - 1, 1))
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        warmed = [pool.submit(warming.warm, *job) for job in jobs]
        from benchmarks.tensor_cores import contenders  # while they work

        machine = contenders.machine()
    for each in warmed:
        each.result()  # which raises if one crashed or hung
    print(f"compiled after {time.monotonic() - start:.0f} s", file=sys.stderr)

    results = {}
    for key in keys:
        signal.alarm(warming.LIMIT_S)
        try:
            results[key] = contenders.measure(key)
        except Exception as error:
            results[key] = {"us": {}, "errors": [f"{error!r:.300}"]}
        if options.json:
            options.json.write_text(json.dumps({"machine": machine, "rows": results}, indent=1))
    signal.alarm(0)
    print(f"{machine}; {time.monotonic() - start:.0f} s\n", *table.markdown(results), sep="\n")
    return any(table.ratio(result) is None for result in results.values())


if __name__ == "__main__":
    sys.exit(main())
