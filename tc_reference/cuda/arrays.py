"""CuPy's and PyTorch's device arrays behind one record, and the stream to work on them in."""

import contextlib
import functools
import math
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from tc_reference.arguments import alternatives
from tc_reference.cuda import runtime

MOST_ELEMENTS = 2**56  # beyond any GPU, and short of overflowing a library's count of bytes


@dataclass(frozen=True)
class DeviceArray:
    """Where an array lies in a GPU's memory.

    Attributes:
        pointer: The address of its first element.
        shape: Its extent along each axis.
        strides: The step along each axis, in elements. It may be zero or negative.
        dtype: The name of its type, such as "float16".
        device: The index of its GPU.
        library: "cupy" or "torch".
        owner: That library's array, which keeps the memory alive.
    """

    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    device: int = 0
    library: str = "cupy"
    owner: Any = field(default=None, repr=False, compare=False)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def address(self) -> np.uint64:
        """The pointer, as a kernel takes it."""
        return np.uint64(self.pointer)

    @property
    def T(self) -> "DeviceArray":
        """The same memory with the axes reversed. `owner` stays as it was."""
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])


def as_device_array(x: Any, name: str, dtypes: Collection[str]) -> DeviceArray:
    """Describe the caller's argument `name`, whose dtype must be one of `dtypes`."""
    # A library that nobody has imported cannot have made x.
    if isinstance(x, getattr(sys.modules.get("cupy"), "ndarray", ())):
        array = _from_cupy(x, name)
    elif isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ())):
        array = _from_torch(x, name)
    else:
        kind = "a NumPy array" if isinstance(x, np.ndarray) else f"of type {type(x).__name__}"
        raise TypeError(
            f"{name} is {kind}, not a CuPy array or a PyTorch tensor on a GPU: "
            f"copy it there with cupy.asarray({name})"
        )
    if array.dtype not in dtypes:
        first = next(iter(dtypes))
        fix = f"to(torch.{first})" if array.library == "torch" else f"astype('{first}')"
        raise TypeError(f"{name} is {array.dtype}, not {alternatives(dtypes)}: use {name}.{fix}")
    return array


def check_together(**arrays: DeviceArray) -> None:
    """Refuse arrays that one kernel, on one stream, cannot work on."""
    (first_name, first), *others = arrays.items()
    for name, other in others:
        if other.library != first.library:
            raise TypeError(
                f"{first_name} is from {first.library} and {name} from {other.library}, and each "
                f"has its own current stream: use {first.library}.from_dlpack({name})"
            )
        if other.device != first.device:
            raise ValueError(
                f"{first_name} is on GPU {first.device} and {name} on GPU {other.device}: "
                "move them to the same one"
            )


@contextlib.contextmanager
def on_stream_of(array: DeviceArray) -> Iterator[None]:
    """Send kernels to this array's GPU, on the stream that its library is using there."""
    cuda = runtime.import_cupy().cuda
    with cuda.Device(array.device):
        if array.library == "cupy":
            yield
            return
        handle = sys.modules["torch"].cuda.current_stream(array.device).cuda_stream
        if hasattr(cuda.Stream, "from_external"):  # from CuPy 14 on
            stream = cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
        else:
            stream = cuda.ExternalStream(handle)
        with stream:
            yield


def empty(shape: tuple[int, ...], dtype: str, like: DeviceArray) -> DeviceArray:
    """A new row-major array in the library of `like`. Call it inside `on_stream_of(like)`."""
    library = sys.modules[like.library]
    if math.prod(shape) < MOST_ELEMENTS:
        if like.library == "cupy":
            with contextlib.suppress(MemoryError):
                return _from_cupy(library.empty(shape, dtype), "the result")
        else:
            with contextlib.suppress(library.cuda.OutOfMemoryError):
                kind, device = getattr(library, dtype), like.owner.device
                return _from_torch(library.empty(shape, dtype=kind, device=device), "the result")
    raise ValueError(
        f"an array of shape {shape} in {dtype} does not fit in the free memory of GPU "
        f"{like.device}: compute the result in parts"
    )


def copy(array: DeviceArray) -> DeviceArray:
    """A row-major copy of all of `array.owner`. Call it inside `on_stream_of(array)`."""
    result = empty(array.shape, array.dtype, like=array)
    result.owner[...] = values_of(array)
    return result


def values_of(array: DeviceArray) -> Any:
    """`array.owner`, in a form whose copies record no gradient."""
    return array.owner.detach() if array.library == "torch" else array.owner


def _from_cupy(x: Any, name: str) -> DeviceArray:
    if any(offset % x.itemsize for offset in (x.data.ptr, *x.strides)):
        raise ValueError(
            f"{name} has elements at addresses that are no multiple of their size, which a GPU "
            "cannot load: copy the bytes before viewing them"
        )
    strides = tuple(stride // x.itemsize for stride in x.strides)
    return DeviceArray(x.data.ptr, x.shape, strides, _name_of(x.dtype), x.device.id, "cupy", x)


@functools.cache
def _name_of(dtype: np.dtype) -> str:
    return dtype.name  # which NumPy works out afresh each time


def _from_torch(x: Any, name: str) -> DeviceArray:
    if not x.is_cuda:
        raise TypeError(f"{name} is a tensor on '{x.device}', not on a GPU: use {name}.cuda()")
    if x.is_nested or x.layout != sys.modules["torch"].strided:
        raise TypeError(f"{name} is a sparse or nested tensor: make it a dense one")
    if x.is_neg():  # PyTorch has only noted the sign, and memory holds the opposite
        x = x.resolve_neg()
    dtype = str(x.dtype).removeprefix("torch.")
    return DeviceArray(x.data_ptr(), tuple(x.shape), x.stride(), dtype, x.device.index, "torch", x)
