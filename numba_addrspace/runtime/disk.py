"""Compiled kernels on disk. An entry is a checksum and a payload, and appears all at once."""

import contextlib
import functools
import hashlib
import os
import sys
import tempfile
import warnings
from importlib import metadata
from pathlib import Path

from cuda.bindings import nvjitlink, nvvm
from numba import cuda

VARIABLE = "NUMBA_ADDRSPACE_CACHE_DIR"
MOST_BYTES = 256 << 20

_SUFFIX = ".kernel"
_SETTINGS = ("OPT", "BOUNDSCHECK", "CUDA_DEBUGINFO_DEFAULT")  # of Numba's, that change code


def read(key: str) -> bytes | None:
    """Return what was written under `key`, unless it is missing or damaged."""
    if (path := _path(key)) is None:
        return None
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    checksum, payload = entry[:32], entry[32:]
    return payload if checksum == _checksum(path, payload) else None


def write(key: str, payload: bytes) -> None:
    """Keep `payload`, if the cache can be written. Of processes that race, any one may win."""
    if (path := _path(key)) is None:
        return
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as private:
            draft = Path(private, path.name)
            draft.write_bytes(_checksum(path, payload) + payload)
            draft.replace(path)
    except OSError as error:
        message = f"cannot cache kernels in {path.parent}: {error.strerror}. Set {VARIABLE}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    else:
        _trim(path.parent)


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the name, so that an entry is no good under another."""
    return hashlib.sha256(path.name.encode() + payload).digest()


def _path(key: str) -> Path | None:
    if (directory := os.environ.get(VARIABLE)) is None:
        base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        directory = os.path.join(base, "numba_addrspace")
    settings = [getattr(cuda.config, name) for name in _SETTINGS]
    name = hashlib.sha256(f"{_toolchain()} {settings} {key}".encode()).hexdigest()
    return Path(directory, name + _SUFFIX) if directory else None


@functools.cache
def _toolchain() -> str:
    """Return all else that a kernel depends on. Our own source counts, for those who edit it."""
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source.update(path.read_bytes())
    versions = [metadata.version(name) for name in ("numba", "numba-cuda", "llvmlite", "numpy")]
    compilers = nvvm.version(), nvvm.ir_version(), nvjitlink.version(), cuda.runtime.get_version()
    return f"{sys.version} {versions} {compilers} {source.hexdigest()}"


def _trim(directory: Path) -> None:
    """Drop the oldest entries past `MOST_BYTES`. Other processes may be doing the same."""
    entries = []
    for path in directory.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(OSError):
            entries.append((path.stat(), path))
    room = MOST_BYTES
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        if (room := room - status.st_size) < 0:
            with contextlib.suppress(OSError):
                path.unlink()
