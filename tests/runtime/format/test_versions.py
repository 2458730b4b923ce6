"""Classes of one kind for different versions of the format."""

from typing import NamedTuple

import numpy as np
import pytest

import numba_addrspace as nas
from numba_addrspace.runtime import stored
from numba_addrspace.runtime.format import container


class Node(NamedTuple):
    dtype: np.dtype
    parts: tuple["Node", ...] = ()
    scalar: "str | Node | None" = None


@pytest.fixture
def classes(monkeypatch):
    monkeypatch.setattr(stored, "_KINDS", {})

    @stored.storable("tree", version=3)
    class New(stored.Stored):
        root: Node

    @stored.storable("tree")
    class Old(stored.Stored):
        dtype: np.dtype

    return Old, New


def test_a_blob_is_read_by_the_class_that_wrote_it(classes):
    old, new = classes
    leaves = Node(np.dtype("M8[25s]"), scalar="00ff"), Node(np.dtype("m8"))
    root = Node(np.dtype("c8"), (Node(np.dtype("c16"), leaves),), leaves[0])
    for made, version in (old(np.dtype("i4")), 1), (old(np.dtype("bfloat16")), 2), (new(root), 3):
        loaded = stored.load(blob := stored.dump({(9, 0): made}))
        assert (type(loaded), container.version_of(blob)) == (type(made), version)
    assert loaded.root == root


def test_a_blob_that_is_older_than_its_kind_is_refused(classes):
    blob = stored.dump({(9, 0): classes[0](np.dtype("i4"))})
    del stored._KINDS["tree"][1]
    with pytest.raises(nas.FormatError, match="version 1, and the kind 'tree' came with version 3"):
        stored.load(blob)
