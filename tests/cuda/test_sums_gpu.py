"""Scans and summed-area tables on a real GPU, against exact arithmetic."""

import itertools
import math

import numpy as np
import pytest

from tc_reference import cuda
from tc_reference.cuda import sums

# Either side of a warp, a register cache and a piece; pieces of pieces; enough lines to stay whole.
SCANS = [((n,), 0) for n in (1, 2, 31, 32, 33, 511, 513, 2048, 2049, 70_001, 2048 * 2048 + 5)]
SCANS += [((3, 4100), 1), ((1000, 7), 1), ((2048, 2100), -1), ((257, 33), 0), ((66_000, 2), 0)]
SCANS += [((258, 65_536), 0), ((3, 530, 5), 1), ((2, 3, 40, 1), -2)]
IMAGES = [(1, 1), (1, 70), (70, 1), (32, 32), (33, 31), (130, 257), (8300, 35), (35, 8300)]


def integers(shape, dtype=np.int32):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


def fractions(shape, dtype):
    """Floats whose sums round, and the same in units of 2**-bits as integers, whose sums do not."""
    bits = 24 if dtype == np.float32 else 53
    units = np.random.default_rng(shape).integers(-(2 ** (bits - 1)), 2**bits, shape)
    return (units / 2**bits).astype(dtype), units if bits == 24 else units.astype(object), bits


def table_of(x):
    return x.cumsum(0).cumsum(1)


def shifted(inclusive, axis):
    result = np.roll(inclusive, 1, axis)
    np.moveaxis(result, axis, 0)[0] = 0
    return result


def scan_depth(shape, axis):
    """The most additions that lie between an element and a result."""
    axis %= len(shape)
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    worker, span = sums.plan(outer, length, inner)
    within = 5 + math.ceil(span / 32) if worker == "warp" else span
    if span == length:
        return within
    return within + scan_depth((outer, math.ceil(length / span), inner), 1) + 1


def table_depth(height, width):
    down, across = math.ceil(height / 32), math.ceil(width / 32)
    from_left = 5 + scan_depth((across, height), 0) + 1 + 32
    from_above = 32 + scan_depth((down, width), 0) + scan_depth((down, width), 1)
    return max(from_left, from_above) + 1


def assert_within_bound(found, units, bits, summed, depth):
    """After d roundings of at most u each, a term is off by at most d u / (1 - d u) of it."""
    in_units = np.ldexp(found.astype(np.float64), bits)
    exact = np.frompyfunc(int, 1, 1)(in_units) if bits == 53 else in_units.astype(np.int64)
    growth = depth * 2.0**-bits
    assert (abs(exact - summed(units)) <= growth / (1 - growth) * summed(abs(units))).all()


@pytest.mark.parametrize(("shape", "axis"), SCANS)
def test_integer_scans_are_exact(cupy, shape, axis):
    x = integers(shape)
    expected = x.cumsum(axis, dtype=np.int64)
    on_gpu = cupy.asarray(x)
    assert np.array_equal(cuda.scan(on_gpu, axis).get(), expected)
    assert np.array_equal(cuda.scan(on_gpu, axis, exclusive=True).get(), shifted(expected, axis))
    assert np.array_equal(on_gpu.get(), x)


@pytest.mark.parametrize("shape", IMAGES)
def test_integer_tables_are_exact(cupy, shape):
    x = integers(shape)
    assert np.array_equal(cuda.summed_area_table(cupy.asarray(x)).get(), table_of(x.astype(int)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_scans_keep_within_the_bound(cupy, dtype):
    largest = 5e6 if dtype == np.float32 else 2e5  # FP64's exact sums are Python's, and slow
    for shape, axis in (case for case in SCANS if math.prod(case[0]) < largest):
        x, units, bits = fractions(shape, dtype)
        found = cuda.scan(cupy.asarray(x), axis).get()
        assert found.dtype == dtype
        depth = scan_depth(shape, axis)
        assert_within_bound(found, units, bits, lambda v, axis=axis: v.cumsum(axis), depth)
        exclusive = cuda.scan(cupy.asarray(x), axis, exclusive=True).get()
        assert np.array_equal(exclusive, shifted(found, axis))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_tables_keep_within_the_bound(cupy, dtype):
    for shape in IMAGES:
        x, units, bits = fractions(shape, dtype)
        found = cuda.summed_area_table(cupy.asarray(x)).get()
        assert found.dtype == dtype
        assert_within_bound(found, units, bits, table_of, table_depth(*shape))


@pytest.mark.parametrize(
    ("given", "dtype", "expected"),
    [
        ("bool", None, "int64"),
        ("int8", None, "int64"),
        ("uint8", None, "uint64"),
        ("int64", None, "int64"),
        ("int16", "int32", "int32"),
        ("uint16", "float64", "float64"),
    ],
)
def test_integers_widen_and_wrap_as_numpys_do(cupy, given, dtype, expected):
    x = integers((45, 70)) > 0 if given == "bool" else integers((45, 70), given)
    along = cuda.scan(cupy.asarray(x), dtype=dtype).get()
    table = cuda.summed_area_table(cupy.asarray(x), dtype=dtype).get()
    assert along.dtype == table.dtype == expected
    assert np.array_equal(along, x.cumsum(1, dtype=expected))
    assert np.array_equal(table, along.cumsum(0, dtype=expected))


def test_a_long_fp16_sum_does_not_drift(cupy):
    x = (integers((500_000,), np.uint8) % 4 / 4).astype(np.float16)
    found = cuda.scan(cupy.asarray(x)).get()
    assert found.dtype == np.float32
    assert np.array_equal(found, x.cumsum(dtype=np.float64))


def test_strides_and_alignment_do_not_change_the_bits(cupy):
    x = fractions((6, 70, 90), np.float32)[0]
    views = [
        lambda v: v[1:, 1:, 1:],
        lambda v: v[::-1, ::-1, ::-1],
        lambda v: v[:, ::3, 1::2],
        lambda v: v.transpose(2, 0, 1),
        lambda v: cupy.broadcast_to(v[:, :1], v.shape),
    ]
    for view, axis in itertools.product(views, range(3)):
        strided = view(cupy.asarray(x))
        packed = strided.copy(order="C")
        assert np.array_equal(cuda.scan(strided, axis).get(), cuda.scan(packed, axis).get())
        plane = (slice(None),) * axis + (2,)
        tables = [cuda.summed_area_table(v[plane]).get() for v in (strided, packed)]
        assert np.array_equal(*tables)


def test_every_run_gives_the_same_bits(cupy):
    x = cupy.asarray(fractions((1500, 1500), np.float32)[0])
    for work in (lambda: cuda.scan(x.ravel()), lambda: cuda.summed_area_table(x)):
        assert len({work().get().tobytes() for _ in range(10)}) == 1


@pytest.mark.parametrize("special", [np.inf, np.nan, 1e-45])
def test_a_special_value_reaches_only_the_sums_that_hold_it(cupy, special):
    x = np.zeros((70, 100), np.float32)
    x[40, 50] = special
    np.testing.assert_array_equal(cuda.summed_area_table(cupy.asarray(x)).get(), table_of(x))
    found = cuda.scan(cupy.asarray(x.ravel()), exclusive=True).get()
    np.testing.assert_array_equal(found, shifted(x.cumsum(), 0))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 0)])
def test_empty_arrays_stay_empty(cupy, shape):
    x = cupy.empty(shape, np.float16)
    for result in (cuda.scan(x, 0), cuda.scan(x, exclusive=True), cuda.summed_area_table(x)):
        assert (result.shape, result.dtype) == (shape, np.float32)


def test_more_elements_than_32_bits_can_count(cupy):
    side = 46_400
    if cupy.cuda.Device().mem_info[0] < 12 * side**2:
        pytest.skip("the GPU has too little free memory")
    one = cupy.asarray(np.ones(1, np.int32))
    flat = cuda.scan(cupy.broadcast_to(one, (side**2,)), dtype="uint32")
    assert flat[-2:].get().tolist() == [side**2 - 1, side**2]
    del flat
    table = cuda.summed_area_table(cupy.broadcast_to(one, (side, side)), dtype="uint32")
    assert np.array_equal(table[-1].get(), side * np.arange(1, side + 1))


def test_tensors_are_summed_on_pytorchs_stream(torch):
    x = integers((5, 60, 70), np.int8)
    source = torch.from_numpy(x).to(torch.bfloat16).cuda()
    tensor = torch.zeros_like(source)

    def work():
        turned = cuda.scan(tensor.permute(1, 0, 2), dtype=torch.float32)
        return turned, cuda.summed_area_table(tensor[1])

    work()  # compiles, which would outlast the sleep
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # on any other stream the kernels would read zeros
        tensor.copy_(source)
        turned, table = (result.cpu().numpy() for result in work())
    assert np.array_equal(turned, x.transpose(1, 0, 2).cumsum(2))
    assert np.array_equal(table, table_of(x[1]))


def test_no_room_for_a_copy_is_refused_as_for_a_result(cupy):
    x = cupy.broadcast_to(cupy.ones((2, 1, 1), np.float32), (2, 2**7, 2**10))  # 1 MiB as a copy
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(size=3 * 2**19)
    with cupy.cuda.using_allocator(pool.malloc), pytest.raises(ValueError, match="does not fit"):
        cuda.scan(x)


def test_bad_arguments_are_refused(cupy):
    x = cupy.empty((3, 4), np.float32)
    with pytest.raises(ValueError, match="axis must be from -2 to 1"):
        cuda.scan(x, 2)
    with pytest.raises(TypeError, match="axis must be a whole number"):
        cuda.scan(x, 1.0)
    with pytest.raises(ValueError, match="exclusive must be True or False"):
        cuda.scan(x, exclusive="no")
    with pytest.raises(ValueError, match="no axis"):
        cuda.scan(cupy.empty((), np.float32))
    with pytest.raises(TypeError, match="cannot hold sums"):
        cuda.scan(x, dtype="int64")
    with pytest.raises(TypeError, match="dtype must be one of"):
        cuda.scan(x, dtype="float16")
    with pytest.raises(TypeError, match="x is complex64"):
        cuda.scan(cupy.empty(3, np.complex64))
    with pytest.raises(ValueError, match="image must have 2 dimensions"):
        cuda.summed_area_table(x[0])
