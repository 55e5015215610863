"""Checks that many functions make of their arguments. Each error names the argument."""

import os
import reprlib
from collections.abc import Collection, Iterable
from functools import cache
from math import inf, prod
from numbers import Real
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 60  # a driver's name for a GPU must fit


def is_whole(value: object) -> TypeGuard[int]:
    """True for Python's and NumPy's integers, but not for bools."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool | np.timedelta64)


def whole(value: Any, argument: str, least: int = 1, most: int | None = None) -> int:
    """`value` as a plain int, if it is a whole number from `least` to `most`."""
    if not is_whole(value):
        raise TypeError(f"{argument} must be a whole number, not {describe(value)}")
    if value < least or (most is not None and value > most):
        allowed = f"at least {least}" if most is None else f"from {least} to {most:,}"
        raise ValueError(f"{argument} must be {allowed}, not {describe(int(value))}")
    return int(value)


def positive(value: Any, argument: str, below: float = inf) -> float:
    """`value` as a plain int or float, if it is above 0 and below `below`. NaN is neither."""
    require_number(value, argument)
    number = int(value) if is_whole(value) else float(value)
    if not 0 < number < below:
        limit = "finite" if below == inf else f"below {below:g}"
        raise ValueError(
            f"{argument} must be above 0 and {limit}, not {describe(number)}; check its unit"
        )
    return number


def one_of(value: Any, argument: str, choices: Collection[Any]) -> Any:
    """`value`, if it is among `choices`."""
    is_single = value is None or isinstance(value, str) or np.isscalar(value)  # enums are str too
    if not is_single or value not in choices:
        allowed = alternatives(map(repr, choices))
        raise ValueError(f"{argument} must be {allowed}, not {describe(value)}")
    return value


def alternatives(words: Iterable[str]) -> str:
    """Such as "a, b or c"."""
    *most, last = words
    return f"{', '.join(most)} or {last}" if most else last


def flag(value: Any, argument: str) -> bool:
    """`value` as a bool. The string "false" would otherwise count as true."""
    return bool(one_of(unwrapped(value), argument, (True, False)))


def unwrapped(value: Any) -> Any:
    """The element of a 0-d array or tensor, which is how an .npz file returns a saved option."""
    is_wrapped = getattr(value, "shape", None) == () and not getattr(value, "is_meta", False)
    return value.item() if is_wrapped and hasattr(value, "item") else value


def require(value: Any, argument: str, kind: Any, wanted: str = "") -> Any:
    """`value`, if it is of this kind. `wanted` says the kind in words."""
    if not isinstance(value, kind):
        wanted = wanted or f"of type {kind.__name__}"
        raise TypeError(f"{argument} must be {wanted}, not {describe(value)}")
    return value


def require_number(value: Any, argument: str) -> None:
    """Refuse all but a real number. To Python a bool is one, but here it is a slip."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{argument} must be a number, not {describe(value)}")


def require_unmasked(values: Any, argument: str) -> None:
    """Refuse masked elements, which `numpy.asarray` would pass on as data."""
    if hasattr(values, "mask") and np.ma.is_masked(values):
        raise TypeError(f"{argument} has masked elements; choose their value with .filled()")


def describe(value: object) -> str:
    """A value as an error shows it: short, and on one line."""
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a number of {value.bit_length():,} bits"  # Python refuses to print the longest
    try:
        return " ".join(_BRIEF.repr(value).split())
    except ValueError:  # it holds such a number
        return f"a {type(value).__name__}"


def require_memory(shape: tuple[int, ...], bytes_each: int, what: str) -> None:
    """Refuse work that needs more memory than there is, at `bytes_each` for each element.

    NumPy alone may grant such an array, and leave the system to kill the process later.
    """
    needed = prod(map(int, shape)) * bytes_each
    if needed > memory_bytes():
        gib = f"{needed >> 30:,}" if needed < 2**80 else "over 10^15"
        raise ValueError(
            f"{what} would have shape {describe(tuple(map(int, shape)))} and need {gib} GiB, "
            f"but this machine has {memory_bytes() / 2**30:,.0f} GiB of memory; compute it in parts"
        )


@cache
def memory_bytes() -> float:
    """The machine's memory, or the container's share of it."""
    if not hasattr(os, "sysconf"):
        return inf  # Windows, which refuses an allocation that it cannot honour
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    try:
        return min(installed, int(CONTAINER_LIMIT.read_text()))
    except (OSError, ValueError):  # no container, or "max"
        return installed
