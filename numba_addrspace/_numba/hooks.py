"""How a function of Numba's is wrapped: checked at import, with its hooks in a stated order."""

import contextlib
import functools
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from numba_addrspace._numba import PACKAGE_FOLDER, compiler_lock
from numba_addrspace._numba.imports import find, unsupported

Hook = TypeVar("Hook", bound=Callable[..., Any])


class Seam:
    """A function, method or property that we wrap, and the parameters that it must begin with.

    Used as a decorator, it routes every call to `hook(stock, ...)`. A hook must leave alone any
    compile that is not typed and meets none of our types: importing changes no kernel.

    A seam takes one hook, unless its `order` names several, from the outermost to the innermost.
    Each then gets the next as its `stock`, whichever is imported first.
    """

    def __init__(self, owner: str, name: str, parameters: str, order: str = "") -> None:
        self._path = f"{owner}{'.' if ':' in owner else ':'}{name}"
        self._owner, self._name, self._parameters = find(owner), name, parameters.split()
        self._order, self._hooks = order.split(), dict[int, Callable[..., Any]]()
        self._is_property = isinstance(find(self._path), property)
        actual = list(inspect.signature(self._current()).parameters) if parameters else []
        if actual[: len(self._parameters)] != self._parameters:
            raise unsupported(f"{self._path} takes {actual}, not {self._parameters}")

    def __call__(self, hook: Hook) -> Hook:
        name = hook.__name__.lstrip("_")
        order = self._order or [name]
        if name not in order or (depth := order.index(name)) in self._hooks:
            raise ValueError(f"{name} needs a place of its own in the order of {self._path}")
        if not self._hooks:
            self._stock = self._current()
        hooks, function = self._hooks | {depth: hook}, self._stock
        for _, each in sorted(hooks.items(), reverse=True):
            function = self._wrap(function, each)
        setattr(self._owner, self._name, property(function) if self._is_property else function)
        self._hooks = hooks
        return hook

    def attach(self, instance: Any, hook: Callable[..., Any]) -> None:
        """Wrap the method of one object alone, so that the others of its class pay nothing."""
        stock = getattr(type(instance), self._name)
        setattr(instance, self._name, lambda *args: hook(stock, instance, *args))

    def _current(self) -> Any:
        found = getattr(self._owner, self._name)
        return found.fget if self._is_property else found

    def _wrap(self, stock: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
        expected = self._parameters

        @functools.wraps(stock, updated=())
        def patched(*args: Any, **kwargs: Any) -> Any:
            while len(args) < len(expected) and expected[len(args)] in kwargs:
                args += (kwargs.pop(expected[len(args)]),)  # hooks name parameters their own way
            return hook(stock, *args, **kwargs)

        return patched


class DormantSeam(Seam):
    """One whose hook takes effect only at `activate`, so that other programs pay nothing."""

    _hook: Callable[..., Any] | None = None
    _is_wanted = False

    def __call__(self, hook: Hook) -> Hook:
        self._hook = hook
        if self._is_wanted:
            self.activate()
        return hook

    def activate(self) -> None:
        """Wrap the function now, or as soon as there is a hook."""
        self._is_wanted = True
        if self._hook and not self._hooks:
            with compiler_lock:
                if not self._hooks:
                    super().__call__(self._hook)


_FRAMES_PER_FUNCTION = 100  # that hooks may add while one function compiles
_room = [0]  # what has been added to the recursion limit, at each compile in progress


@contextlib.contextmanager
def room_for_hooks() -> Iterator[None]:
    """Within one function's compile, our frames do not count towards the recursion limit.

    Numba compiles a callee from within its caller's type inference, which our hooks wrap. They
    would halve the depth of calls that it can compile. The compiler's lock must be held.
    """
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    _room.append(sum(file.startswith(PACKAGE_FOLDER) for file in files) + _FRAMES_PER_FUNCTION)
    more = _room[-1] - _room[-2]
    sys.setrecursionlimit(sys.getrecursionlimit() + more)
    try:
        yield
    finally:
        _room.pop()
        sys.setrecursionlimit(sys.getrecursionlimit() - more)
