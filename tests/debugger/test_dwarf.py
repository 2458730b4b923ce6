"""The DWARF in the cubin, as pyelftools reads it."""

import functools
import io
import struct

import pytest
from elftools.elf.elffile import ELFFile
from numba import cuda, float32

import numba_addrspace as nas
from tests.debugger import program
from tests.support import build, launches
from tests.tiers import covering

GLOBAL, LOCAL, SHARED = 5, 6, 8


@functools.cache
def elf(kernel, cc=(9, 0), typed=True):
    return ELFFile(io.BytesIO(build(kernel, program.arguments()[kernel], cc=cc, typed=typed).cubin))


def name_of(die):
    return die.attributes["DW_AT_name"].value.decode()


def type_of(die):
    return die.get_DIE_from_attribute("DW_AT_type")


def variables(binary, function):
    """Return the variables of each specialisation of `function`."""
    units = binary.get_dwarf_info(relocate_dwarf_sections=False).iter_CUs()
    specialisations = [
        die
        for unit in units
        for die in unit.iter_DIEs()
        if die.tag == "DW_TAG_subprogram" and name_of(die) == function
    ]
    return [{name_of(child): child for child in die.iter_children()} for die in specialisations]


def classes(described):
    """Return the address class of each array or record in a type, with None for generic."""
    if described.tag == "DW_TAG_pointer_type":
        return [getattr(described.attributes.get("DW_AT_address_class"), "value", None)]
    if described.tag == "DW_TAG_array_type":
        return classes(type_of(described))
    members = {name_of(member): member for member in described.iter_children()}
    inner = [members["data"]] if "strides" in members else members.values()
    return [found for member in inner for found in classes(type_of(member))]


EXPECTED = {
    program.spaces: {
        **{name: [GLOBAL] for name in ("a", "out", "backwards")},
        **{name: [SHARED] for name in ("tile", "row", "column", "turned", "same")},
        **{name: [LOCAL] for name in ("mine", "tail")},
        **{name: [None] for name in ("weights", "lower")},
        **{name: [SHARED, GLOBAL] for name in ("pair", "named")},
    },
    program.swaps: {
        **{name: [SHARED] for name in ("old", "new", "maybe")},
        "either": [None],
        "reused": [GLOBAL, SHARED],
    },
    program.dtypes: {"dynamic": [SHARED], "point": [GLOBAL], "points": [GLOBAL]},
}


@covering(most=3)
@pytest.mark.parametrize("cc", [(8, 0), (9, 0), (10, 0)], ids=str)
@pytest.mark.parametrize("kernel", EXPECTED, ids=lambda kernel: kernel.__name__)
def test_address_classes_come_from_the_type(kernel, cc):
    (found,) = variables(elf(kernel, cc), kernel.__name__)
    assert {name: classes(type_of(found[name])) for name in EXPECTED[kernel]} == EXPECTED[kernel]
    assert all("DW_AT_location" in found[name].attributes for name in EXPECTED[kernel])


def test_each_specialisation_of_a_device_function_describes_its_own_argument():
    rows = [specialisation["row"] for specialisation in variables(elf(program.spaces), "ends")]
    assert {row.tag for row in rows} == {"DW_TAG_formal_parameter"}
    assert {classes(type_of(row))[0] for row in rows} == {GLOBAL, SHARED, LOCAL, None}


def test_a_peers_array_has_no_class_and_names_its_space():
    @nas.jit(cluster=2, debug=True, opt=False)
    def visits(a):
        mine = cuda.shared.array(4, float32)
        theirs = nas.cluster.peer(mine, 1)
        a[0] = theirs[0]

    code = nas.compile(visits, (float32[::1],), cc=(9, 0))
    (found,) = variables(ELFFile(io.BytesIO(code.cubin)), visits.py_func.__qualname__)
    assert [classes(type_of(found[name])) for name in ("mine", "theirs")] == [[SHARED], [None]]
    assert "array(float32, 1d, C, CLUSTER, shape=(4,))" in name_of(type_of(found["theirs"]))


def test_a_member_lies_after_its_padding():
    (found,) = variables(elf(program.spaces), "spaces")
    members = type_of(found["named"]).iter_children()
    locations = {name_of(m): m.attributes["DW_AT_data_member_location"].value for m in members}
    offsets = {name: at if isinstance(at, int) else at[-1] for name, at in locations.items()}
    assert offsets == {"count": 0, "staged": 8, "source": 64}


def test_a_plain_kernel_has_no_class():
    (found,) = variables(elf(program.spaces, typed=False), "spaces")
    assert classes(type_of(found["tile"])) == [None]


def test_every_call_frame_points_at_a_common_entry():
    data = elf(program.spaces).get_section_by_name(".debug_frame").data()
    pointers, at = {}, 0
    while at < len(data):
        length, pointers[at] = struct.unpack_from("<Qq", data, at + 4)
        at += 12 + length
    targets = [pointer for pointer in pointers.values() if pointer != -1]
    assert len(targets) > 4
    assert [pointers.get(target) for target in targets] == [-1] * len(targets)


@cuda.jit(device=True, **program.DEBUG)
def rebinds(a, flag, *rest):
    if flag:
        a = a[1:]
    value = a
    value = value[0] + rest[0][0]
    for row in rest:
        value += row[0]
    return value


@launches
@pytest.mark.filterwarnings("ignore:debug=True with opt=True")
@pytest.mark.parametrize("opt", [False, True])
def test_shadows_change_no_result(opt):
    @nas.jit(debug=True, opt=opt)
    def kernel(a, out):
        tile = cuda.shared.array(2, float32)
        tile[:] = 10
        out[0] = rebinds(a, True, tile, a)

    a, out = program.arguments()[program.spaces]
    kernel[1, 1](a, out)
    assert out[0] == 21
