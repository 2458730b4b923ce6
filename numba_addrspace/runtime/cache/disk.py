"""Compiled kernels on disk. An entry is a checksum and a payload, and appears all at once.

cuda.core's program cache would read an entry of any size, and serves only the user who filled it.
"""

import contextlib
import functools
import hashlib
import os
import re
import secrets
import sys
import warnings
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from cuda.bindings import nvjitlink, nvvm
from numba import cuda

from numba_addrspace._version import source_digest
from numba_addrspace.runtime.format import container

VARIABLE = "NUMBA_ADDRSPACE_CACHE_DIR"
MOST_BYTES = 256 << 20

_SUFFIX = ".kernel"
_ENTRY = re.compile(r"[0-9a-f]{64}\.kernel")
_DRAFT = re.compile(rf"{_ENTRY.pattern}\.[0-9a-f]{{16}}\.draft")
_SETTINGS = ("OPT", "BOUNDSCHECK", "CUDA_DEBUGINFO_DEFAULT")  # of Numba's, that change code


def read(key: str) -> bytes | None:
    """Return what was written under `key`, unless it is missing or damaged."""
    return None if (path := _path(key)) is None else _payload(path)


def _payload(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            entry = file.read(32 + container.MOST_BYTES)  # another's file may be of any size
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
        _publish(path, _checksum(path, payload) + payload)
    except OSError as error:
        message = f"cannot cache kernels in {path.parent}: {error.strerror}. Set {VARIABLE}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    _clear_drafts(path.parent)
    _trim(path.parent)


def _publish(path: Path, entry: bytes) -> None:
    draft = path.with_name(f"{path.name}.{secrets.token_hex(8)}.draft")
    draft.touch(exist_ok=False)
    try:
        # Until it is locked, another process may take it for a dead writer's. That costs a miss.
        with contextlib.suppress(FileNotFoundError, BlockingIOError), _locked(draft):
            draft.write_bytes(entry)
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def _locked(draft: Path) -> Iterator[None]:
    """Raise `BlockingIOError` if another has the lock. A process that is killed loses its locks."""
    if sys.platform == "win32":  # where a file that is open can be neither deleted nor renamed
        yield
        return
    import fcntl

    with draft.open("r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # on a file system with no locks, the cache works without them
            if isinstance(error, BlockingIOError):
                raise
        yield


def _clear_drafts(directory: Path) -> None:
    """Delete those whose writers were killed."""
    for path in _files(directory, _DRAFT):
        with contextlib.suppress(OSError), _locked(path):
            path.unlink()


def _files(directory: Path, name: re.Pattern[str]) -> Iterator[Path]:
    with contextlib.suppress(OSError), os.scandir(directory) as files:
        for file in files:
            if name.fullmatch(file.name) and file.is_file(follow_symlinks=False):
                yield Path(file)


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
    """Return all else that a kernel depends on."""
    versions = [metadata.version(name) for name in ("numba", "numba-cuda", "llvmlite", "numpy")]
    compilers = nvvm.version(), nvvm.ir_version(), nvjitlink.version(), cuda.runtime.get_version()
    return f"{sys.version} {versions} {compilers} {source_digest()}"


def _trim(directory: Path) -> None:
    """Drop the oldest entries past `MOST_BYTES`. Other processes may be doing the same."""
    entries = []
    for path in _files(directory, _ENTRY):
        with contextlib.suppress(OSError):
            entries.append((path.stat(), path))
    room = MOST_BYTES
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        if status.st_size <= room:
            room -= status.st_size
        elif _payload(path) is not None:  # only the checksum proves that we wrote it
            room = 0
            with contextlib.suppress(OSError):
                path.unlink()
