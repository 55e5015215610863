"""A reasonable tiling for a GPU and a format."""

from dataclasses import fields
from typing import Any

from tc_reference.arguments import require
from tc_reference.formats import FP32, FP64, FormatLike, get_format
from tc_reference.hardware import GpuLike, get_arithmetic, get_limits
from tc_reference.tiling.config import TileConfig
from tc_reference.tiling.residency import FIRST_WITH_CP_ASYNC, fit
from tc_reference.tiling.shapes import sizes


def default_config(
    gpu: GpuLike = "h100", fmt: FormatLike = "fp16", instruction: str | None = None, **changes: Any
) -> TileConfig:
    """A tiling that `gpu` can run. It is a starting point, not the one that cuBLAS would choose.

    Args:
        gpu: A product.
        fmt: The format of A and B. "fp32" runs on the CUDA cores.
        instruction: "mma", "wgmma" or "fma", with or without a shape. By default `wgmma` on
            Hopper and otherwise `mma`, since Blackwell's `tcgen05` has no tiling here.
        **changes: Any other fields of `TileConfig`. Those left out are chosen to suit them.

    Example:
        >>> config = tc.tiling.default_config("h100", block=(128, 256, 64))
        >>> config.instruction, config.warp, config.threads
        ('wgmma.m64n256k16', (64, 256), 256)
    """
    known = [each.name for each in fields(TileConfig)]
    if unknown := sorted(changes.keys() - known):
        raise TypeError(f"{unknown[0]} is no field of a tiling; there are {', '.join(known)}")
    require(instruction, "instruction", str | None, 'a name such as "mma"')
    operands, accumulate = get_format(fmt), changes.get("accumulate")
    name = "fma" if instruction is None and operands == FP32 else instruction
    if name != "fma":
        mode = get_arithmetic(gpu, fmt, accumulate, name)
        if mode.instruction == "tcgen05":
            if name is not None:
                raise ValueError('instruction: tcgen05 has no tiling here; use "mma"')
            mode = get_arithmetic(gpu, fmt, accumulate, "mma")
        name = f"{mode.instruction}.{mode.shapes[0]}"
    is_warpgroup = name.startswith("wgmma")
    row_bytes = 128 if is_warpgroup or operands == FP64 else 32 if name == "fma" else 64
    side = 64 if operands == FP64 else 128
    block = changes.get("block", (side, side, 8 * row_bytes // operands.storage_bits))
    m, n, _ = sizes(block, "block", "mnk")
    chosen: dict[str, Any] = {"block": block}
    if name == "fma":
        rows, columns = sizes(changes.get("thread", (8, 8)), "thread", "mn")
        warp = changes.get("warp", (min(m, 4 * rows), min(n, 8 * columns)))
        chosen["warp"] = sizes(warp, "warp", "mn")
        chosen["thread"] = (max(1, chosen["warp"][0] // 4), max(1, chosen["warp"][1] // 8))
    elif is_warpgroup:
        chosen["warp"] = changes.get("warp", _warpgroup_tile(m, n))
        name = name.replace("N", str(min(256, sizes(chosen["warp"], "warp", "mn")[1])))
    else:
        chosen["warp"] = (_warp_side(m, side // 2), _warp_side(n, side // 2))
    if name != "fma" and get_limits(gpu).capability >= FIRST_WITH_CP_ASYNC:
        chosen["stages"] = 4 if is_warpgroup else 3
    config = TileConfig(instruction=name, fmt=fmt, **chosen | changes)
    fit(config, gpu)
    return config


def _warp_side(block_side: int, most: int) -> int:
    """Two warps or more along each side of the block, where they fit."""
    fitting = range(16, min(most, block_side // 2) + 1, 16)
    return max((side for side in fitting if block_side % side == 0), default=block_side)


def _warpgroup_tile(m: int, n: int) -> tuple[int, int]:
    """Two warpgroups, one above the other or side by side, unless the tile is too small."""
    if m % 128 == 0 and n <= 256:
        return m // 2, n
    return (m, n // 2) if n % 16 == 0 and (m > 64 or n > 256) else (m, n)
