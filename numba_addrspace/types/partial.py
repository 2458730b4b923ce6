"""The type of a function whose first argument has been given."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

from numba import types

# Functions that their makers keep alive. A collective's signatures last for ever, so if types
# kept these too, nothing that was compiled for one could ever be dropped.
KEPT_ELSEWHERE: WeakSet[Any] = WeakSet()


class Partial(types.Callable):
    """What `nas.partial` returns. The function is in the type, so only `bound` takes registers."""

    def __init__(self, function: types.Type, bound: types.Type) -> None:
        self.function, self.bound = function, bound
        # The type of a device function does not keep it alive.
        dispatcher = getattr(function, "dispatcher", None)
        self._dispatcher = None if dispatcher in KEPT_ELSEWHERE else dispatcher
        named = dispatcher or getattr(function, "typing_key", None)
        self._label = getattr(named, "__name__", "function").strip("<>")
        super().__init__(f"partial({self._label}, {bound})")

    @property
    def key(self) -> tuple[types.Type, types.Type]:
        return self.function, self.bound

    @property
    def mangling_args(self) -> tuple[str, Sequence[Any]]:
        return "partial", [self._label, self.bound]

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        if kws:
            return None
        args = tuple(map(types.unliteral, args))
        whole = context.resolve_function_type(self.function, (self.bound, *args), {})
        return whole and whole.return_type(*args).replace(recvr=self)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, sig: Any) -> type:
        return Partial
