"""Run a program with every @cuda.jit kernel in it typed, or on the emulator."""

import argparse
import importlib.util
import os
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba_addrspace as nas
from numba_addrspace._numba import SIMULATOR
from numba_addrspace.cli.failures import CommandError, fail
from numba_addrspace.cli.startup import sitecustomize

_OF_THE_EMULATOR = "typed", "checks", "skip_checks", "max_steps", "seed", "advice", "fail_on"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-specialize", action="store_true", help="compile no variants of @cuda.jit kernels"
    )
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as `python -m` does"
    )
    emulator = parser.add_argument_group("the emulator")
    emulator.add_argument(
        "--emulate",
        action="store_true",
        help="run the kernels of all threads and child processes on the CPU, as they are written",
    )
    emulator.add_argument(
        "--typed", action="store_true", default=None, help="type every @cuda.jit kernel as well"
    )
    checks = emulator.add_mutually_exclusive_group()
    checks.add_argument("--checks", metavar="A,B", help="make only these checks, or `none`")
    checks.add_argument("--skip-checks", metavar="A,B", help="make all checks but these")
    emulator.add_argument(
        "--max-steps", type=int, metavar="N", help="give up on a kernel after this many steps"
    )
    emulator.add_argument("--seed", type=int, metavar="N", help="choose another schedule")
    emulator.add_argument(
        "--advice", action="store_true", default=None, help="say at the end why kernels are slow"
    )
    emulator.add_argument(
        "--fail-on", metavar="KIND,KIND", action="append", help="exit with 1 on such advice"
    )
    # One list, because argparse would take a `--` that follows the script for its own.
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="script ...", help="a file and its arguments"
    )


def main(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    install = {"specialize": not arguments.no_specialize}
    try:
        _check_options(arguments)
        program = _module(command) if arguments.is_module else _script(command)
        if not arguments.emulate:
            nas.install(**install)
        else:
            options = {
                "emulate": _keywords_of_emulate(arguments),
                "install": install if arguments.typed else None,
                "advice": None,
            }
            if arguments.advice or arguments.fail_on:
                from numba_addrspace.cli import advised_run  # which the simulator cannot import

                python = ["-m", *command] if arguments.is_module else ["--", *command]
                return advised_run.run(python, options, arguments)
            _emulate(options)
    except CommandError as error:
        return fail(str(error))
    return program()


def _check_options(arguments: argparse.Namespace) -> None:
    given = [name for name in _OF_THE_EMULATOR if getattr(arguments, name) is not None]
    if given and not arguments.emulate:
        raise CommandError(f"--{given[0].replace('_', '-')} needs --emulate")
    if arguments.emulate and SIMULATOR:
        raise CommandError("--emulate runs compiled code, so unset NUMBA_ENABLE_CUDASIM")
    if arguments.emulate and arguments.no_specialize and not arguments.typed:
        raise CommandError("with --emulate, --no-specialize needs --typed")


def _script(command: list[str]) -> Callable[[], int]:
    """Return what does as `python script.py` would."""
    if not command:
        raise CommandError("run needs a script")
    script = Path(command[0])
    try:
        script.open("rb").close()
    except OSError as error:
        raise CommandError(f"cannot run {command[0]!r}: {error.strerror}") from None

    def run() -> int:
        _enter(command, script.resolve().parent)
        runpy.run_path(command[0], run_name="__main__")
        return 0

    return run


def _module(command: list[str]) -> Callable[[], int]:
    """Return what does as `python -m module` would."""
    if not command:
        raise CommandError("run -m needs a module")

    def run() -> int:
        _enter(command, Path.cwd())
        if problem := _why_not_runnable(command[0]):
            return fail(f"cannot run {command[0]!r}: {problem}")
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
        return 0

    return run


def _why_not_runnable(module: str) -> str | None:
    """This imports the packages around the module, whose own errors are the program's."""
    parts = module.split(".")
    for length in range(1, len(parts) + 1):
        name = ".".join(parts[:length])
        if not (spec := all(parts) and importlib.util.find_spec(name)):
            return f"there is no module named {name!r}"
        if spec.submodule_search_locations is None:
            return None if name == module else f"{name!r} is not a package"
    return None if importlib.util.find_spec(f"{module}.__main__") else "it has no __main__ module"


def _enter(command: list[str], folder: Path) -> None:
    sys.argv = command
    if not sys.flags.safe_path:
        sys.path[0] = str(folder)


def _keywords_of_emulate(arguments: argparse.Namespace) -> dict[str, Any]:
    from numba_addrspace.emulator import CHECKS  # which the simulator cannot import

    keywords = {"max_steps": arguments.max_steps, "seed": arguments.seed}
    listed = arguments.checks if arguments.skip_checks is None else arguments.skip_checks
    if listed is not None:
        names = [] if listed == "none" else listed.split(",")
        if unknown := [name for name in names if name not in CHECKS]:
            raise CommandError(f"{unknown[0]!r} is none of the checks: {', '.join(CHECKS)}")
        is_skipping = arguments.skip_checks is not None
        keywords["checks"] = [check for check in CHECKS if (check in names) != is_skipping]
    return {name: value for name, value in keywords.items() if value is not None}


def _emulate(options: dict[str, Any]) -> None:
    """Emulate this process and all that it starts."""
    try:
        sitecustomize.start(options)
    except ValueError as error:
        raise CommandError(str(error)) from None
    sitecustomize.keep_other_libraries_off_gpus()
    os.environ.update(sitecustomize.environment(options))
