"""List the launches in a log of nas.record, and write a script that runs one of them again."""

import argparse
import base64
import io
import sys
import warnings
import zlib
from importlib import resources
from pathlib import Path
from typing import Any

from numba_addrspace.cli.failures import CommandError, fail, printing, remark
from numba_addrspace.inspection.layout import printable
from numba_addrspace.runtime import stored
from numba_addrspace.runtime.log import entries
from numba_addrspace.types import FormatError

_BLANK = "LAUNCH: dict[str, Any] = {}"
_WIDTH = 72


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("log", metavar="LOG", type=Path)
    add("--launch", metavar="N", type=int, help="its number in the list; by default the last")
    add("-o", "--output", metavar="FILE", type=Path, help="the script; by default repro_N.py")
    add("--list", action="store_true", help="write no script")


def main(arguments: argparse.Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        number, launch, code = _list(arguments.log, arguments.launch)
        if not arguments.list:
            script = _script(number, launch, code)
            _write(path := arguments.output or Path(f"repro_{number}.py"), script)
            _say(f"Wrote launch {number} to {path}")
    except CommandError as error:
        return fail(printable(str(error)))
    return 0


def _say(line: str) -> None:
    with printing("the list"):
        print(printable(line))


def _list(path: Path, wanted: int | None) -> tuple[int, entries.Launch, entries.Code]:
    """Only the chosen launch is kept, since each may hold much data."""
    codes, count, chosen = dict[tuple[int, str, int], entries.Code](), 0, None
    try:
        with warnings.catch_warnings(action="always"):
            warnings.showwarning = lambda message, *_: remark(f"warning: {message}")
            for entry in entries.read(path):
                if isinstance(entry, entries.Code):
                    codes[entry.recording, entry.id, entry.build] = entry
                elif isinstance(entry, entries.Launch):
                    missing = entries.Code(entry.recording, entry.code, "?", None)
                    code = codes.get((entry.recording, entry.code, entry.build), missing)
                    _say(f"{(count := count + 1):>4}  {_summary(entry, code)}")
                    if wanted in (None, count):
                        chosen = count, entry, code
    except (OSError, FormatError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise CommandError(f"cannot read {str(path)!r}: {reason}") from None
    if chosen is None:
        problem = f"has launches 1 to {count}, and no launch {wanted}" if count else "has no launch"
        raise CommandError(f"{str(path)!r} {problem}")
    return chosen


def _summary(launch: entries.Launch, code: entries.Code) -> str:
    brackets = ""
    if launch.configuration:
        grid, block, shared_bytes = launch.configuration
        brackets = f"[{grid}, {block}{f', 0, {shared_bytes}' if shared_bytes else ''}]"
    arguments = ", ".join(map(_spelled, (*launch.arguments, *launch.keywords)))
    notes = [code.id, launch.gpu.name]
    notes += [f"stream {launch.stream}"] * bool(launch.stream) + ["in a graph"] * launch.graph
    notes += ["with data"] * any(buffer.data is not None for buffer in launch.buffers)
    notes += ["cannot be replayed"] * (launch.problem is not None or code.blob is None)
    return f"{code.name}{brackets}({arguments})  {', '.join(notes)}"


def _spelled(argument: entries.Argument) -> str:
    name, array, scalar, items, _, constant, box, _ = argument
    if items is not None:
        return ", ".join(map(_spelled, items))
    if array:
        spelled = f"{array.dtype.name}{list(array.shape)}#{array.id}"
        return f"{name}=TensorMap({spelled}, {box})" if box else f"{name}={spelled}"
    return f"{name}={scalar.value if scalar else constant}"


def _script(number: int, launch: entries.Launch, code: entries.Code) -> str:
    """All that comes from the log goes in as one literal, in ASCII."""
    if launch.problem is not None or code.blob is None:
        reason = launch.problem or f"the log lacks its code, {code.id}"
        raise CommandError(f"launch {number} cannot be replayed: {reason}")
    try:
        stored.load(code.blob)
        for nbytes, _, data in launch.buffers:
            if data and len(zlib.decompressobj().decompress(data, nbytes + 1)) != nbytes:
                raise FormatError(f"the data of a buffer of {nbytes} bytes has another size")
    except (FormatError, zlib.error) as error:
        raise CommandError(f"launch {number} cannot be replayed: {error}") from None
    fields = {
        "name": code.name,
        **entries.plain(launch),
        "blob": base64.b64encode(code.blob).decode(),
    }
    literal = _literal(fields)
    template = resources.files(__package__).joinpath("reproduction.py").read_text("utf-8")
    return template.replace(_BLANK, _BLANK.removesuffix("{}") + literal)


def _literal(data: Any, indent: str = "") -> str:
    """Return JSON's data as Python. What is too long for a line gets one for each item."""
    if len(text := ascii(data)) <= _WIDTH or not isinstance(data, dict | list):
        return text
    inner = indent + "    "
    if isinstance(data, dict):
        items = [f"{key!a}: {_literal(value, inner)}" for key, value in data.items()]
    else:
        items = [_literal(value, inner) for value in data]
    return "".join([text[0], *(f"\n{inner}{item}," for item in items), f"\n{indent}{text[-1]}"])


def _write(path: Path, script: str) -> None:
    try:
        if not path.is_file() or path.read_bytes() != script.encode():
            with open(path, "x", encoding="ascii", opener=entries.open_privately) as file:
                file.write(script)
    except FileExistsError:
        raise CommandError(f"{str(path)!r} exists: remove it, or name another with -o") from None
    except OSError as error:
        raise CommandError(f"cannot write {str(path)!r}: {error.strerror}") from None
