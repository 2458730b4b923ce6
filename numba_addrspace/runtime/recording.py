"""`record`, and how the launches of numba-cuda's kernels get into a log."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.compiler.dispatch.launches import KernelLaunch
from numba_addrspace.compiler.dispatch.typed_kernel import dynamic_bytes
from numba_addrspace.compiler.kernels import architecture_of
from numba_addrspace.runtime.abi.parameters import leaves_of, scalars_of
from numba_addrspace.runtime.launch import scopes
from numba_addrspace.runtime.loaded import LoadedKernel
from numba_addrspace.runtime.log import journal
from numba_addrspace.runtime.log.entries import Configuration
from numba_addrspace.runtime.log.snapshots import Arguments
from numba_addrspace.runtime.stored import united

_twins: WeakKeyDictionary[Any, LoadedKernel | str] = WeakKeyDictionary()  # or why there is none


@contextlib.contextmanager
def record(
    path: str | os.PathLike[str], data: bool = False, source: bool = False
) -> Iterator[None]:
    """Within the block, add each launch of a kernel or a plan to the log at `path`, before it runs.

    With `data`, a launch first waits for its stream, and the contents of its arrays are saved too.
    With `source`, so are the lines of Python that the emulator quotes, and their files' folders.
    `python -m numba_addrspace repro` reads the log.
    """
    for name, value in ("data", data), ("source", source):
        if not isinstance(value, bool):
            raise TypeError(f"`{name}` must be True or False, not {value!r}")
    launches.include_plain_kernels()
    with journal.keeping(journal.Journal(os.fspath(path), data, source)):
        yield


def note_launch(launch: KernelLaunch, graph_on: Any = None) -> None:
    """Log a launch of numba-cuda's, as one of the same kernel loaded from a blob."""
    kernel, args, grid, block, stream, shared_bytes = launch
    if hasattr(kernel, "needs"):
        shared_bytes = dynamic_bytes(shared_bytes, kernel.needs.dynamic_bytes)
    configuration = Configuration.of(grid, block, shared_bytes)
    try:
        loaded = _loaded(kernel)
        given = loaded._named(args)
        signature = loaded._signatures[0]
        scalars = scalars_of(signature.parameters, leaves_of(given))
        arguments = Arguments(given, {}, scalars, signature.constants)
    except (TypeError, ValueError) as error:  # numba-cuda takes more than a blob can say
        name = getattr(getattr(kernel, "py_func", None), "__qualname__", kernel.entry_name)
        journal.note_problem(name, kernel.entry_name, str(error), configuration)
    else:
        journal.note(loaded, stream, arguments, configuration, graph_on=graph_on)


def _loaded(kernel: Any) -> LoadedKernel:
    if kernel not in _twins:
        try:
            codes = [kernel, *filter(None, [getattr(kernel, "general", None)])]
            twin = LoadedKernel.of(codes, has_listings=True, lenient=True)
            _twins[kernel] = united({architecture_of(kernel): twin})
        except TypeError as error:
            _twins[kernel] = str(error)
    if isinstance(found := _twins[kernel], str):
        raise TypeError(found)
    return found


if _path := os.environ.get(journal.VARIABLE):
    launches.include_plain_kernels()
    scopes.logs.append(journal.Journal(_path, has_data=False, has_source=False, is_for_all=True))
