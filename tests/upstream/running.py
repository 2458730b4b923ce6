"""Running numba-cuda's tests in another interpreter."""

import json
import os
import subprocess
import sys
from pathlib import Path

from numba import cuda

from tests.upstream.verdict import TOO_LARGE, known_failures

HERE = Path(__file__).parent
ROOT = HERE.parent.parent

_SECONDS = 600  # for one test on the emulator


def run(mode, directory, folders, pytest_arguments):
    """Return the outcome of each test, and the fallbacks to stock. The log is left in `directory`.

    `mode` is "stock", "typed" or "emulated", and `folders` are modules within `numba.cuda.tests`.
    """
    outcomes, fallbacks = directory / f"{mode}.json", directory / f"{mode}-fallbacks.txt"
    outcomes.unlink(missing_ok=True)
    fallbacks.write_text("")
    paths = [HERE / "site", ROOT, *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "UPSTREAM_MODE": mode,
        "UPSTREAM_OUTCOMES": str(outcomes),
        "UPSTREAM_FALLBACKS": str(fallbacks),
    }
    if is_emulated := mode == "emulated":
        environment["UPSTREAM_NOT_RUN"] = " ".join(known_failures()[TOO_LARGE])
    command = [
        sys.executable,
        *(("-m", "numba_addrspace", "run", "--emulate") if is_emulated else ()),
        *("-m", "pytest", "-q", "--tb=short", "-c", os.devnull),
        *("--rootdir", str(Path(cuda.__file__).with_name("tests"))),
        *("-p", "upstream_plugin", "-p", "no:cacheprovider"),
        *("-o", "consider_namespace_packages=true", "--pyargs"),
        *(f"numba.cuda.tests.{folder}".rstrip(".") for folder in folders),
        *("--ignore-glob", "*/benchmarks/*", "-n", "auto", "--dist", "loadscope"),
        *((f"--timeout={_SECONDS}",) if is_emulated else ()),
        *pytest_arguments,
    ]
    with open(directory / f"{mode}.log", "w") as log:
        status = subprocess.call(command, env=environment, cwd=directory, stdout=log, stderr=log)
    if status not in (0, 1):
        raise SystemExit(f"pytest stopped with status {status}; see {log.name}")
    return json.loads(outcomes.read_text()), fallbacks.read_text().splitlines()
