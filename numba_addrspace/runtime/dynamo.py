"""Keeping `torch.compile` out of a launch, where it would trace our Python and Numba's compiler.

`torch.compiler.disable` takes microseconds at each call, and to import it takes seconds. So what
lies on a binder's way gets only the marks that it would leave.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_opaque: set[CodeType] = set()


def opaque(function: F) -> F:
    """Have a call of `function` break the graph. It must leave all real work to `untraced`."""
    vars(function)["_torchdynamo_disable"] = True
    _opaque.add(function.__code__)
    return function


@opaque
def untraced(function: Callable[..., Any], *args: Any) -> Any:
    """Return `function(*args)`."""
    if "torch._dynamo" not in sys.modules:
        return function(*args)
    return _disabled()(function, args)


@functools.cache
@opaque
def _disabled() -> Callable[..., Any]:
    frames = importlib.import_module("torch._dynamo.eval_frame")
    for code in list(_opaque):
        frames.skip_code(code)
    return sys.modules["torch"].compiler.disable(lambda function, args: function(*args))
