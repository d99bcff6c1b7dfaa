"""Ops from a library of one's own: that of examples/my-ops, and that of the C tests."""

import functools
import inspect
import json
import os
import pickle
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import oparg


@functools.cache
def load(name: str) -> ModuleType:
    """From beside the file that `OPARG_MY_OPS` names, or else built here."""
    if my_ops := os.environ.get("OPARG_MY_OPS"):
        path = Path(my_ops).with_name(f"lib{name}.so")
        if name == "my_ops" or path.exists():
            return oparg.load(my_ops if name == "my_ops" else path)
    if shutil.which("cargo") is None:
        pytest.skip("it needs cargo or OPARG_MY_OPS")
    command = ["cargo", "build", "--quiet", "--example", name, "--message-format", "json"]
    messages = map(json.loads, subprocess.check_output(command, cwd=Path(__file__).parents[2]).splitlines())
    return oparg.load(next(own["filenames"][0] for own in messages if own.get("target", {}).get("name") == name))


@pytest.fixture(scope="module")
def my_ops() -> ModuleType:
    return load("my_ops")


def test_a_library_keeps_its_own_names_and_keywords() -> None:
    copy, x = load("test_ops").mul, torch.full((8,), 3.0)
    assert str(inspect.signature(copy)) == "(input, impl_mode_=None, *, unused=None, out=None)"
    assert_close(copy(x, impl_mode_=1, unused=True), x)
    assert oparg.register_torch(copy) is torch.ops.test_ops.mul
    assert_close(oparg.register_torch(oparg.ops.mul)(x, x), x * x)


def test_a_loaded_op_is_like_a_built_in_one(my_ops: ModuleType, device: str) -> None:
    x, y = torch.randn(2, 4, 8, device=device)
    assert my_ops.__all__ == ["axpy"] and isinstance(my_ops.axpy, oparg.Op)
    assert_close(my_ops.axpy(x, y, alpha=2), 2 * x + y)
    # Its strided arguments need a workspace.
    out = torch.empty(8, 4, device=device)
    executor = my_ops.axpy.get_workspace_size(x.T, y.T, 3, out=out)
    assert executor.workspace_size > 0 and executor.execute() is out
    assert_close(out, (3 * x + y).T)


def test_a_loaded_op_is_pickled_with_its_path(my_ops: ModuleType) -> None:
    assert pickle.loads(pickle.dumps(my_ops.axpy)) is my_ops.axpy


def test_numpy_arrays_and_errors(my_ops: ModuleType) -> None:
    x = np.ones(8, np.float32)
    assert my_ops.axpy(x, x, 2).tolist() == [3] * 8
    with pytest.raises(ValueError, match=r"axpy: .*`y`.*\[4\]"):
        my_ops.axpy(x, x[:4], 2)
    with pytest.raises(TypeError, match="axpy: `alpha` is missing"):
        my_ops.axpy(x, x)


def test_it_compiles_with_dynamic_shapes(my_ops: ModuleType, device: str) -> None:
    axpy = oparg.register_torch(my_ops.axpy, "mine")
    assert oparg.register_torch(oparg.load(str(my_ops.__file__)).axpy, "mine") is axpy
    compiled = torch.compile(lambda x: axpy(x, x, 2.0) + 1, fullgraph=True, dynamic=True, backend="aot_eager")
    for size in [8, 12]:
        x = torch.randn(size, device=device)
        assert_close(compiled(x), 3 * x + 1)


def mean_of_undeclared(rule: str) -> Callable[..., Any]:
    """It is 1 only if the traced length is the real one."""
    undeclared = oparg.register_torch(load("test_ops").undeclared)

    def function(x: Any) -> Any:
        y = undeclared(x, rule)
        return y.sum() / y.shape[0]

    return function


@pytest.mark.parametrize(
    ("rule", "lengths", "compilations"),
    [
        ("halve", [10, 21, 5000, 64], 1),
        ("cap", [10, 20, 999], 1),
        ("cap", [10, 1001, 2000, 30], 3),
        ("window", [1024, 1100, 2048, 4096], 3),
        ("exception", [10, 77, 78], 2),
    ],
)
def test_a_guessed_size_is_guarded(rule: str, lengths: list[int], compilations: int, device: str) -> None:
    torch.compiler.reset()
    counter = CompileCounterWithBackend("inductor" if device == "cuda" else "aot_eager")
    compiled = torch.compile(mean_of_undeclared(rule), fullgraph=True, dynamic=True, backend=counter)
    assert [compiled(torch.ones(length, device=device)).item() for length in lengths] == [1] * len(lengths)
    assert counter.frame_count == compilations


def test_an_exported_guess_is_checked() -> None:
    function = mean_of_undeclared("exception")
    module = type("Module", (torch.nn.Module,), {"forward": lambda _, x: function(x)})()
    exported = torch.export.export(module, (torch.ones(10),), dynamic_shapes=[{0: torch.export.Dim("n")}]).module()
    assert exported(torch.ones(500)) == 1
    with pytest.raises(RuntimeError, match="Runtime assertion failed"):
        exported(torch.ones(77))


def test_an_op_with_no_rules_takes_sizes_that_depend_on_data(device: str) -> None:
    undeclared = oparg.register_torch(load("test_ops").undeclared)

    def function(x: Any, y: Any) -> Any:
        return undeclared(x[x > 0], "same", y[x > 0]) + y[x > 0], undeclared(x[x > 0], "halve").sum()

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    for _ in range(2):
        x, y = torch.randn(2, 40, device=device)
        assert_close(compiled(x, y), ((x + y)[x > 0], x[x > 0][: int((x > 0).sum()) // 2].sum()))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_it_is_captured(my_ops: ModuleType) -> None:
    x, graph = torch.ones(4, 8, device="cuda").T, torch.cuda.CUDAGraph()
    my_ops.axpy(x, x, 2)
    with torch.cuda.graph(graph):
        found = my_ops.axpy(x, x, 2)
    x.normal_()
    graph.replay()
    assert_close(found, 3 * x)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            'void *opargGetOpTable(unsigned asked, const char **error) { *error = "it has version 99"; return 0; }',
            "version 99",
        ),
        ("int other;", "opargGetOpTable"),
    ],
)
def test_a_library_of_another_version_or_with_no_ops(source: str, message: str, tmp_path: Path) -> None:
    path = tmp_path / "libother.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-x", "c", "-o", path, "-"], input=source, text=True, check=True)
    with pytest.raises(OSError, match=f"cannot load ops from .*libother.so.*{message}"):
        oparg.load(path)
