"""The GPU functions amid the rest of PyTorch: autograd, its compiler and its graphs."""

import numpy as np
import pytest

import tc_reference as tc
from tc_reference import cuda

WEIGHTS = np.array([[1.0, 2, 0], [-1, 3, 1], [2, 0, 1]])
CALLS = {
    "gemm": lambda on, x: cuda.gemm(x.half(), x.half().T) if on is cuda else x @ x.T,
    "correlate": lambda on, x: on.correlate(x, WEIGHTS),
    "convolve": lambda on, x: on.convolve(x, WEIGHTS),
    "stencil": lambda on, x: on.stencil(x, WEIGHTS, 3),
    "scan": lambda on, x: on.scan(x, 0),
    "summed_area_table": lambda on, x: on.summed_area_table(x),
}
every_function = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture
def x(torch):
    """Small whole numbers, whose sums are exact in any order."""
    return torch.tensor(np.random.default_rng(0).integers(-3, 4, (40, 48))).to("cuda").float()


def assert_right(found, call, x):
    np.testing.assert_array_equal(found.cpu(), call(tc, x.detach().cpu().numpy()))


@every_function
def test_a_parameter_gives_a_result_without_a_gradient(torch, x, call):
    found = call(cuda, torch.nn.Parameter(x))
    assert not found.requires_grad
    assert_right(found, call, x)


@every_function
def test_inside_a_compiled_function(torch, x, call):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: -call(cuda, x + 1))
    for each in (x, x[:17, :21]):
        assert_right(-compiled(each), call, each + 1)


@every_function
def test_a_graph_replays_on_new_values(torch, x, call):
    call(cuda, x)  # compiles the kernels, which cannot be captured
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = call(cuda, x)
    x += 1
    graph.replay()
    assert_right(found, call, x)


@pytest.mark.parametrize("function", [cuda.correlate, cuda.convolve, cuda.stencil])
def test_autograd_notices_that_an_output_was_overwritten(torch, x, function):
    loss = (torch.ones_like(x, requires_grad=True) * x).sum()
    function(x.clone(), WEIGHTS, output=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_output_in_inference_mode(torch, x):
    with torch.inference_mode():
        found = cuda.correlate(x, WEIGHTS, torch.empty_like(x))
    assert_right(found, CALLS["correlate"], x)


@pytest.mark.parametrize("dtype", ["bool", "uint16", "int64", "bfloat16"])
def test_a_scan_that_must_copy_its_input(torch, x, dtype):
    turned = x.abs().to(getattr(torch, dtype)).reshape(5, 8, 48).transpose(0, 1)
    np.testing.assert_array_equal(cuda.scan(turned).cpu(), turned.cpu().double().cumsum(-1))
