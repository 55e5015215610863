"""Step a stencil on the GPU, several steps to each trip through memory where that pays."""

from typing import Any

from tc_reference.arguments import whole
from tc_reference.cuda import arrays, filters, grids, runtime, stencil_kernels
from tc_reference.cuda.arrays import DeviceArray
from tc_reference.systolic.filters import Filter, step_count


@runtime.untraced
def stencil(
    grid: Any,
    weights: Any,
    steps: int = 1,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    output: Any = None,
    fuse: int | None = None,
) -> Any:
    """`tc.stencil` on the GPU, with the same bits: `steps` calls of `correlate`.

    The work is queued on the current stream of the grid's library, and the call does not wait for
    it. Kernels are compiled for each new shape and pattern of zeros in the weights. Between steps
    it holds up to two more grids.

    Args:
        grid: A CuPy array or a PyTorch tensor on a GPU: FP32 or FP64, 1 to 3 axes, any strides.
        weights: An array with as many axes, or a stencil's name, such as "2d5pt".
        steps: How many times to apply it, at most 10⁸. The border is applied afresh each time.
        mode: "reflect", "constant", "nearest", "mirror" or "wrap".
        cval: What lies beyond the edges in "constant" mode.
        output: Where to write: the grid's shape, dtype and library. It may overlap the grid.
        fuse: The most steps to take in one trip through memory (temporal blocking). It changes no
            bit of the result. Only 2-D steps are fused, and no more than fit in registers: 16 of
            "2d5pt", and 1 of "2d121pt". By default it is chosen from the stencil's size.

    Returns:
        `output`, or a new row-major array of the grid's library. PyTorch records no gradient.

    Raises:
        NoGPUError: There is no NVIDIA GPU, or no CuPy.

    Example:
        >>> import cupy
        >>> from tc_reference import cuda
        >>> grid = cupy.asarray([0.0, 0.0, 1.0, 0.0, 0.0])
        >>> cuda.stencil(grid, [1, 2, 1], steps=2).get().tolist()
        [1.0, 4.0, 6.0, 4.0, 1.0]
    """
    runtime.import_cupy()
    source = arrays.as_device_array(grid, "grid", grids.C_TYPES)
    filter = grids.filter_for(source, weights, mode=mode, cval=cval)
    left, at_once = step_count(steps), _steps_at_once(source, filter, fuse)
    with arrays.on_stream_of(source):
        result = grids.checked_output(output, source)
        while left and source.size:
            now = min(left, at_once)
            left -= now
            target = result
            if left or grids.may_overlap(source, result):
                target = arrays.empty(source.shape, source.dtype, like=source)
            _advance(source, target, filter, now)
            source = target
        if source is not result:
            _copy(source, result)
    return result.owner


def _steps_at_once(source: DeviceArray, filter: Filter, fuse: int | None) -> int:
    fuse = None if fuse is None else whole(fuse, "fuse")
    if not stencil_kernels.takes(source, filter):
        return 1
    if fuse is None:
        return stencil_kernels.best_steps(filter)
    return min(fuse, stencil_kernels.most_steps(filter))


def _advance(source: DeviceArray, target: DeviceArray, filter: Filter, steps: int) -> None:
    if steps == 1:
        filters.launch(source, target, filter)
    else:
        stencil_kernels.launch(source, target, filter, steps)


def _copy(source: DeviceArray, target: DeviceArray) -> None:
    if source.size and grids.may_overlap(source, target):
        source = arrays.copy(source)
    target.owner[...] = arrays.values_of(source)
