"""What the driver is told of a tensor map, by Python and by a binder. The driver is a mock."""

import ctypes
import struct
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from cuda.bindings import driver

from numba_addrspace.runtime.abi.binaries import Binary
from numba_addrspace.runtime.abi.jit_kernels import _Entry
from numba_addrspace.runtime.abi.parameters import Parameter, ParameterLayout, words_of_map
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.backend import gpu, map_encoding
from numba_addrspace.runtime.launch.symbolic_calls import symbolic_view
from numba_addrspace.runtime.stub.bytecode import Bytecode
from numba_addrspace.runtime.stub.interpreter import dispatcher_of

KINDS, WORD = driver.CUtensorMapDataType, ctypes.c_uint64
ALL_SET = b"\xff" * 128


def read(kind, address, count):
    return list(
        struct.unpack(f"{count}{kind}", ctypes.string_at(address, count * np.dtype(kind).itemsize))
    )


@pytest.fixture(params=["python", "binder"])
def told(request, monkeypatch):
    """`told(view, box, swizzle, cc)` launches, and returns the encoder's arguments and the map."""
    seen = []

    @ctypes.CFUNCTYPE(ctypes.c_int, *[WORD] * 12)
    def encode(target, kind, rank, pointer, extents, strides, box, steps, *options):
        ctypes.memmove(target, ALL_SET, len(ALL_SET))
        axes = read("Q", extents, rank), read("Q", strides, rank - 1), read("I", box, rank)
        seen.append((target % 64, kind, pointer, *axes, read("I", steps, rank), options))
        return 0

    @ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)
    def launch(configuration, function, table, extra):
        seen.append(ctypes.string_at(read("Q", table, 1)[0], len(ALL_SET)))
        return 0

    for module, function in (map_encoding, encode), (gpu, launch):
        address = ctypes.cast(function, ctypes.c_void_p).value
        monkeypatch.setattr(module, "entry_point", lambda name, address=address: address)
    monkeypatch.setattr(gpu, "driver", mock.Mock(cuKernelGetFunction=lambda handle: (0, handle)))

    def told(view, box, swizzle=True, cc=(9, 0)):
        device, seen[:] = object.__new__(gpu.Gpu), ()
        device.cc, device._launch, device.load = cc, launch, lambda _: SimpleNamespace(handle=1)
        layout = ParameterLayout([Parameter("m", view.dtype, len(box), box=box, swizzle=swizzle)])
        kernel = SimpleNamespace(layout=layout, binary=_Entry("k", 0, 0, False, None, 1, None))
        if request.param == "python":
            device.launch(kernel, (1,) * 6, 0, 0, words_of_map(view))
            return seen
        code, rank = Bytecode(), len(box)
        pointer, shape, strides = map(code.argument, range(3))
        words = View(pointer.integer(), shape.integers(rank), strides.integers(rank), view.dtype)
        table = [symbolic_view(words, view), *map(code.address, words.shape)]
        device.bind(code, "launch", (kernel, [1 + (1 << 32)] * 3, 0, 0, table))
        dispatcher_of([(code.finish(None),), None])(view.pointer, view.shape, view.strides)
        return seen

    return told


def test_the_driver_counts_axes_from_the_last_and_gets_one_slab_of_a_tile(told):
    view = View(4096, (1, 3, 20, 100), (7, 8000, 208, 2), np.dtype("bfloat16"))
    kind, axes = KINDS.CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, ([100, 20, 3, 1], [208, 8000, 0])
    expected = 0, kind, 4096, *axes, [64, 16, 1, 1], [1] * 4, (0, 3, 2, 0)
    assert told(view, (1, 2, 16, 128)) == [expected, ALL_SET]


def test_a_dtype_that_the_driver_lacks_goes_as_its_bits(told):
    expected = 0, KINDS.CU_TENSOR_MAP_DATA_TYPE_UINT64, 16, [9], [], [4], [1], (0, 0, 2, 0)
    assert told(View(16, (9,), None, np.dtype("c8")), (4,), False) == [expected, ALL_SET]


@pytest.mark.parametrize(("rows", "cleared"), [(1023, 1 << 85), (1024, 0)])
def test_blackwell_has_a_bit_cleared_for_a_small_array(told, rows, cleared):
    _, encoded = told(View(16, (rows, 32), None, np.dtype("f4")), (8, 32), cc=(10, 0))
    assert int.from_bytes(ALL_SET, "little") - int.from_bytes(encoded, "little") == cleared


def test_a_jit_kernel_has_each_field_of_a_binary_that_a_launch_could_read():
    only_stored = {"cubin", "parameters", "threads", "toolkit", "carveout", "premises", "constants"}
    assert {*_Entry._fields} == Binary.__dataclass_fields__.keys() - only_stored
