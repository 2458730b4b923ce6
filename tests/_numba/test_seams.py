"""What we take from Numba is checked at import, and hooks run in the order that is stated."""

import importlib
import itertools
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from numba_addrspace._numba import seams
from numba_addrspace._numba.hooks import Seam
from numba_addrspace._numba.imports import require
from tests.support import python


def test_a_missing_seam_or_attribute_is_named_at_import():
    program = """if True:
        import sys
        from numba.cuda import cgutils, codegen
        for owner, name in (cgutils, "pointer_add"), (codegen.CUDACodeLibrary, "_link_all"):
            found = getattr(owner, name)
            delattr(owner, name)
            try:
                import numba_addrspace
            except ImportError as error:
                print(error)
            setattr(owner, name, found)
    """
    seam, attribute = python("-c", program).stdout.splitlines()
    assert re.search(r"needs numba-cuda>=.*cgutils:pointer_add is missing", seam)
    assert attribute.endswith("CUDACodeLibrary._link_all is missing.")


def test_a_seam_whose_parameters_changed_is_refused():
    with pytest.raises(ImportError, match=r"pointer_add takes \['builder', 'ptr'"):
        Seam("numba.cuda.cgutils", "pointer_add", "context builder")


def test_an_attribute_that_no_instance_gets_is_refused():
    assert require("numba.cuda.codegen:CUDACodeLibrary", "_ptx_cache")
    with pytest.raises(ImportError, match=r"CUDACodeLibrary\._sass_cache is missing"):
        require("numba.cuda.codegen:CUDACodeLibrary", "_ptx_cache _sass_cache")


@pytest.fixture
def stock(monkeypatch):
    module = SimpleNamespace(spell=lambda word: word)
    monkeypatch.setitem(sys.modules, "stock", module)
    return module


def outer(stock, word):
    return f"outer({stock(word)})"


def middle(stock, word):
    return f"middle({stock(word)})"


def inner(stock, word):
    return f"inner({stock(word)})"


@pytest.mark.parametrize("hooks", list(itertools.permutations([outer, middle, inner])))
def test_hooks_run_in_their_stated_order_whichever_came_first(stock, hooks):
    seam = Seam("stock", "spell", "word", order="outer middle inner")
    for hook in hooks:
        seam(hook)
    assert stock.spell(word="x") == "outer(middle(inner(x)))"


@pytest.mark.parametrize("order", ["", "outer inner"])
def test_a_hook_with_no_place_in_the_order_is_refused(stock, order):
    (seam := Seam("stock", "spell", "word", order=order))(outer)
    for hook in middle, outer:
        with pytest.raises(ValueError, match=f"{hook.__name__} needs a place of its own"):
            seam(hook)
    assert stock.spell("x") == "outer(x)"


def test_every_place_in_an_order_is_taken():
    importlib.import_module("numba_addrspace.emulator.device")
    listed = (value if isinstance(value, list) else [value] for value in vars(seams).values())
    ordered = [s for s in itertools.chain(*listed) if isinstance(s, Seam) and s._order]
    assert ordered
    assert [s._path for s in ordered if len(s._hooks) != len(s._order)] == []


def test_numpy_is_left_as_it_was():
    assert hasattr(np, "row_stack") == (np.lib.NumpyVersion(np.__version__) < "2.5.0")
