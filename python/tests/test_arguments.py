"""How a call's arguments are matched and read, and what is raised when they are wrong."""

import copy
import inspect
import pickle
import pydoc
import runpy
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import oparg
from oparg import ops

A, ROWS = torch.arange(8.0), torch.arange(32.0).reshape(4, 8)
# For calls that the stubs rule out.
LOOSE: Any = ops


def test_arguments_go_by_position_or_by_keyword() -> None:
    built_at_run_time: dict[str, Any] = {"".join(["al", "pha"]): 2}
    for found in [
        ops.add(A, A, 2),
        ops.add(A, A, alpha=2, out=None),
        ops.add(alpha=2, other=A, input=A),
        ops.add(A, A, **built_at_run_time),
        ops.add.__call__(A, A, alpha=2),
    ]:
        assert_close(found, 3 * A)
    assert_close(ops.add(A, A, None), 2 * A)


def test_what_pytorch_lacks_in_that_place_goes_only_by_keyword() -> None:
    image = -1 - ROWS[None, None]
    # PyTorch's seventh is `return_indices`.
    with pytest.raises(TypeError, match=r"at most 6 positional .* ceil_mode, \*, zero_padding, out\)"):
        LOOSE.max_pool(image, 2, 2, 1, 1, False, True)
    expected = torch.nn.functional.max_pool2d(torch.nn.functional.pad(image, [1] * 4), 2)
    assert_close(ops.max_pool(image, 2, 2, 1, 1, False, zero_padding=True, out=...), expected)
    assert str(inspect.signature(ops.linear)) == "(input, weight, bias=None, *, activation=None, out=None)"
    assert "bias: Tensor?, *, activation: Str? =>" in repr(ops.linear)


@pytest.mark.parametrize("number", [2, 2.0, np.float32(2), np.int8(2), np.uint64(2)])
def test_numbers_of_python_and_numpy(number: Any) -> None:
    assert_close(ops.add(A, A, alpha=number), 3 * A)


@pytest.mark.parametrize("dim", [1, -1, (1,), [1], np.int64(1), torch.Size([1])])
def test_one_dim_or_a_list(dim: Any) -> None:
    assert_close(LOOSE.sum(ROWS, dim=dim, keepdim=np.True_), ROWS.sum(1, keepdim=True))


@pytest.mark.parametrize("dtype", [torch.float64, np.float64, np.dtype("f8"), float, "float64", "f64"])
def test_dtypes_of_torch_and_numpy(dtype: object) -> None:
    assert_close(ops.copy(A, dtype=dtype), A.double())


def test_with_no_tensor_the_dtype_chooses_the_library() -> None:
    assert_close(ops.fill(2.0, (8,), torch.float32), torch.full((8,), 2.0))
    made = ops.fill(2.0, (8,), np.float32)
    assert isinstance(made, np.ndarray) and made.tolist() == [2.0] * 8


def test_out_gives_allocates_or_declines_each_output() -> None:
    normed, total = torch.nn.functional.rms_norm(2 * ROWS, [8]), 2 * ROWS
    first, second = torch.empty(4, 8), torch.empty(4, 8)
    found = ops.add_rms_norm(ROWS, ROWS, 8, out=(first, second))
    assert found[0] is first and found[1] is second
    assert_close(found, (normed, total))
    assert_close(ops.add_rms_norm(ROWS, ROWS, 8), (normed, total))
    assert_close(ops.add_rms_norm(ROWS, ROWS, 8, out=(..., second.zero_())), (normed, total))
    assert_close(ops.add_rms_norm(ROWS, ROWS, 8, out=(..., None)), (normed, None))
    assert_close(ops.add_rms_norm(ROWS, ROWS, 8, out=...), normed)
    assert ops.add_rms_norm(ROWS, ROWS, 8, out=first) is first


def test_a_data_dependent_shape_gives_the_filled_part_of_out() -> None:
    out = torch.zeros(8)
    found = ops.masked_select(A, A > 4, out=out)
    assert found.tolist() == [5, 6, 7] and found.data_ptr() == out.data_ptr()
    assert ops.masked_select(A, A > 4).untyped_storage().nbytes() == 3 * 4
    assert ops.masked_select(A.numpy(), A.numpy() > 4).tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: LOOSE.add(A), TypeError, "add: `other` is missing; the call is add(input, other, alpha, *, out)"),
        (lambda: LOOSE.add(A, A, 1, A), TypeError, "add: it takes at most 3 positional arguments, but got 4"),
        (lambda: LOOSE.add(A, A, beta=1), TypeError, "add: it has no parameter `beta`"),
        (lambda: LOOSE.add(A, A, other=A), TypeError, "add: `other` is given twice"),
        (lambda: LOOSE.neg(None), TypeError, "neg: `input` must be a tensor or another array with `__dlpack__`"),
        (lambda: LOOSE.add(A, "1"), TypeError, "add: `other` must be a tensor or a number, but has the type str"),
        (lambda: LOOSE.add(A, 1j), TypeError, "but has the type complex"),
        (lambda: LOOSE.add(A, A, A), TypeError, "add: `alpha` must be a number, but has the type torch.Tensor"),
        (lambda: ops.add(A, 2**64), ValueError, "add: `other` must fit 64 bits, but is 18446744073709551616"),
        (lambda: ops.add(A, ROWS.T), ValueError, "[8, 4]"),
        (lambda: ops.add(A, A, out=ROWS[0, :4]), ValueError, "add: `out`"),
        (lambda: ops.add(A, A, out=A[:1].expand(8)), ValueError, "its elements must not share memory"),
        (lambda: LOOSE.sum(A, dim=[0, 1.0]), TypeError, "sum: `dim[1]` must be an int, but has the type float"),
        (lambda: ops.sum(A, dim=True), TypeError, "sum: `dim` must be an int, but has the type bool"),
        (lambda: ops.sum(A, dim=2**63), ValueError, "does not fit i64"),
        (lambda: ops.sum(A, dim=3), ValueError, "out of range"),
        (lambda: LOOSE.sum(A, keepdim=1), TypeError, "sum: `keepdim` must be a bool, but has the type int"),
        (lambda: LOOSE.cat(A), TypeError, "cat: `tensors` must be a list of tensors"),
        (lambda: LOOSE.cat([A, 1]), TypeError, "cat: `tensors[1]` must be a tensor"),
        (lambda: LOOSE.gelu(A, b"tanh"), TypeError, "gelu: `approximate` must be a str, but has the type bytes"),
        (lambda: ops.copy(A, torch.cfloat), TypeError, "must be a dtype that oparg has, but is torch.complex64"),
        (lambda: ops.softmax(A.long(), 0), TypeError, "but is i64"),
        (lambda: ops.add_rms_norm(A, A, 8, out=(A,)), TypeError, "`out` must hold 2 outputs, but holds 1"),
        (lambda: ops.add_rms_norm(A, A, 8, out=(None, ...)), TypeError, "(`out`) must be a tensor, but is absent"),
        (lambda: ops.index_select(A, 0, torch.tensor([8])), ValueError, "found 8"),
        (lambda: oparg.Op(), TypeError, "seed"),
    ],
)
def test_errors(call: Callable[[], object], kind: type[Exception], message: str) -> None:
    with pytest.raises(kind) as raised:
        call()
    assert message in str(raised.value)


def test_an_op_describes_itself() -> None:
    assert ops.add.name == "add" and isinstance(ops.add, oparg.Op)
    assert str(inspect.signature(ops.sum)) == "(input, dim=(), keepdim=False, *, out=None)"
    assert inspect.signature(ops.layer_norm).parameters["eps"].default == 1e-5
    assert "other: TensorOrScalar" in repr(ops.add)
    assert "sum(input, dim=(), keepdim=False, *, out=None)" in pydoc.render_doc(ops.sum)
    assert "The mean of floats, with arguments as for `sum`." in pydoc.render_doc(ops.mean)


def test_an_op_is_copied_and_pickled_by_name() -> None:
    assert copy.deepcopy(ops.add) is ops.add and pickle.loads(pickle.dumps(ops.sum)) is ops.sum


def test_the_installed_stubs_match_the_parameters() -> None:
    expected = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "stubs.py"))["stubs"]()
    package = Path(oparg.__file__).parent
    assert (package / "ops.pyi").read_text() == expected, "run `scripts/renew`"
    assert (package / "py.typed").exists()


def test_torch_is_never_imported() -> None:
    code = "import sys, numpy, oparg; x = numpy.ones(8, 'f'); print(oparg.ops.add(x, x)[0], 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "2.0 False\n"
