import re

import numpy as np
import pytest

from numba_addrspace import _numba
from tests.support import ROOT, python


def test_a_missing_seam_is_named_at_import():
    result = python(
        "-c", "from numba.cuda import cgutils as c; del c.pointer_add; import numba_addrspace"
    )
    assert re.search(
        r"ImportError: .*needs numba-cuda>=.*cgutils:pointer_add is missing", result.stderr
    )


def test_a_seam_whose_parameters_changed_is_refused():
    with pytest.raises(ImportError, match=r"pointer_add takes \['builder', 'ptr'"):
        _numba.Seam("numba.cuda.cgutils", "pointer_add", "context builder")(lambda stock: None)


def test_numpy_is_left_as_it_was():
    assert hasattr(np, "row_stack") == (np.lib.NumpyVersion(np.__version__) < "2.5.0")


def test_no_other_module_imports_numbas_internals():
    for path in (ROOT / "numba_addrspace").rglob("*.py"):
        assert not re.search(r"^\s*(from|import) numba\.", path.read_text(), re.MULTILINE), path
