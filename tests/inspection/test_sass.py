import pytest

import numba_addrspace as nas
from numba_addrspace.inspection import disassemble, memory_instructions, sass

LISTING = """
        /*0000*/                   LDC R1, c[0x0][0x28] ;
	//## File "a, line 9.py", line 12
        /*0010*/              @!P0 LD.E.128 R4, desc[UR4][R2.64] ;
        /*0020*/                   LDS R3, [R0+0x4] ;
	//## File "kernel.py", line 13 inlined at "kernel.py", line 40
        /*0030*/                   ULDC UR4, c[0x3][0x8] ;
        /*0040*/                   ATOMS.CAST.SPIN R5, [R2], R4, R5 ;
        /*0050*/                   LDGDEPBAR ;
"""


def test_memory_instructions():
    assert [(i.opcode, i.space, i.lines[0].line) for i in memory_instructions(LISTING)] == [
        ("LD.E.128", nas.GENERIC, 12),
        ("LDS", nas.SHARED, 12),
        ("ULDC", nas.CONSTANT, 13),
        ("ATOMS.CAST.SPIN", nas.SHARED, 13),
    ]


def test_a_missing_disassembler(monkeypatch):
    monkeypatch.setattr(sass, "find_nvidia_binary_utility", lambda name: None)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(FileNotFoundError, match="pip install nvidia-cuda-nvdisasm"):
        disassemble(b"")


def test_a_bad_binary():
    with pytest.raises(RuntimeError, match="nvdisasm failed"):
        disassemble(b"not a cubin")
