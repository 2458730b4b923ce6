import pytest
from numba import float32

import numba_addrspace as nas
from numba_addrspace.types.space import LEGAL, Operation
from tests.support import ROOT


def test_the_manual_shows_the_table():
    manual = (ROOT / "docs" / "types.md").read_text()
    for space in nas.AddressSpace:
        cells = " | ".join("yes" if space in LEGAL[operation] else "no" for operation in Operation)
        assert f"| `{space.name}` | {space.value} | {cells} |" in manual


@pytest.mark.parametrize("space", [nas.SHARED, nas.LOCAL, nas.CONSTANT, nas.CLUSTER])
def test_a_launch_cannot_supply_other_memory_than_global(space):
    with pytest.raises(nas.AddressSpaceError, match=f"cannot launch a kernel with .*{space.name}"):
        nas.compile(lambda a: None, (space(float32[::1]),))
