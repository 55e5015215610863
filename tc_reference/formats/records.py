"""The formats that tensor cores read and write, as data."""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from tc_reference.arguments import describe, flag, one_of, require, whole


@cache
def _dtype(name: str) -> np.dtype:
    if hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes  # only when needed: some versions take a second to load

    if not hasattr(ml_dtypes, name):
        raise ValueError(f"dtype_name: neither NumPy nor ml_dtypes has {describe(name)}")
    return np.dtype(getattr(ml_dtypes, name))


def _check_names(name: object, dtype_name: object) -> None:
    require(name, "name", str, "a string")
    require(dtype_name, "dtype_name", str, "a string")


@dataclass(frozen=True, repr=False)
class FloatFormat:
    """A sign bit, a biased exponent and a fraction.

    `quantize` also takes one of your own, stored in a dtype that can hold it.

    Example:
        >>> e3m2 = tc.formats.FloatFormat("e3m2", 3, 2, "float16")
        >>> e3m2.max, tc.quantize([0.3, 9.5], e3m2).tolist()
        (14.0, [0.3125, 10.0])
    """

    name: str
    exponent_bits: int
    fraction_bits: int
    dtype_name: str
    has_infinity: bool = True

    def __post_init__(self) -> None:
        _check_names(self.name, self.dtype_name)
        object.__setattr__(self, "exponent_bits", whole(self.exponent_bits, "exponent_bits", 2, 11))
        object.__setattr__(self, "fraction_bits", whole(self.fraction_bits, "fraction_bits", 0, 52))
        flag(self.has_infinity, "has_infinity")
        if hasattr(np, self.dtype_name):  # checking ml_dtypes' would load it
            one_of(self.dtype_name, "dtype_name", ("float16", "float32", "float64"))
            room = np.finfo(self.dtype)
            if self.fraction_bits > room.nmant or self.max_exponent >= room.maxexp:
                raise ValueError(f"dtype_name: {self.dtype} cannot hold {self}; use a wider one")

    @property
    def dtype(self) -> np.dtype:
        """The NumPy or ml_dtypes type that stores it."""
        return _dtype(self.dtype_name)

    @property
    def bits(self) -> int:
        """Bits that carry information. TF32 has 19, though it is stored in 32."""
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def storage_bits(self) -> int:
        """Bits that one value takes in a GPU's memory."""
        return 8 * self.dtype.itemsize

    @property
    def bias(self) -> int:
        """What is subtracted from the exponent field to get the exponent."""
        return 2 ** (self.exponent_bits - 1) - 1

    @property
    def min_exponent(self) -> int:
        """The exponent of the smallest normal number, which subnormal numbers share."""
        return 1 - self.bias

    @property
    def max_exponent(self) -> int:
        """The exponent of the largest number. Without infinities the top field holds numbers."""
        return self.bias if self.has_infinity else self.bias + 1

    @property
    def epsilon(self) -> float:
        """The gap between 1 and the next number."""
        return 2.0**-self.fraction_bits

    @property
    def max(self) -> float:
        """The largest finite number. Without infinities the very last code is NaN."""
        steps_below_two = 1 if self.has_infinity else 2
        return (2 - steps_below_two * self.epsilon) * 2.0**self.max_exponent

    @property
    def min_normal(self) -> float:
        """The smallest positive number with full precision."""
        return 2.0**self.min_exponent

    @property
    def min_subnormal(self) -> float:
        """The smallest positive number."""
        return self.min_normal * self.epsilon

    def __str__(self) -> str:
        return self.name.upper()

    def __repr__(self) -> str:
        return f"<{self}: {self.exponent_bits} exponent bits, {self.fraction_bits} fraction bits>"


@dataclass(frozen=True, repr=False)
class IntegerFormat:
    """Two's-complement or unsigned integers.

    Example:
        >>> tc.formats.INT4
        <INT4: integers from -8 to 7>
    """

    name: str
    bits: int
    signed: bool
    dtype_name: str

    def __post_init__(self) -> None:
        _check_names(self.name, self.dtype_name)
        object.__setattr__(self, "bits", whole(self.bits, "bits", 1, 32))
        flag(self.signed, "signed")
        if hasattr(np, self.dtype_name):
            ends = [self.min, self.max]
            if np.array(ends).astype(self.dtype).tolist() != ends:
                raise ValueError(f"dtype_name: {self.dtype} cannot hold {self}; use a wider one")

    @property
    def dtype(self) -> np.dtype:
        """The NumPy or ml_dtypes type that stores it."""
        return _dtype(self.dtype_name)

    @property
    def storage_bits(self) -> int:
        """Bits that one value takes in a GPU's memory, where narrow integers are packed."""
        return self.bits

    @property
    def min(self) -> int:
        """The smallest value."""
        return -(2 ** (self.bits - 1)) if self.signed else 0

    @property
    def max(self) -> int:
        """The largest value."""
        return self.min + 2**self.bits - 1

    def __str__(self) -> str:
        return self.name.upper()

    def __repr__(self) -> str:
        return f"<{self}: integers from {self.min} to {self.max}>"


Format: TypeAlias = FloatFormat | IntegerFormat
FormatLike: TypeAlias = Any  # a name, a record, or a NumPy, ml_dtypes or PyTorch dtype

FP64 = FloatFormat("fp64", 11, 52, "float64")
FP32 = FloatFormat("fp32", 8, 23, "float32")
TF32 = FloatFormat("tf32", 8, 10, "float32")
FP16 = FloatFormat("fp16", 5, 10, "float16")
BF16 = FloatFormat("bf16", 8, 7, "bfloat16")
E4M3 = FloatFormat("e4m3", 4, 3, "float8_e4m3fn", has_infinity=False)
E5M2 = FloatFormat("e5m2", 5, 2, "float8_e5m2")
INT32 = IntegerFormat("int32", 32, True, "int32")
INT8 = IntegerFormat("int8", 8, True, "int8")
UINT8 = IntegerFormat("uint8", 8, False, "uint8")
INT4 = IntegerFormat("int4", 4, True, "int4")
UINT4 = IntegerFormat("uint4", 4, False, "uint4")
INT1 = IntegerFormat("int1", 1, False, "bool")

_FLOATS = (FP64, FP32, TF32, FP16, BF16, E4M3, E5M2)
_INTEGERS = (INT32, INT8, UINT8, INT4, UINT4, INT1)
FORMATS: tuple[Format, ...] = _FLOATS + _INTEGERS


def format_of(dtype: np.dtype) -> Format | None:
    """The format that a dtype stores (FP32 for float32), or None if it stores none.

    Example:
        >>> print(*(tc.formats.format_of(np.dtype(name)) for name in ("float32", "int64")))
        FP32 None
    """
    require(dtype, "dtype", np.dtype, "a NumPy dtype, such as x.dtype")
    return _format_of(dtype)


@cache  # a dtype is slow to give its name
def _format_of(dtype: np.dtype) -> Format | None:
    return next((fmt for fmt in FORMATS if fmt.dtype_name == dtype.name), None)


def get_format(fmt: FormatLike, argument: str = "fmt") -> Format:
    """The record for a name such as "fp16", or for a dtype. Errors name `argument`.

    Example:
        >>> tc.formats.get_format("bf16").epsilon
        0.0078125
    """
    if isinstance(fmt, FloatFormat | IntegerFormat):
        return fmt
    if isinstance(fmt, type) and issubclass(fmt, np.generic):
        name = fmt.__name__
    elif isinstance(fmt, np.dtype):
        name = fmt.name
    elif isinstance(fmt, str) or type(fmt).__module__ == "torch":
        name = str(fmt).strip().lower().removeprefix("torch.")
    else:
        raise TypeError(f'{argument} must be a name such as "fp16" or a dtype, not {describe(fmt)}')
    for known in FORMATS:
        if name in (known.name, known.dtype_name):
            return known
    if name == "fp8":
        raise ValueError(f'{argument}: there are two FP8 formats; choose "e4m3" or "e5m2"')
    names = ", ".join(known.name for known in FORMATS)
    raise ValueError(f"{argument}: unknown format {describe(name)}; choose from {names}")
