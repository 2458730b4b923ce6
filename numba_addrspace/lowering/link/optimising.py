"""A kernel's way through the optimiser, for the general code and for each variant."""

from typing import Any

from numba_addrspace import optimiser
from numba_addrspace._numba.library import (
    drop_lto,
    entry_of,
    has_linked_files,
    is_optimised,
    with_ir,
)
from numba_addrspace.lowering.core.specialisations import specialisation_of
from numba_addrspace.lowering.link.grid_constants import maps_of
from numba_addrspace.optimiser import Premises

_LOWERED, _PREMISES = "_addrspace_lowered", "_addrspace_premises"


class Lowered:
    """What a kernel's variants are made from. `general` is what libNVVM gets with no premises."""

    def __init__(self, texts: list[str], entry: str, has_maps: bool = False) -> None:
        self.texts, self.general, self.obstacle = texts, texts, ""
        try:
            if has_maps:
                raise optimiser.UnsupportedError("a tensor map")
            self.inlined = optimiser.inline(texts, entry)
            self.general = [optimiser.for_gpu(self.inlined, Premises())]
        except optimiser.UnsupportedError as error:
            self.obstacle = f"the optimiser does not take a kernel with {error}"

    def specialised(self, library: Any, premises: Premises) -> Any:
        """Return a library like that of the general code, which is right only under `premises`."""
        variant = with_ir(library, [optimiser.for_gpu(self.inlined, premises)])
        vars(variant)[_PREMISES] = premises
        if not (has_linked_files(library) or _gains_by_lto(variant.llvm_strs[0])):
            drop_lto(variant)
        return variant


def _gains_by_lto(text: str) -> bool:
    """LTO optimises a second time, which is of use if there is a call left to inline.

    Also, only after LTO does ptxas lay out shared memory itself. Otherwise each array's address is
    left to the linker, so a tile's row is loaded word by word. And without LTO it ignores
    `setmaxnreg`.
    """
    return text.count("\ndefine ") > 1 or "addrspace(3)" in text or "setmaxnreg" in text


def lowered_of(library: Any) -> Lowered | None:
    """Return that of a kernel that has just been compiled, if it went through the optimiser."""
    return vars(library).get(_LOWERED)


def optimise(library: Any, texts: list[str]) -> list[str]:
    """Return what libNVVM is given for a library whose modules have these `texts`."""
    own = specialisation_of(library.modules[0])
    if not (own and own.typed and not own.is_tuned and entry_of(library) and is_optimised(library)):
        return texts
    vars(library)[_LOWERED] = lowered = Lowered(texts, entry_of(library), bool(maps_of(library)))
    return lowered.general


def optimise_alike(library: Any, texts: list[str]) -> list[str]:
    """Do to other `texts` of its modules, such as with line numbers, what was done to its own."""
    if not (lowered := lowered_of(library)) or lowered.obstacle:
        return texts
    premises = vars(library).get(_PREMISES, Premises())
    return [optimiser.for_gpu(optimiser.inline(texts, entry_of(library)), premises)]
