"""The types of mbarriers. A value of each is an address in shared memory."""

from numba import types

MBARRIER_BYTES = 8
MOST_COUNT = 2**20 - 1  # of the arrivals in a phase, and of the bytes that it waits for


class Mbarrier(types.Type):
    """One barrier. Its phase ends when all have arrived, and all expected bytes have landed."""

    def __init__(self) -> None:
        super().__init__("mbarrier")


class Mbarriers(types.Type):
    """What `nas.shared.barriers` returns."""

    def __init__(self, length: int) -> None:
        self.length = length
        super().__init__(f"mbarriers({length})")


class Ring(types.Type):
    """What `nas.shared.ring` returns: an mbarrier for each stage to be full, then to be empty."""

    def __init__(self, stages: int, blocks: int) -> None:
        self.stages, self.blocks = stages, blocks
        super().__init__(f"ring({stages}, blocks={blocks})")
