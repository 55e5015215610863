"""Correlation and convolution of device arrays, with the arguments of scipy.ndimage."""

from typing import Any

from tc_reference.arguments import one_of
from tc_reference.cuda import arrays, filter_kernels, grids, runtime, stencil_kernels
from tc_reference.cuda.arrays import DeviceArray
from tc_reference.systolic.filters import Filter, Origin


@runtime.untraced
def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Origin = 0,
    *,
    kernel: str | None = None,
) -> Any:
    """`tc.correlate` on the GPU, with the same bits.

    The work is queued on the current stream of the input's library, and the call does not wait
    for it. A kernel is compiled for each new shape and pattern of zeros in the weights; new values
    need none.

    Args:
        input: A CuPy array or a PyTorch tensor on a GPU: FP32 or FP64, 1 to 3 axes, any strides.
        weights: An array with as many axes. One on a GPU is first fetched, which does wait.
        output: Where to write: the input's shape, dtype and library. It may overlap the input.
        mode: "reflect", "constant", "nearest", "mirror" or "wrap".
        cval: What lies beyond the edges in "constant" mode.
        origin: How far the filter's centre is moved, for all axes or for each.
        kernel: "published" for the systolic kernel as its authors describe it, which multiplies by
            zero weights too, or "plain" for one thread to a result. By default, the tuned systolic
            kernel if the filter fits a warp's registers, and the plain one if not.

    Returns:
        `output`, or a new row-major array of the input's library. PyTorch records no gradient.

    Raises:
        NoGPUError: There is no NVIDIA GPU, or no CuPy.

    Example:
        >>> import cupy
        >>> from tc_reference import cuda
        >>> x = cupy.asarray([1.0, 2.0, 3.0, 4.0])
        >>> cuda.correlate(x, [1, 0, -1], mode="nearest").get().tolist()
        [-1.0, -2.0, -2.0, -1.0]
    """
    return _filtered(input, weights, output, kernel, mode=mode, cval=cval, origin=origin)


@runtime.untraced
def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Origin = 0,
    *,
    kernel: str | None = None,
) -> Any:
    """`tc.convolve` on the GPU: `correlate`, with the weights reversed along every axis.

    Example:
        >>> import cupy
        >>> from tc_reference import cuda
        >>> x = cupy.asarray([0.0, 0.0, 1.0, 0.0, 0.0])
        >>> cuda.convolve(x, [1, 2, 3]).get().tolist()
        [0.0, 1.0, 2.0, 3.0, 0.0]
    """
    return _filtered(input, weights, output, kernel, mode=mode, cval=cval, origin=origin, flip=True)


def launch(source: DeviceArray, target: DeviceArray, filter: Filter) -> None:
    """Queue one correlation by the best kernel. The arrays are not empty and do not overlap."""
    if _is_image(source) and (plan := filter_kernels.plan(filter)):
        filter_kernels.launch_tuned(source, target, filter, plan)
    elif len(source.shape) == 3 and stencil_kernels.takes(source, filter):
        stencil_kernels.launch(source, target, filter)
    else:
        filter_kernels.launch_plain(source, target, filter)


def _filtered(input: Any, weights: Any, output: Any, kernel: str | None, **options: Any) -> Any:
    runtime.import_cupy()
    source = arrays.as_device_array(input, "input", grids.C_TYPES)
    filter = grids.filter_for(source, weights, **options)
    one_of(kernel, "kernel", _LAUNCHERS)
    if kernel == "published":
        _check_published(source, filter)
    with arrays.on_stream_of(source):
        target = grids.checked_output(output, source)
        if source.size and grids.may_overlap(source, target):
            apart = arrays.empty(source.shape, source.dtype, like=source)
            _LAUNCHERS[kernel](source, apart, filter)
            target.owner[...] = apart.owner
        elif source.size:
            _LAUNCHERS[kernel](source, target, filter)
    return target.owner


def _is_image(source: DeviceArray) -> bool:
    return len(source.shape) <= 2 and max(source.shape) <= filter_kernels.MAX_AXIS


def _check_published(source: DeviceArray, filter: Filter) -> None:
    weights, limit = filter.weights, filter_kernels.MAX_WEIGHT_BYTES
    if not _is_image(source) or max(weights.shape) > 32 or weights.nbytes > limit:
        raise ValueError(
            "kernel 'published' takes 1 or 2 axes of up to 2**29 elements, and weights of up to "
            f"32 by 32 and {limit} bytes: leave kernel out"
        )


_LAUNCHERS = {
    None: launch,
    "published": filter_kernels.launch_published,
    "plain": filter_kernels.launch_plain,
}
