"""The type of a function whose first argument has been given."""

from collections.abc import Sequence
from typing import Any

from numba import types


class Partial(types.Callable):
    """What `nas.partial` returns. The function is in the type, so only `bound` takes registers."""

    def __init__(self, function: types.Type, bound: types.Type) -> None:
        self.function, self.bound = function, bound
        # The type of a device function does not keep it alive.
        self._dispatcher = getattr(function, "dispatcher", None)
        named = self._dispatcher or getattr(function, "typing_key", None)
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
