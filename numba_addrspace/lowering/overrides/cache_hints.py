"""`cuda.ldca`, `cuda.stcg` and their kin.

Stock's hinted loads declare neither a side effect nor that they read memory. NVVM therefore lifts
one out of a loop that waits on a flag, and takes two with a store between them for the same.
To ptxas, `.cv` is only a hint, so it deletes such a loop too. `ldcv` is therefore a volatile load,
which is the same SASS instruction.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import cuda, types

from numba_addrspace._numba import hinted_element, seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.ptx import qualified
from numba_addrspace.types import is_typed

LOADS = (cuda.ldca, cuda.ldcg, cuda.ldcs, cuda.ldlu, cuda.ldcv)
STORES = (cuda.stcg, cuda.stcs, cuda.stwb, cuda.stwt)


@seams.lower_expression
def _load_with_hint(
    stock: Callable[..., ir.Value], lower: Any, result_type: types.Type, call: Any
) -> ir.Value:
    if call.op != "call":
        return stock(lower, result_type, call)
    function_type, signature = lower.typeof(call.func.name), lower.fndesc.calltypes[call]
    hint = getattr(function_type, "typing_key", None)
    if hint not in LOADS or not (unit.current().typed or is_typed(*signature.args)):
        return stock(lower, result_type, call)

    context, builder, (array_type, index_type) = lower.context, lower.builder, signature.args
    array, index = lower.fold_call_args(function_type, signature, call.args, call.vararg, call.kws)
    pointer = hinted_element(context, builder, index_type, index, array_type, array)
    kind = "volatile.global" if hint is cuda.ldcv else f"global.{hint.__name__.removeprefix('ld')}"
    value = qualified.load(builder, pointer, kind)
    return context.cast(builder, value, signature.return_type, result_type)
