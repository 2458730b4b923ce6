"""Advise on a kernel, and list its loads, stores and atomics by line. No GPU is needed."""

import argparse
import contextlib
import json
import sys
from pathlib import Path

import numba_addrspace as nas
from numba_addrspace._numba.dispatcher import compiled_kernels
from numba_addrspace.cli import gate, loading
from numba_addrspace.cli.failures import CommandError, fail, gist, printing, remark
from numba_addrspace.compiler import mode, target
from numba_addrspace.compiler.decorator import lenient
from numba_addrspace.inspection import page, terminal
from numba_addrspace.inspection.advice import FROM_RUNS
from numba_addrspace.inspection.report import Report, as_data, as_page, layout
from numba_addrspace.inspection.sass import disassembler


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("kernel", metavar="file.py:kernel", help="the file is imported, not run as __main__")
    add(
        "--sig", help="the argument types, such as 'float32[::1], int32'; default: the kernel's own"
    )
    add("--cc", help="the compute capability, such as 9.0 or sm_90; default: this GPU's, else 9.0")
    add("--compare", action="store_true", help="put stock beside typed")
    add("--ptx", action="store_true", help="show the table or listing for the PTX, not the SASS")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--json", action="store_true", help="print JSON, not a table")
    instead("--listing", action="store_true", help="print the instructions under their source")
    add("--html", metavar="FILE", type=Path, help="also write a self-contained page")
    gate.configure(parser)
    add("--fail-on-generic", action="store_true", help="exit with 1 if an access is generic")


def main(arguments: argparse.Namespace) -> int:
    try:
        kinds = gate.chosen_kinds(arguments)
        if kinds and kinds <= {*FROM_RUNS}:  # so that the command could never fail
            raise CommandError(f"only a run can find {min(kinds)!r}: see run --emulate --fail-on")
        with contextlib.redirect_stdout(sys.stderr), lenient():  # the output may be JSON
            own, reports = _reports(arguments)
        if arguments.html:
            _save(reports, arguments)
        _print(reports, arguments)
    except CommandError as error:
        return fail(" ".join(str(error).splitlines()))
    except nas.AddressSpaceError as error:
        return fail(str(error))
    subject = f"{own.kernel} ({'typed' if own.typed else 'stock'})"
    status = gate.judge(subject, own.advice, kinds)
    if arguments.fail_on_generic and own.generic:
        remark(f"{subject} has {len(own.generic)} generic accesses")
        return 1
    return status


def _reports(arguments: argparse.Namespace) -> tuple[Report, list[Report]]:
    """Return the report on the kernel as it is decorated, and all the reports to show."""
    try:
        disassembler()
    except FileNotFoundError as error:
        raise CommandError(str(error)) from None
    try:
        cc = target.choose(_capability(arguments.cc))
    except RuntimeError as error:
        raise CommandError(str(error)) from None

    with target.targeting(cc):  # a signature compiles its kernel as the file is imported
        module, kernel = loading.load(arguments.kernel)
    if getattr(kernel, "targetoptions", {}).get("device"):
        raise CommandError(f"{arguments.kernel} is a device function: name a kernel that calls it")
    is_decorated = loading.is_kernel(kernel)
    known = list(compiled_kernels(kernel)) if is_decorated else []
    if arguments.sig is not None:
        argtypes = loading.signature(arguments.sig, module)
    elif len(known) == 1:
        (argtypes,) = known
    else:
        has = f"{len(known)} signatures" if known else "no signature"
        raise CommandError(
            f"{arguments.kernel} has {has}: give one, as in --sig 'float32[::1], int32'"
        )

    def build(typed: bool) -> Report:
        try:
            code = nas.compile(kernel, argtypes, cc=cc, typed=typed)
        except nas.AddressSpaceError:
            raise
        except Exception as error:  # most often, a signature that does not fit
            shown = ", ".join(map(str, argtypes))
            problem = f"{arguments.kernel} does not compile for ({shown}): {gist(error)}"
            raise CommandError(problem) from None
        return code.report()

    own = build(not is_decorated or mode.mode_of(kernel).typed)
    reports = [own]
    if arguments.compare:
        try:
            reports.append(build(not own.typed))
        except (CommandError, nas.AddressSpaceError) as error:
            other = "stock" if own.typed else "typed"
            remark(f"no {other} build to compare with: {error}")
    return own, sorted(reports, key=lambda each: each.typed)


def _capability(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    spellings = {
        f"{major}{dot}{minor}": (major, minor)
        for major, minor in target.architectures()
        for dot in (".", "")
    }
    if (cc := spellings.get(text.strip().removeprefix("sm_").removesuffix("a"))) is None:
        known = ", ".join(spelling for spelling in spellings if "." in spelling)
        raise CommandError(f"--cc takes one of {known}, or the like of sm_90, not {text!r}")
    return cc


def _save(reports: list[Report], arguments: argparse.Namespace) -> None:
    source = Path(arguments.kernel.rpartition(":")[0])
    if arguments.html.exists() and arguments.html.samefile(source):
        raise CommandError(f"--html would overwrite {str(source)!r}")
    try:
        arguments.html.write_text(page.document(as_page(reports)), encoding="utf-8")
    except OSError as error:
        raise CommandError(f"cannot write {str(arguments.html)!r}: {error.strerror}") from None


def _print(reports: list[Report], arguments: argparse.Namespace) -> None:
    with printing("the report"):
        if arguments.json:
            data = {"typed" if r.typed else "stock": as_data(r) for r in reports}
            both = {"stock": None, "typed": None} | data
            print(json.dumps(both if arguments.compare else data.popitem()[1], indent=2))
        elif arguments.listing:
            for each in reports:
                build = f"// The {'typed' if each.typed else 'stock'} build\n" * arguments.compare
                terminal.print_plain(build + each.listing(ptx=arguments.ptx))
        else:
            terminal.ReportTable(layout(reports, of_ptx=arguments.ptx)).show()
