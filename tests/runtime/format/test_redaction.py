"""No blob, pickle or log has a line of Python or a folder, unless it is asked to."""

import base64
import json
import lzma
import os
import pickle
import re
import runpy
import sys
import types

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from benchmarks.shipping.catalogue import CASES
from numba_addrspace import algorithms
from numba_addrspace.compiler.cubin import sections
from numba_addrspace.compiler.dispatch.exceptions import Raise
from numba_addrspace.inspection import disassemble
from numba_addrspace.runtime import stored
from numba_addrspace.runtime.cache import disk, recipes
from numba_addrspace.runtime.cache.recent import Recent
from numba_addrspace.runtime.format import container, redaction
from tests.runtime.stored import FIRST
from tests.runtime.test_serialization import first_blob, skip_unless_hopper
from tests.support import ROOT, launches
from tests.tiers import full

PROGRAM = """\
import numpy as np
from numba import cuda, float32
import numba_addrspace as nas

def stage(a):
    tile = nas.shared.array(4, float32)
    nas.block.copy(tile, a)
    a[int(a[1])] = tile[0]  # REMARK

def pick(i):
    return (3, 4)[i]  # REMARK

@cuda.jit(device=True, debug=True, opt=False)
def debugged(a):
    return a[1]  # REMARK

@cuda.jit(device=True)
def wave(xp, x):
    return xp.pi * x

def call(a):
    a[0] = debugged(a) + wave(np, a[2])

def check(a):
    assert a[0] > 0  # REMARK
"""
SIGNATURE = "void(float32[::1])"
SECRETS = "CLIENT", "REMARK", str(ROOT), "site-packages", "packages_2f"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    (path := tmp_path_factory.mktemp("CLIENT é") / "program.py").write_text(PROGRAM)
    return types.SimpleNamespace(**runpy.run_path(str(path)))


def opened(data):
    """Return some bytes, and then all that they hold compressed."""
    starts = (found.start() for found in re.finditer(b"\xfd7zXZ", data))
    return b"".join([data, *(lzma.LZMADecompressor().decompress(data[at:]) for at in starts)])


def leaks(data, secrets=SECRETS):
    everything = opened(data)
    return {secret for secret in secrets if secret.encode() in everything}


def leaks_in_log(path):
    blobs = (json.loads(line).get("blob") or "" for line in path.read_text().splitlines())
    return leaks(b"".join([path.read_bytes(), *map(base64.b64decode, blobs)]))


def binary_of(blob):
    return next(stored.kernels_in(stored.load(blob))).binary


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("stage", {}),
        ("stage", {"lineinfo": True}),
        ("stage", {"lineinfo": True, "lto": False, "cc": (12, 0)}),  # which has two line tables
        ("call", {"lto": False}),
    ],
)
def test_a_kernels_blob_has_source_only_if_asked(program, name, options):
    compiled = nas.compile(getattr(program, name), SIGNATURE, **options)
    whole, blob = nas.serialize(compiled, source=True), nas.serialize(compiled)
    assert leaks(whole) >= {"CLIENT", "REMARK"}
    assert leaks(blob) == leaks(nas.serialize(compiled, emulator=False)) == set()
    for loaded in map(stored.load, (whole, blob)):
        assert nas.serialize(loaded) == blob
        assert blob in pickle.dumps(loaded)
    assert nas.serialize(stored.load(whole), source=True) == whole

    cubin = binary_of(blob).cubin
    code = [slice(at, at + n) for name, (at, n) in sections(cubin).items() if ".text." in name]
    assert [cubin[part] for part in code] == [compiled.cubin[part] for part in code] != []
    if "lineinfo" in options:
        assert re.search(r'File "\./+program.py", line 8', disassemble(cubin))


@launches
@pytest.mark.parametrize(("name", "result"), [("stage", [5, 2, 5, 1]), ("call", [2, 2, 0, 1])])
def test_a_kernel_runs_without_its_folders(program, name, result):
    compiled = nas.compile(getattr(program, name), SIGNATURE, lineinfo=True, lto=False)
    nas.deserialize(nas.serialize(compiled))[1, 1](a := np.float32([5, 2, 0, 1]))
    assert a.tolist() == result


@pytest.mark.parametrize("source", [False, True])
def test_the_emulator_still_names_file_and_line(program, source, tmp_path, monkeypatch):
    (tmp_path / "program.py").write_text("another file of that name\n" * 9)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with nas.emulate() as run:
        kernel = nas.deserialize(
            nas.serialize(nas.compile(program.stage, SIGNATURE), source=source)
        )
        kernel[1, 1](np.zeros(4, "f4"))
        with pytest.raises(nas.EmulationError, match=r"out of bounds(?s:.*)program.py:8") as error:
            kernel[1, 1](np.full(4, 9, "f4"))
    assert (error.value.file, error.value.line) == (program.__file__ if source else "program.py", 8)
    assert ("REMARK" in str(error.value), "REMARK" in str(run.report())) == (source, source)
    assert str(error.value).count("program.py:8:") == source
    assert "program.py:8" in str(run.report())
    assert "another file" not in str(run.report())


def test_a_debug_build_keeps_folders_for_the_debugger_alone(program):
    blob = nas.serialize(nas.compile(program.check, SIGNATURE, debug=True, opt=False))
    cubin = binary_of(blob).cubin
    assert (leaks(cubin), leaks(blob.replace(cubin, b""))) == ({"CLIENT"}, set())
    with nas.emulate(), pytest.raises(AssertionError, match=r"file program.py, line 25"):
        nas.deserialize(blob)[1, 1](np.zeros(1, "f4"))


def test_a_place_that_numba_quotes_in_an_exception_loses_its_folder():
    texts = 'unable to broadcast\nFile "/a/b.py", line 3, ', 'the user\'s own "/a/b.py"'
    (found,) = redaction.redacted_raises((Raise(1, "ValueError", texts, None),))
    assert found.arguments == ('unable to broadcast\nFile "b.py", line 3, ', texts[1])


@full
def test_a_plan_has_none_though_it_comes_from_the_disk_cache(program, tmp_path, monkeypatch):
    monkeypatch.setenv(disk.VARIABLE, str(tmp_path))
    for _ in range(2):
        monkeypatch.setattr(recipes, "_kernels", Recent(2))
        plan = algorithms.make_transform(program.pick, "i8")
        assert leaks(nas.serialize(plan, source=True)) >= {"CLIENT", "REMARK", str(ROOT)}
        assert leaks(nas.serialize(plan) + pickle.dumps(plan)) == set()
        assert leaks(nas.serialize(plan, cc=list(plan._variants))) == set()
        monkeypatch.setattr(recipes.offline, "build", None)


@launches
def test_each_log_has_source_only_if_it_asks(program, tmp_path):
    whole, plain = tmp_path / "whole", tmp_path / "plain"
    with nas.record(whole, source=True), nas.record(plain, data=True):
        cuda.jit(program.stage, lineinfo=True)[1, 1](np.zeros(4, "f4"))
        algorithms.transform(program.pick, np.zeros(4, "i8"))
    assert leaks_in_log(whole) >= {"CLIENT", "REMARK"}
    assert leaks_in_log(plain) == set()


@pytest.mark.parametrize("name", ["kernel", "histogram_even", "merge_sort"])
def test_an_earlier_blob_loses_its_source_when_it_is_stored_again(name, backend):
    skip_unless_hopper(backend)
    secrets = {"/src/", "cuda.threadIdx.x"}
    assert leaks(first_blob(name), secrets) == secrets
    blob = nas.serialize(nas.deserialize(first_blob(name)))
    assert leaks(blob, secrets) == set()
    case = CASES[name]
    case.check(case.call(nas.deserialize(blob), *case.on_device()))


def test_an_earlier_blob_with_no_listing_loses_its_folders_too():
    loaded = stored.load((FIRST / "kernels" / "reverse.blob").read_bytes())
    assert b"/src/" in nas.serialize(loaded, emulator=False, source=True)
    lean = nas.serialize(loaded, emulator=False)
    assert (b"/src/" in lean, lean.count(b"test_loaded.py\0")) == (False, 2)


def test_a_line_table_that_we_cannot_read_is_refused(program):
    compiled = nas.compile(program.stage, SIGNATURE, lineinfo=True)
    whole = nas.serialize(compiled, emulator=False, source=True)
    contents, (cubin,) = container.unpack(memoryview(whole))
    at = sections(cubin)[".debug_line"].offset + 4
    future = stored.load(container.pack(contents, [cubin[:at] + b"\5" + cubin[at + 1 :]]))
    with pytest.raises(TypeError, match="DWARF 5, from which folders cannot be removed"):
        nas.serialize(future)


def test_source_is_true_or_false():
    with pytest.raises(TypeError, match="`source` must be True or False, not 'no'"):
        nas.serialize(stored.load(first_blob("fill")), source="no")
    with pytest.raises(TypeError, match="`source` must be"), nas.record(os.devnull, source="no"):
        pass
