"""One launch from a log of `nas.record`, with no need of the program that made it.

It runs on the GPU, or in the emulator if there is none or `--emulate` is given. Arrays have the
layouts and the overlaps that they had, and hold zeros unless their data was recorded.
"""

import argparse
import base64
import contextlib
import zlib
from typing import Any

import numpy as np
from numba import cuda

import numba_addrspace as nas

LAUNCH: dict[str, Any] = {}

HINTS = {"In": cuda.In, "Out": cuda.Out, "InOut": cuda.InOut}


class DeviceArray:
    """Part of a buffer on the device, laid out as `like` is in the host's copy of that."""

    def __init__(self, like: np.ndarray, buffer: Any, offset: int) -> None:
        self._like, self._buffer, self._offset, self.dtype = like, buffer, offset, like.dtype
        pointer = buffer.device_ctypes_pointer.value + offset if like.size else 0
        self.__cuda_array_interface__ = like.__array_interface__ | {
            "data": (pointer, not like.flags.writeable),
            "strides": like.strides,
        }

    def copy_to_host(self) -> np.ndarray:
        like, memory = self._like, self._buffer.copy_to_host() if self._like.size else b""
        return np.ndarray(like.shape, like.dtype, memory, self._offset, like.strides)


class Memory:
    """The launch's arrays. Those that shared a buffer share one again."""

    def __init__(self, buffers: list[dict[str, Any]]) -> None:
        self._buffers, self._on_host = buffers, list(map(contents_of, buffers))
        self._on_device: dict[int | None, Any] = {None: None}  # an empty array has no buffer
        self._arrays: dict[str, Any] = {}

    def argument(self, logged: dict[str, Any]) -> Any:
        if "constant" in logged:
            return logged["constant"]
        if "items" in logged:
            return tuple(map(self.argument, logged["items"]))
        if scalar := logged.get("scalar"):
            return np.array(scalar["value"], dtype_of(scalar["dtype"]))[()]
        if (array := logged.get("array")) and array["id"] not in self._arrays:
            self._arrays[array["id"]] = self._array(array)
        value = array and self._arrays[array["id"]]
        if "box" in logged:
            value = nas.TensorMap(value, logged["box"], logged.get("swizzle", False))
        return HINTS[logged["hint"]](value) if "hint" in logged else value

    def _array(self, logged: dict[str, Any]) -> Any:
        n, offset, memory = logged["buffer"], 0, np.zeros(0, np.uint8)
        if n is not None:
            offset, memory = self._buffers[n]["skew"] + logged["offset"], self._on_host[n]
        dtype = dtype_of(logged["dtype"])
        array = np.ndarray(logged["shape"], dtype, memory, offset, logged["strides"])
        array.flags.writeable = not logged.get("readonly")
        if logged.get("host"):
            return array
        if n not in self._on_device:
            self._on_device[n] = cuda.to_device(memory)
        return DeviceArray(array, self._on_device[n], offset)


def contents_of(buffer: dict[str, Any]) -> np.ndarray:
    memory = np.zeros(buffer["skew"] + buffer["nbytes"], np.uint8)
    if "data" in buffer:
        data = zlib.decompressobj().decompress(base64.b64decode(buffer["data"]), len(memory))
        memory[buffer["skew"] :] = np.frombuffer(data, np.uint8)
    return memory


def dtype_of(logged: Any) -> np.dtype:
    if isinstance(logged, str):
        return np.dtype(logged)
    fields: Any = dict(logged)
    shapes = map(tuple, fields.pop("shapes"))
    fields["formats"] = list(zip(map(dtype_of, fields["formats"]), shapes, strict=True))
    return np.dtype(fields)


def fetched(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(fetched, value))
    if type(value) in HINTS.values():
        return fetched(value.value)
    if isinstance(value, nas.TensorMap):
        return fetched(value.array)
    if not hasattr(value, "copy_to_host"):
        return value
    return value.copy_to_host() if getattr(value, "size", 1) else np.empty(value.shape, value.dtype)


def run(launch: dict[str, Any]) -> dict[str, Any]:
    """Return what a plan gives, or else a kernel's arguments as it leaves them."""
    code, memory = (
        nas.deserialize(base64.b64decode(launch["blob"])),
        Memory(launch.get("buffers", [])),
    )
    arguments, keywords = (
        {logged["name"]: memory.argument(logged) for logged in launch.get(part, [])}
        for part in ("arguments", "keywords")
    )
    if shape := launch["configuration"]:
        code = code[tuple(shape["grid"]), tuple(shape["block"]), 0, shape["shared_bytes"]]
    stream = cuda.stream() if launch.get("stream") else 0
    with nas.Context(stream, "graph" if launch.get("graph") else "stream"):
        result = code(*arguments.values(), **keywords)
    cuda.synchronize()
    return {name: fetched(x) for name, x in (arguments if shape else {"result": result}).items()}


def has_gpu() -> bool:
    """`cuda.is_available` would also want a compiler."""
    try:
        return len(cuda.gpus) > 0
    except cuda.CudaSupportError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emulate", action="store_true", help="run on the CPU, with its checks")
    emulate = parser.parse_args().emulate or not has_gpu()
    print(f"Running {LAUNCH['name']!a}", "in the emulator" if emulate else "on the GPU", flush=True)
    with nas.emulate() if emulate else contextlib.nullcontext():
        for name, value in run(LAUNCH).items():
            print(f"{ascii(name)[1:-1]} = {value}")


if __name__ == "__main__":
    main()
