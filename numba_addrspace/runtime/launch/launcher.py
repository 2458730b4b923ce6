"""The one way from a user's call to the driver, for kernels, plans and plain functions.

A call is first made in Python, with every check. From what it did, a *binder* is written: guards
under which those checks would pass again, and the driver's calls. Later calls run the first binder
whose guards hold, in native code. A binder holds no address, so new arrays cost what old ones do.
"""

import functools
import random
from collections.abc import Callable
from typing import Any

from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.runtime.dynamo import untraced
from numba_addrspace.runtime.launch import scopes
from numba_addrspace.runtime.stub.bytecode import Binder, UnboundError
from numba_addrspace.runtime.stub.interpreter import dispatcher_of

MOST_BINDERS = 32
PATIENCE = 96  # the most calls that are not traced, after a trace was of no use or cost a place

_jitter = random.Random(0)  # or a loop might have the same one of its calls traced every time


class Launcher:
    """`run(*args)` does what `function(*args)` does.

    If that made one `Call`, `trace(call, args, result)` returns a binder, or raises `UnboundError`.
    Threads that race here at worst lose a binder, or write one twice. One kind of call takes a
    binder for each of the `codes` that it may run.
    """

    def __init__(
        self, function: Callable[..., Any], trace: Callable[..., Binder], codes: int = 1
    ) -> None:
        self._function, self._trace, self._codes = function, trace, codes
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

        with launches.using(calls=(calls := list[Any]())):
            result = self._function(*args)
        if not calls or calls[0].staging:  # it took no time to learn that there is no binder
            return result
        if len(calls) > 1 or not self._bind(calls[0], args, result):
            self._wait = _jitter.randint(PATIENCE // 2, PATIENCE)
        return result

    def _bind(self, call: Any, args: tuple[Any, ...], result: Any) -> bool:
        """Write a binder, and tell whether there is now one more."""
        try:
            binders = self._trace(call, args, result), *self._state[0]
        except UnboundError:
            return False
        self._state[0] = binders[: (most := MOST_BINDERS * self._codes)]
        self.go_native()
        return len(binders) <= most
