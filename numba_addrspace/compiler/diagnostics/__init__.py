"""A few lines for whatever a typed compile fails on: the cause, the user's line and the remedy."""

from numba_addrspace.compiler.diagnostics import explaining
