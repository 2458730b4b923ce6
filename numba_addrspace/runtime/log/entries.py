"""A launch log's lines, and how they are written and read. docs/formats.md has the format."""

import base64
import codecs
import contextlib
import operator
import os
import reprlib
import stat
import warnings
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.format import schema, stored_dtypes
from numba_addrspace.runtime.format.stored_dtypes import AnyDtype, Extent
from numba_addrspace.types import FormatError

VERSION = 4
MOST_DATA_BYTES = 1 << 28  # of one launch
MOST_LINE_BYTES = 1 << 29  # which that fits, as does any blob
ALIGNMENT = 256  # the format's own: no allocation has promised more, so no more can matter

HINTS = "In", "Out", "InOut"
Signed = Annotated[int, range(-1 << 63, 1 << 63)]

_BEGINNING = b'{"version":'  # of every line, in every version
_FIRST = _BEGINNING + b'1,"type":"recording"'  # which names no dtype


class Recording(NamedTuple):
    """Begins what one `record` of one process adds."""

    id: Extent  # where this line is in the file, which no other writer can pick
    versions: tuple[tuple[str, str], ...]


class Code(NamedTuple):
    """A kernel or a plan, before its first launch. Its id is from its `fingerprint`.

    Blobs with the same machine code can still differ for the emulator, so each has its own line.
    """

    recording: Extent
    id: str
    name: str
    blob: bytes | None
    build: schema.Size = 0  # numbers the blobs of one id and one recording


class Buffer(NamedTuple):
    """Bytes in which one array lies, or several that overlap."""

    nbytes: Extent
    skew: Annotated[int, range(ALIGNMENT)]  # how far past an aligned address they start
    data: bytes | None = None  # through zlib


class Array(NamedTuple):
    """Its id lasts as long as the object. Only one that is empty has no buffer."""

    id: str
    dtype: AnyDtype
    shape: tuple[Extent, ...]
    strides: tuple[Signed, ...]
    alignment: int | None  # unless it is empty, or is NumPy's and so gets copied
    buffer: schema.Size | None
    offset: Extent  # of the first element, in its buffer
    host: bool = False
    readonly: bool = False


class Scalar(NamedTuple):
    """`np.array(value, dtype)` gives it back."""

    dtype: AnyDtype
    value: bool | Annotated[int, range(-1 << 63, 1 << 64)] | str


class Argument(NamedTuple):
    """An array, a scalar, a tuple or a constant. With none of them, it is None."""

    name: str
    array: Array | None = None
    scalar: Scalar | None = None
    items: "tuple[Argument, ...] | None" = None
    hint: Annotated[str, HINTS] | None = None  # as in `cuda.In(array)`
    constant: str | None = None  # its text, which a loaded kernel takes in its place
    box: tuple[int, ...] | None = None  # of the `TensorMap` that the array is in
    swizzle: bool = False


class Configuration(NamedTuple):
    """What stood between a kernel's brackets."""

    grid: tuple[Signed, Signed, Signed]
    block: tuple[Signed, Signed, Signed]
    shared_bytes: Signed

    @staticmethod
    def of(grid: Sequence[Any], block: Sequence[Any], shared_bytes: Any) -> "Configuration":
        """Return it with Python's integers in place of any others."""
        (a, b, c), (x, y, z) = map(operator.index, grid), map(operator.index, block)
        return Configuration((a, b, c), (x, y, z), operator.index(shared_bytes))


class Hardware(NamedTuple):
    """A GPU, or the emulator."""

    name: str
    cc: tuple[int, schema.Size]


class Launch(NamedTuple):
    """A launch of a kernel, or a call of a plan, which has no configuration."""

    recording: Extent
    code: str
    gpu: Hardware
    configuration: Configuration | None
    arguments: tuple[Argument, ...] = ()
    keywords: tuple[Argument, ...] = ()
    buffers: tuple[Buffer, ...] = ()
    stream: schema.Size = 0  # the default one, or a number in the order in which they were seen
    graph: bool = False
    problem: str | None = None  # why it cannot be replayed
    build: schema.Size = 0  # of its code


Entry = Recording | Code | Launch

_TYPES = {"recording": Recording, "code": Code, "launch": Launch}
_BASE64 = schema.Conversion(
    str, lambda data: base64.b64encode(data).decode(), lambda t: base64.b64decode(t, validate=True)
)
_schema = schema.Schema(stored_dtypes.CONVERSIONS | {bytes: _BASE64})


def plain(entry: Entry) -> dict[str, Any]:
    """Return the fields of a line, as JSON has them."""
    return _schema.write(entry, type(entry))


def open_privately(path: str, flags: int) -> int:
    """An `opener` whose new files are for their owner alone."""
    return os.open(path, flags, 0o600)


class LogWriter:
    """Appends whole lines. A process that is forked must open one of its own."""

    def __init__(self, path: str) -> None:
        self._file = open(path, "a+b", buffering=0, opener=open_privately)  # noqa: SIM115
        begins = os.pread(self._file.fileno(), len(_FIRST), 0)
        if begins.startswith(b"\n") or not _FIRST.startswith(begins.partition(b"\n")[0]):
            self.close()
            problem = "it holds something other than a log of launches"
            raise FormatError(f"cannot record to {path!r}: {problem}")
        mode = os.fstat(self._file.fileno()).st_mode
        if stat.S_ISREG(mode) and mode & (stat.S_IRWXG | stat.S_IRWXO):
            try:
                os.fchmod(self._file.fileno(), mode & stat.S_IRWXU)
            except OSError as error:
                self.close()
                problem = f"other users can open it, and that cannot be changed ({error.strerror})"
                raise PermissionError(f"cannot record to {path!r}: {problem}") from None

    def close(self) -> None:
        """Nothing is left to be written by then."""
        self._file.close()

    def begin(self, versions: Sequence[tuple[str, str]]) -> int:
        """Add a `Recording`, and return its id."""
        with self._turn() as position:
            self._write(_line(Recording(position, tuple(versions))))
        return position

    def append(self, entry: Code | Launch) -> None:
        """Once this returns, the line outlives the process."""
        line = _line(entry)
        with self._turn():
            self._write(line)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[int]:
        """Keep other writers out, and end any line that one left behind as it died."""
        import fcntl  # which Windows lacks, where all else may still work

        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            end = self._file.seek(0, os.SEEK_END)
            if end and os.pread(self._file.fileno(), 1, end - 1) != b"\n":
                end += self._file.write(b"\n")
            yield end
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def _write(self, line: bytes) -> None:
        rest = memoryview(line)
        while rest:
            rest = rest[self._file.write(rest) :]


def _line(entry: Entry) -> bytes:
    rest = schema.dump({"type": type(entry).__name__.lower()} | plain(entry))
    return b"%b%d,%b\n" % (_BEGINNING, schema.version_for(rest), rest[1:])


def read(path: str | os.PathLike[str]) -> Iterator[Entry]:
    """Yield the lines of a log. One that was cut off is passed over, with a warning."""
    with open(path, "rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MOST_LINE_BYTES + 1), b""), 1):
            if len(line) > MOST_LINE_BYTES:
                raise FormatError(f"line {number} is past the limit of {MOST_LINE_BYTES} bytes")
            is_last = not line.endswith(b"\n")  # what follows would be its rest, written since
            if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
                continue
            try:
                data = schema.parse(line, f"line {number}")
            except FormatError:
                if not _BEGINNING.startswith(line[: len(_BEGINNING)]):
                    raise
                message = f"line {number} of the log is cut off, and is passed over"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            else:
                yield _entry(data, f"line {number}")
            if is_last:
                return


def _entry(data: Any, place: str) -> Entry:
    if not isinstance(data, dict) or "version" not in data:
        raise FormatError(f"{place} has no version, so this is no launch log")
    if type(version := data.pop("version")) is not int or not 1 <= version <= VERSION:
        problem = f"{place} has the unknown version {reprlib.repr(version)}"
        problem += f", and this release reads up to {VERSION}"
        raise FormatError(f"{problem}: upgrade numba_addrspace")
    if not isinstance(kind := data.pop("type", None), str) or kind not in _TYPES:
        raise FormatError(f"{place} has the unknown type {reprlib.repr(kind)}: {schema.UPGRADE}")
    try:
        entry = _schema.read(data, _TYPES[kind], f"{place}: {kind}")
        if isinstance(entry, Launch):
            _check_arguments(entry.arguments + entry.keywords, entry.buffers, place)
    except RecursionError:
        raise FormatError(f"{place} is nested past any limit") from None
    return entry


def _check_arguments(arguments: Sequence[Argument], buffers: Sequence[Buffer], place: str) -> None:
    for name, array, scalar, items, *_ in arguments:
        _check_arguments(items or (), buffers, place)
        if array and not _is_within(array, buffers):
            raise FormatError(f"{place}: `{name}` is not within a buffer")
        try:
            if scalar:
                np.array(scalar.value, scalar.dtype)
        except (ValueError, OverflowError) as error:
            raise FormatError(f"{place}: `{name}` is no scalar of its dtype: {error}") from None


def _is_within(array: Array, buffers: Sequence[Buffer]) -> bool:
    view = View(array.offset, array.shape, array.strides, array.dtype)
    if len(array.shape) != len(array.strides):
        return False
    if array.buffer is None:
        return not view.size
    low, high = view.bounds()
    return array.buffer < len(buffers) and low >= 0 and high <= buffers[array.buffer].nbytes
