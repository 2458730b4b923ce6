"""Compiled kernels on disk, in cuda.core's program cache. We add the keys and a checksum."""

import functools
import hashlib
import os
import sys
import warnings
from importlib import metadata
from pathlib import Path

from cuda.bindings import nvjitlink, nvvm
from cuda.core.utils import FileStreamProgramCache
from numba import cuda

from numba_addrspace._version import source_digest

VARIABLE = "NUMBA_ADDRSPACE_CACHE_DIR"
MOST_BYTES = 256 << 20
FOLDER = "nas-kernels"  # of its own, since cuda.core takes any file in it for one to evict
_SETTINGS = ("OPT", "BOUNDSCHECK", "CUDA_DEBUGINFO_DEFAULT")  # of Numba's, that change code
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def read(key: str) -> bytes | None:
    """Return what was written under `key`, unless it is missing or damaged."""
    if not (directory := _directory()):
        return None
    try:  # with no limit on its size, which it would add up as it opens
        entry = _open(directory, None)[key := _qualified(key)]
    except (KeyError, OSError):
        return None
    checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(key, payload) else None


def write(key: str, payload: bytes) -> None:
    """Keep `payload`, if the cache can be written. Of processes that race, any one may win."""
    if not (directory := _directory()):
        return
    try:
        key = _qualified(key)
        _open(directory, MOST_BYTES)[key] = _checksum(key, payload) + payload
    except OSError as error:
        message = f"cannot cache kernels in {directory}: {error.strerror}. Set {VARIABLE}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def _directory() -> str:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get(VARIABLE, os.path.join(base, "numba_addrspace"))


def _open(directory: str, most_bytes: int | None) -> FileStreamProgramCache:
    Path(directory).mkdir(mode=0o700, parents=True, exist_ok=True)  # entries are executable code
    return FileStreamProgramCache(Path(directory, FOLDER), max_size_bytes=most_bytes)


def _checksum(key: str, payload: bytes) -> bytes:
    """It covers the key, so that an entry is no good under another."""
    return hashlib.sha256(key.encode() + payload).digest()


def _qualified(key: str) -> str:
    return f"{_toolchain()} {[getattr(cuda.config, name) for name in _SETTINGS]} {key}"


@functools.cache
def _toolchain() -> str:
    versions = [metadata.version(name) for name in ("numba", "numba-cuda", "llvmlite", "numpy")]
    compilers = nvvm.version(), nvvm.ir_version(), nvjitlink.version(), cuda.runtime.get_version()
    return f"{sys.version} {versions} {compilers} {source_digest()}"
