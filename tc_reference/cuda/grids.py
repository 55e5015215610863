"""The arguments of a filter on a GPU: checked, and put in the form that `borders.cuh` takes."""

import functools
import sys
from typing import Any

import numpy as np

from tc_reference.arguments import require_memory
from tc_reference.cuda import arrays, runtime
from tc_reference.cuda.arrays import DeviceArray
from tc_reference.systolic.filters import Filter, make_filter
from tc_reference.systolic.operands import check_output_strides

C_TYPES = {"float32": "float", "float64": "double"}


def filter_for(source: DeviceArray, weights: Any, **options: Any) -> Filter:
    """`make_filter`, remembered for small arrays: it takes as long as filtering a large image."""
    weights, ndim = _on_host(weights), len(source.shape)
    is_small = type(weights) is np.ndarray and weights.dtype.kind == "f" and weights.size <= 1024
    is_plain = all(type(value) in (str, int, float, bool) for value in options.values())
    if not (is_plain and (is_small or isinstance(weights, str))):
        return make_filter(weights, ndim, source.dtype, **options)
    key = (weights.tobytes(), weights.dtype, weights.shape) if is_small else weights
    return _remembered(key, ndim, source.dtype, repr(options), **options)


@functools.lru_cache(maxsize=256)
def _remembered(key: Any, ndim: int, dtype: str, spelling: str, **options: Any) -> Filter:
    """`spelling` keeps apart options that compare equal, such as 0.0 and −0.0, or 1 and True."""
    weights = key if isinstance(key, str) else np.frombuffer(key[0], key[1]).reshape(key[2])
    return make_filter(weights, ndim, dtype, **options)


def _on_host(weights: Any) -> Any:
    """Weights that a kernel can be specialised to. Fetching them from a GPU waits for it."""
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    if cupy and isinstance(weights, cupy.ndarray):
        require_memory(weights.shape, weights.itemsize, "a copy of weights")
        return weights.get()
    if torch and isinstance(weights, torch.Tensor) and weights.device.type not in ("cpu", "meta"):
        require_memory(tuple(weights.shape), weights.element_size(), "a copy of weights")
        return weights.detach().cpu()
    return weights


def checked_output(output: Any, source: DeviceArray) -> DeviceArray:
    """The caller's `output`, or a new array for None. Call it inside `on_stream_of(source)`."""
    if output is None:
        return arrays.empty(source.shape, source.dtype, like=source)
    if isinstance(output, type | np.dtype) or type(output).__name__ == "dtype":  # or PyTorch's
        raise TypeError("output must be an array on a GPU, not a dtype: convert the input instead")
    target = arrays.as_device_array(output, "output", [source.dtype])
    arrays.check_together(input=source, output=target)
    if target.shape != source.shape:
        raise ValueError(f"output has shape {target.shape}: it needs the input's, {source.shape}")
    if target.owner is not output:
        raise ValueError("output is a negated view: pass output.resolve_neg()")
    if getattr(output, "requires_grad", False):
        raise ValueError("output requires a gradient, and none is recorded: pass output.detach()")
    size = np.dtype(target.dtype).itemsize
    check_output_strides(target.shape, tuple(s * size for s in target.strides), size)
    if target.library == "torch" and not output.is_inference():
        # Autograd cannot see our kernels write, and may have saved this tensor for a gradient.
        sys.modules["torch"].autograd.graph.increment_version(output)
    return target


def may_overlap(a: DeviceArray, b: DeviceArray) -> bool:
    """Whether the spans of memory that two arrays lie in meet."""
    (a_start, a_end), (b_start, b_end) = _span(a), _span(b)
    return a_start < b_end and b_start < a_end


def is_packed(array: DeviceArray) -> bool:
    """Whether every row is contiguous and starts at a multiple of 16 bytes."""
    size = np.dtype(array.dtype).itemsize
    steps = [s * size for n, s in zip(array.shape[:-1], array.strides[:-1], strict=True) if n > 1]
    return array.strides[-1] == 1 and not any(offset % 16 for offset in (array.pointer, *steps))


def as_grid(array: DeviceArray) -> np.ndarray:
    """The kernels' `Grid`. Missing axes come first, with length 1."""
    missing = 3 - len(array.shape)
    fields = (array.pointer, *[1] * missing, *array.shape, *[0] * missing, *array.strides)
    return runtime.by_value(np.array(fields, np.int64))


def common_arguments(source: DeviceArray, target: DeviceArray, filter: Filter) -> tuple[Any, ...]:
    """`Grid in, Grid out, Real cval`, with which every filter kernel's parameters begin."""
    return as_grid(source), as_grid(target), filter.weights.dtype.type(filter.cval)


def border_macros(filter: Filter) -> dict[str, object]:
    """What `borders.cuh` is specialised to."""
    return {"REAL": C_TYPES[filter.weights.dtype.name], "MODE": filter.mode.upper()}


def _span(array: DeviceArray) -> tuple[int, int]:
    size = np.dtype(array.dtype).itemsize
    reaches = [(n - 1) * s * size for n, s in zip(array.shape, array.strides, strict=True)]
    below, above = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
    return array.pointer + below, array.pointer + above + size
