"""`record`, and how the launches of numba-cuda's kernels get into a log."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from numba_addrspace.compiler import launches
from numba_addrspace.compiler.kernels import architecture_of, function_of
from numba_addrspace.runtime import journal
from numba_addrspace.runtime.loaded import LoadedKernel
from numba_addrspace.runtime.log import Configuration
from numba_addrspace.runtime.stored import united

VARIABLE = "NUMBA_ADDRSPACE_RECORD"

_loaded: WeakKeyDictionary[Any, LoadedKernel | str] = WeakKeyDictionary()  # or why there is none


@contextlib.contextmanager
def record(path: str | os.PathLike[str], data: bool = False) -> Iterator[None]:
    """Within the block, add each launch of a kernel or a plan to the log at `path`, before it runs.

    With `data`, a launch first waits for its stream, and the contents of its arrays are saved too.
    `python -m numba_addrspace repro` reads the log.
    """
    if not isinstance(data, bool):
        raise TypeError(f"`data` must be True or False, not {data!r}")
    launches.observe(_note)
    with journal.keeping(journal.Journal(os.fspath(path), data)):
        yield


def _note(launch: launches.Launch) -> None:
    if not journal.logs:
        return
    kernel, args, grid, block, stream, shared_bytes = launch
    if not launches.is_intercepted() and hasattr(kernel, "needs"):
        shared_bytes -= kernel.needs.moved_bytes  # a replay adds them again
    configuration = Configuration(tuple(map(int, grid)), tuple(map(int, block)), int(shared_bytes))
    if kernel not in _loaded:
        try:
            _loaded[kernel] = united({architecture_of(kernel): LoadedKernel.of([kernel])})
        except TypeError as error:
            _loaded[kernel] = str(error)
    if isinstance(loaded := _loaded[kernel], str):
        journal.note_problem(
            function_of(kernel).__qualname__, kernel.entry_name, loaded, configuration
        )
    else:
        loaded._note_stocks(configuration, stream, args)


if _path := os.environ.get(VARIABLE):
    launches.observe(_note)
    journal.logs.append(journal.Journal(_path, has_data=False, is_for_all=True))
