"""PyTorch's own sample inputs for the ops that it shares with us. A sample may be refused, but never wrong."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import SampleInput
from torch.utils._pytree import tree_flatten, tree_map

from oparg import ops

DTYPES = [
    *(torch.float32, torch.float16, torch.bfloat16, torch.float64),
    *(torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8, torch.bool),
]
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 1.6e-2, torch.float32: 2e-5, torch.float64: 1e-9}


def batched(function: Callable[..., Any], spatial: int) -> Callable[..., Any]:
    """PyTorch's functions know their number of spatial dims, so an input may lack a batch dim. Ours take any number."""

    def adapter(input: torch.Tensor, *args: Any, **options: Any) -> Any:
        if input.dim() == spatial + 2:
            return function(input, *args, **options)
        return convert(function(input[None], *args, **options), lambda result: result[0])

    return adapter


def max_pool(*args: Any, return_indices: bool = False, **options: Any) -> Any:
    return ops.max_pool(*args, **options, out=None if return_indices else ...)


def nonzero(input: torch.Tensor, as_tuple: bool) -> Any:
    return ops.nonzero(torch.atleast_1d(input)).unbind(1) if as_tuple else ops.nonzero(input)


def batch_norm(*args: Any, **options: Any) -> Any:
    return ops.batch_norm(*args, **options, out=...)


def arange(*bounds: float, dtype: torch.dtype | None = None, device: str = "cpu", **options: Any) -> Any:
    options.pop("requires_grad", None)
    return torch.as_tensor(ops.arange(*bounds, dtype=dtype, **options), device=device)


def ranked(name: str) -> Callable[..., Any]:
    """PyTorch may order equal elements in any way. So where its indices pick what ours do, they stand for ours."""

    def adapter(input: torch.Tensor, *args: Any, **options: Any) -> Any:
        results = [tree_flatten(getattr(module, name)(input, *args, **options))[0] for module in (ops, torch)]
        (*values, indices), (*_, theirs) = results
        place = int(name == "topk")
        dim = args[place] if len(args) > place else options.get("dim", -1)
        compare([input.gather(dim, indices)], [input.gather(dim, theirs)])
        return *values, indices if options.get("stable") else theirs

    return adapter


# Where the OpInfo's call is not ours word for word.
ADAPTERS: dict[str, Callable[..., Any]] = {
    "where": lambda input, condition, other: ops.where(condition, input, other),
    "nn.functional.embedding": lambda weight, input, **options: ops.embedding(input, weight, **options),
    **{f"nn.functional.conv{rank}d": batched(ops.convolution, rank) for rank in [1, 2, 3]},
    **{f"nn.functional.avg_pool{rank}d": batched(ops.avg_pool, rank) for rank in [1, 2, 3]},
    **{f"nn.functional.max_pool{rank}d": batched(max_pool, rank) for rank in [1, 2, 3]},
    "nn.functional.batch_norm": batch_norm,
    "nonzero": nonzero,
    "arange": arange,
    **{name: ranked(name) for name in ["sort", "argsort", "topk"]},
    "clone": ops.copy,
    "full": lambda size, value, dtype, device, requires_grad=False: ops.fill(
        value, out=torch.empty(size, dtype=dtype, device=device)
    ),
    "fill": lambda input, value: ops.fill(value, out=torch.empty_like(input)),
}
VARIANTS = {"", "no_rounding_mode", "decimals_0", "decimals_3", "decimals_neg_3"}
# Their numbers are not PyTorch's.
RANDOM = {"randn", "randint"}


def pool_gradient(name: str, spatial: int) -> Callable[..., Any]:
    def gradient(grad_out: torch.Tensor, input: torch.Tensor, *args: Any, **options: Any) -> Any:
        if input.dim() == spatial + 1:
            return gradient(grad_out[None], input[None], *args, **options)[0]
        if name == "avg_pool":
            return ops.avg_pool_backward(grad_out, input.shape, *args, **options)
        options.pop("return_indices", None)
        indices = ops.max_pool(input, *args, **options)[1]
        return ops.max_pool_backward(grad_out, indices, input.shape, *args, **options)

    return gradient


# Each takes the gradient of the OpInfo's first result and then its arguments, and gives the gradient of the first.
GRADIENTS: dict[str, Callable[..., Any]] = {
    "nn.functional.cross_entropy": ops.cross_entropy_backward,
    "nn.functional.embedding": lambda grad_out, weight, input, **options: ops.embedding_backward(
        grad_out, input, len(weight), **options
    ),
    **{
        f"nn.functional.{name}{rank}d": pool_gradient(name, rank)
        for name in ["avg_pool", "max_pool"]
        for rank in [1, 2, 3]
    },
}


def ours(info: Any) -> Callable[..., Any] | None:
    name = info.name.removeprefix("nn.functional.").removeprefix("linalg.")
    if info.variant_test_name not in VARIANTS or name in RANDOM:
        return None
    return ADAPTERS.get(info.name) or (getattr(ops, name) if name in ops.__all__ else None)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    dtypes = DTYPES[:1] if metafunc.config.getoption("opinfo") == "float32" else DTYPES
    is_tested = {
        "test_samples": ours,
        "test_gradients": lambda info: info.name in GRADIENTS,
        "test_random_samples": lambda info: info.name in RANDOM,
    }[metafunc.function.__name__]
    cases = [(info, dtype) for info in op_db if is_tested(info) for dtype in dtypes]
    metafunc.parametrize(("info", "dtype"), cases, ids=[f"{info.name}-{dtype}" for info, dtype in cases])


def convert(values: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    return tree_map(lambda value: change(value) if isinstance(value, torch.Tensor) else value, values)


def call(function: Callable[..., Any], sample: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> list[Any]:
    args, kwargs = convert(((sample.input, *sample.args), sample.kwargs), change)
    return [result for result in tree_flatten(function(*args, **kwargs))[0] if result is not None]


def compare(found: list[torch.Tensor], expected: list[torch.Tensor]) -> None:
    for own, theirs in zip(found, expected, strict=True):
        tolerance = TOLERANCES.get(own.dtype, 0)
        assert own.device == theirs.device
        torch.testing.assert_close(own.cpu(), theirs.cpu(), rtol=tolerance, atol=tolerance, equal_nan=True)


def check(theirs: Callable[..., Any], sample: Any, found: list[torch.Tensor], expected: list[torch.Tensor]) -> None:
    """Where PyTorch's own rounding is past the tolerance, its result in float64 decides."""
    try:
        compare(found, expected)
    except AssertionError:
        assert [(own.dtype, own.shape) for own in found] == [(other.dtype, other.shape) for other in expected]
        exact = call(theirs, sample, lambda tensor: tensor.double() if tensor.is_floating_point() else tensor)
        compare(found, [wide.to(own.dtype) for wide, own in zip(exact, found, strict=True)])


def samples_of(info: Any, dtype: torch.dtype, device: str, request: pytest.FixtureRequest) -> list[Any]:
    if dtype not in info.supported_dtypes(device):
        pytest.skip("PyTorch lacks this dtype for this op")
    inputs = info.reference_inputs if request.config.getoption("opinfo") == "reference" else info.sample_inputs
    return list(inputs(device, dtype))


def test_samples(info: Any, dtype: torch.dtype, device: str, request: pytest.FixtureRequest) -> None:
    function = ours(info)
    assert function is not None
    check_all(function, info, samples_of(info, dtype, device, request), request)


def test_gradients(info: Any, dtype: torch.dtype, device: str, request: pytest.FixtureRequest) -> None:
    if not dtype.is_floating_point:
        pytest.skip("only floats have gradients")

    def forward(*args: Any, **options: Any) -> torch.Tensor:
        result: torch.Tensor = tree_flatten(info(*args, **options))[0][0]
        return result

    def by_autograd(grad_out: torch.Tensor, input: torch.Tensor, *args: Any, **options: Any) -> Any:
        leaf = input.detach().requires_grad_()
        return torch.autograd.grad(forward(leaf, *args, **options), leaf, grad_out)

    samples = []
    for sample in samples_of(info, dtype, device, request):
        sample.kwargs.pop("sparse", None)
        grad_out = torch.randn_like(call(forward, sample, torch.clone)[0])
        samples.append(SampleInput(grad_out, args=(sample.input, *sample.args), kwargs=sample.kwargs))
    check_all(GRADIENTS[info.name], by_autograd, samples, request)


def test_random_samples(info: Any, dtype: torch.dtype, device: str, request: pytest.FixtureRequest) -> None:
    """These give sizes, dtypes and ranges. The Rust tests check the numbers."""
    for sample in samples_of(info, dtype, device, request):
        theirs = info(sample.input, *sample.args, **sample.kwargs)
        *bounds, size = sample.input, *sample.args
        bounds = [0, *bounds] if len(bounds) == 1 else bounds
        seed = torch.tensor(7, device=device)
        own = getattr(ops, info.name)(*bounds, size, seed, dtype=sample.kwargs.get("dtype"))
        assert (own.dtype, own.shape) == (theirs.dtype, theirs.shape)
        assert ((bounds[0] <= own) & (own < bounds[1]) if bounds else own.abs() < 7).all()


def check_all(
    function: Callable[..., Any], theirs: Callable[..., Any], samples: list[Any], request: pytest.FixtureRequest
) -> None:
    device, dtype = request.getfixturevalue("device"), request.getfixturevalue("dtype")
    counts: Counter[str] = Counter()
    refusals: Counter[str] = Counter()
    ran, mistakes = [], []
    for sample in samples:
        expected = call(theirs, sample, torch.clone)
        try:
            ran.append((sample, call(function, sample, lambda tensor: tensor), expected))
        except (TypeError, ValueError, NotImplementedError) as refusal:
            counts["refused"] += 1
            refusals[re.sub(r"\[[\d, ]*\]|(?<![a-z\d])-?\d[\d.]*|; the call is .*", "_", str(refusal))] += 1
    # Only now, since each wait is long where several processes share a GPU.
    for sample, found, expected in ran:
        try:
            check(theirs, sample, found, expected)
            counts["passed"] += 1
        except AssertionError as mistake:
            counts["wrong"] += 1
            mistakes.append(f"{sample.summary()}\n{mistake}")
    request.node.user_properties.append(
        ("samples", {"device": device, "counts": dict(counts), "refusals": dict(refusals)})
    )
    assert not mistakes, "\n\n".join(mistakes[:3])
    assert counts["passed"] or dtype != torch.float32, f"every sample was refused: {list(refusals)}"
