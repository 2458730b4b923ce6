"""The one way from a user's call to the driver, for kernels, plans and plain functions.

A call is first made in Python, with every check. From what it did, a *binder* is written: guards
under which those checks would pass again, and the driver's calls. Later calls run the first binder
whose guards hold, in native code. A binder holds no address, so new arrays cost what old ones do.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.runtime.dynamo import untraced
from numba_addrspace.runtime.launch import scopes
from numba_addrspace.runtime.stub.bytecode import Binder, UnboundError
from numba_addrspace.runtime.stub.interpreter import dispatcher_of

MOST_BINDERS = 32
PATIENCE = 63  # the calls that are not traced, after a trace has been of no use or has cost a place


class Launcher:
    """`run(*args)` does what `function(*args)` does.

    If that made one `Call`, `trace(call, args, result)` returns a binder, or raises `UnboundError`.
    Threads that race here at worst lose a binder, or write one twice.
    """

    def __init__(self, function: Callable[..., Any], trace: Callable[..., Binder]) -> None:
        self._function, self._trace = function, trace
        self.run: Callable[..., Any] = functools.partial(untraced, self._call)
        self._state: list[Any] = [(), self.run]  # the binders, from the newest
        self._wait = 1  # many a call never comes back

    def go_native(self) -> Callable[..., Any]:
        """Return `run` as it will be from now on. The first in a process builds the stub."""
        if self.run is self._state[1]:
            self.run = dispatcher_of(self._state)
        return self.run

    def forget(self) -> None:
        """Drop all binders."""
        self._state[0] = ()

    def _call(self, *args: Any) -> Any:
        if scopes.logs or launches.current().calls is not None:  # another launcher is tracing
            return self._function(*args)
        if self._wait > 0:
            self._wait -= 1
            return self._function(*args)

        self._wait, calls = PATIENCE, list[Any]()
        with launches.using(calls=calls):
            result = self._function(*args)
        if len(calls) == 1:
            with contextlib.suppress(UnboundError):
                binders = self._trace(calls[0], args, result), *self._state[0]
                self._state[0] = binders[:MOST_BINDERS]
                self._wait = PATIENCE * (len(binders) > MOST_BINDERS)
                self.go_native()
        return result
