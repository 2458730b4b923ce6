"""The logs that are open, and what each is told of a launch."""

import contextlib
import functools
import hashlib
import itertools
import os
import platform
import threading
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from importlib import metadata
from typing import Any

from numba_addrspace._version import __version__
from numba_addrspace.compiler.target import has_gpu
from numba_addrspace.lowering.core import unit
from numba_addrspace.runtime.backend import device_numbered
from numba_addrspace.runtime.backend.driver_calls import driver_version
from numba_addrspace.runtime.launch.scopes import Scope, logs
from numba_addrspace.runtime.log import entries
from numba_addrspace.runtime.log.fingerprints import fingerprint
from numba_addrspace.runtime.log.snapshots import Arguments, Snapshot
from numba_addrspace.runtime.stored import Stored, blob_of, kernels_in
from numba_addrspace.types import FormatError

VARIABLE = "NUMBA_ADDRSPACE_RECORD"
_ID_DIGITS = 16


class Journal:
    """One recording. `is_for_all` makes it take even the threads that have one of their own."""

    def __init__(
        self, path: str, has_data: bool, has_source: bool, is_for_all: bool = False
    ) -> None:
        self.path, self.is_for_all = os.path.realpath(path), is_for_all
        self.has_data, self.has_source = has_data, has_source
        self._is_closed = False
        self._writer: entries.LogWriter | None = None
        self.forget()

    def forget(self) -> None:
        """Start afresh, as a forked process must."""
        if self._writer:
            self._writer.close()
        self._lock, self._writer = threading.Lock(), None
        self._id: int | None = None
        self._builds: dict[str, dict[bytes | None, int]] = {}  # of each code, by their blobs
        self._arrays: dict[int, tuple[weakref.ref[Any], str]] = {}
        self._streams = {0: 0}
        self._numbers = itertools.count()

    def open(self) -> entries.LogWriter:
        """Return its file."""
        try:
            self._writer = self._writer or entries.LogWriter(self.path)
        except (OSError, FormatError) as error:
            if self.is_for_all:
                error.add_note(f"That is the launch log that {VARIABLE} names.")
            raise
        return self._writer

    def close(self) -> None:
        """From now on, `add` declines."""
        with self._lock:
            self._is_closed = True
            if self._writer:
                self._writer.close()

    def add(self, code: entries.Code, launch: entries.Launch, snapshot: Snapshot | None) -> bool:
        """Write a launch, after whatever it refers to. Return False if it has come too late."""
        with self._lock:
            if self._is_closed:
                return False
            writer = self.open()
            if self._id is None:
                self._id = writer.begin(_versions())
            builds = self._builds.setdefault(code.id, {})
            if code.blob not in builds:
                writer.append(code._replace(recording=self._id, build=len(builds)))
                builds[code.blob] = len(builds)
            if snapshot:
                stream = self._streams.setdefault(snapshot.stream, len(self._streams))
                fields = snapshot.fields(self._id_of, self.has_data)
                launch = launch._replace(stream=stream, **fields)
            writer.append(launch._replace(recording=self._id, build=builds[code.blob]))
            return True

    def _id_of(self, array: Any) -> str:
        """Python's `id` is used again, so an entry goes when its array does."""
        if known := self._arrays.get(key := id(array)):
            return known[1]
        name, arrays = f"{self._id}-{next(self._numbers)}", self._arrays
        with contextlib.suppress(TypeError):  # one with no weak references is new each time
            arrays[key] = weakref.ref(array, lambda _: arrays.pop(key, None)), name
        return name


_own: ContextVar[tuple[Journal, ...]] = ContextVar("journals", default=())


@contextlib.contextmanager
def keeping(journal: Journal) -> Iterator[None]:
    """Within the block, `journal` is open, and is this thread's."""
    journal.open()
    logs.append(journal)
    try:
        with unit.setting(_own, (*_own.get(), journal)):
            yield
    finally:
        logs.remove(journal)
        journal.close()


def _listening() -> list[Journal]:
    """A thread with no log of its own, such as a pool's, writes to all. The fullest lead."""
    own = [journal for journal in _own.get() if journal in logs]
    chosen = [journal for journal in list(logs) if not own or journal in own or journal.is_for_all]
    return sorted(chosen, key=lambda journal: (not journal.has_data, not journal.has_source))


@contextlib.contextmanager
def noting(scope: Scope | None, note: Callable[..., None]) -> Iterator[None]:
    """Log the block's launch before it is made, or if a graph takes it, before each run."""
    capture = scope and scope.capture
    if logs and not capture:
        note()
    yield
    if capture:
        capture.notes.append(note)


def note(
    stored: Stored,
    stream: Any,
    arguments: Arguments,
    configuration: entries.Configuration | None = None,
    graph_on: Any = None,
) -> None:
    """Log a launch, which may be part of a graph that is about to run on the stream `graph_on`."""
    name, journals = getattr(stored, "name", stored._kind), _listening()

    def code(has_source: bool) -> entries.Code:
        blob = blob_of(stored, has_source)
        return entries.Code(0, fingerprint(stored).hex()[:_ID_DIGITS], name, blob)

    try:
        code(has_source=False)
    except TypeError as error:
        symbols = " ".join(kernel.binary.symbol for kernel in kernels_in(stored))
        return note_problem(name, symbols, str(error), configuration)
    is_in_graph, wants_data = graph_on is not None, any(j.has_data for j in journals)
    try:
        snapshot = Snapshot(graph_on if is_in_graph else stream, arguments, wants_data, is_in_graph)
    except (TypeError, ValueError) as error:  # the launch itself may still take them
        return _add(journals, code, configuration, None, str(error))
    return _add(journals, code, configuration, snapshot, None)


def note_problem(
    name: str, identity: str, problem: str, configuration: entries.Configuration | None
) -> None:
    """Log a launch of what cannot be stored."""
    code = entries.Code(0, hashlib.sha256(identity.encode()).hexdigest()[:_ID_DIGITS], name, None)
    _add(_listening(), lambda _: code, configuration, None, problem)


def _add(
    journals: list[Journal],
    code_with: Callable[[bool], entries.Code],  # source, or none
    configuration: entries.Configuration | None,
    snapshot: Snapshot | None,
    problem: str | None,
) -> None:
    """Each file gets one line, though other threads may open and close its journals meanwhile."""
    device = snapshot.device if snapshot else device_numbered(None)
    hardware = entries.Hardware(device.name, device.cc)
    written: set[str] = set()
    while journal := next((j for j in journals if j.path not in written), None):
        code = code_with(journal.has_source)
        launch = entries.Launch(0, code.id, hardware, configuration, problem=problem)
        if journal.add(code, launch, snapshot):
            written.add(journal.path)
        else:
            journals = _listening()


@functools.cache
def _versions() -> list[tuple[str, str]]:
    packages = "numba-cuda", "numba", "llvmlite", "numpy", "cuda-bindings"
    return [
        ("numba-addrspace", __version__),
        *((name, metadata.version(name)) for name in packages),
        ("python", platform.python_version()),
        *([("driver", "{}.{}".format(*driver_version()))] if has_gpu() else []),
    ]


def _forget_all() -> None:
    for journal in logs:
        journal.forget()


if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_forget_all)
