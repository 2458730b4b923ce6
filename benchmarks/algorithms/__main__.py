"""Time the algorithms against their peers, and print the tables for docs/performance.md.

The figures and the plot are left in build/, unless --json names another file.
"""

import argparse
import functools
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.algorithms import cub, first_calls, results, rows, workers

show = functools.partial(print, flush=True)


def parse():
    parser = argparse.ArgumentParser("python -m benchmarks.algorithms", description=__doc__)
    option = parser.add_argument
    option("patterns", nargs="*", help="regular expressions, searched for in group/name/size")
    option("--json", type=Path, default=cub.BUILD / "algorithms.json", metavar="FILE")
    option("--quick", action="store_true", help="3 rounds, only our first calls, and no tables")
    option("--list", action="store_true", help="print the rows' names, and stop")
    option("--from", dest="runs", nargs="+", type=Path, metavar="FILE", help="use earlier figures")
    option(
        "--baseline", type=Path, metavar="FILE", help="a run that `large` and `first` must match"
    )
    options = parser.parse_args()
    if not (keys := rows.matching(options.patterns)):
        parser.error("no row matches: see --list")
    return options, keys


def timed(keys, found, is_quick):
    """Yield each row's name and figures."""
    worker, start = workers.Worker(), time.perf_counter()
    try:
        with ThreadPoolExecutor(1) as thread:
            preparing = thread.submit(worker.call, "prepare", keys, limit_s=0)  # it may run nvcc
            broken = workers.warm(keys)
            found["setting"], package = preparing.result()
    except workers.RowError as error:
        sys.exit(f"The benchmarks need an NVIDIA GPU and the peers: {error.args[0]}")
    show(f"{found['setting']}\n{package}, compiled in {time.perf_counter() - start:.0f} s")
    for key in keys:
        if key in broken:
            yield key, {"errors": [broken[key]]}
            continue
        try:
            yield key, worker.call("measure", key, *[3] * is_quick)
        except workers.RowError as error:
            yield key, {"errors": [error.args[0]]}
    worker.close()


def measured(keys, options, baseline):
    found, start = {"setting": "", "rows": {}}, time.perf_counter()
    firsts = {key: rows.ROWS[key].options["name"] for key in keys if key.startswith("first/")}
    others = [key for key in keys if key not in firsts]
    sources = [timed(others, found, options.quick)] if others else []
    for source in *sources, zip(firsts, first_calls.measure(firsts.values(), options.quick)):
        for key, row in source:
            found["rows"][key] = row = {"target": rows.ROWS[key].target, **row}
            show(results.line(key, results.against(baseline, key, row)))
            options.json.write_text(json.dumps(found))  # so that a run cut short leaves its rows
    show(f"{len(keys)} rows in {time.perf_counter() - start:.0f} s")
    return found


def main():
    options, keys = parse()
    if options.list:
        return show(*keys, sep="\n")
    options.json.parent.mkdir(parents=True, exist_ok=True)
    baseline = json.loads(options.baseline.read_text())["rows"] if options.baseline else {}
    runs = [json.loads(path.read_text()) for path in options.runs or []]
    runs = runs or [measured(keys, options, baseline)]
    merged = {key: row for run in runs for key, row in run["rows"].items()}
    found = {key: results.against(baseline, key, merged[key]) for key in keys if key in merged}
    if not options.quick:
        setting = "; ".join(sorted({run["setting"] for run in runs} - {""}))
        show("", setting, *results.tables(found), "", sep="\n\n")
        results.plot(found, setting, options.json.with_suffix(".png"))
    show(*results.summary(found), sep="\n")
    failed = [key for key, row in found.items() if row["errors"]]
    return f"{len(failed)} failed: {' '.join(failed)}" if failed else None


sys.exit(main())
