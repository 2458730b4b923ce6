"""Any array with DLPack, such as JAX's."""

from typing import Any

from numba_addrspace.compiler.dispatch.launches import is_emulating
from numba_addrspace.compiler.dispatch.streams import LEGACY, exported
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.arrays import capsules
from numba_addrspace.runtime.arrays.interface import (
    ArrayAdapter,
    Description,
    off_device,
    ordinal_of,
)
from numba_addrspace.runtime.backend.devices import Device
from numba_addrspace.runtime.stub.bytecode import Object, UnboundError


class DLPackAdapter(ArrayAdapter):
    holds_up_producer = False

    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        where, ordinal = array.__dlpack_device__()
        if where not in (capsules.CUDA, capsules.PINNED, capsules.MANAGED):
            raise off_device(name, f"DLPack's device type {int(where)}")
        waiting = None if where == capsules.PINNED else LEGACY if stream is None else stream
        consumer = None if waiting is None else exported(waiting)
        view, is_writable, capsule = capsules.borrow(array, consumer)
        ordinal = ordinal_of(name, view) if is_emulating() else ordinal
        return view, ordinal, waiting, is_writable, capsule

    def trace(self, array: Object, example: Any, device: Device) -> View:
        """Each export makes a capsule that has to be kept, and may queue a wait."""
        raise UnboundError


class JaxAdapter(DLPackAdapter):
    """Its arrays are immutable, though before JAX 0.12 their capsules do not say so."""

    is_immutable = True

    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        view, ordinal, producer, _, capsule = super().describe(name, array, stream)
        return view, ordinal, producer, False, capsule
