"""What a planner in Python can ask of its plan."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import torch
import torch.nn.functional as F
from conftest import needs
from python_ops import axpy, sum_and_difference
from torch.testing import assert_close

import oparg
from oparg import ops


def test_a_planner_calls_ops_with_every_form_of_out(device):
    @oparg.op
    def block(plan, x: oparg.Tensor, gain: oparg.Scalar):
        pooled = plan.call(ops.max_pool, x, 2, out=...)
        _, indices = plan.call(ops.max_pool, x, 2, out=(..., plan.output(pooled.shape, "int64")))
        total, difference = plan.call(sum_and_difference, pooled, plan.call(ops.add, pooled, pooled, 1 / gain))
        twice, zero = plan.call(sum_and_difference, total, total, out=(plan.output(total.shape, x.dtype), ...))
        return twice, difference, zero, indices

    x = torch.randn(1, 2, 4, 4, device=device)
    pooled, indices = F.max_pool2d(x, 2, return_indices=True)
    for gain in [2.0, 0.25]:
        expected = 2 * (2 + 1 / gain) * pooled, -pooled / gain, 0 * pooled, indices
        assert_close(block(x, gain), expected)


def test_views_and_the_elementwise_kernel():
    @oparg.op
    def ramp(plan, x: oparg.Tensor, step: oparg.Scalar):
        column = x.reshape(2, -1).transpose(0, -1).select(1, 1).narrow(-1, 1, 2).unsqueeze(-1)
        out = plan.output((2, 3), x.dtype, strided=True)
        code = """const T start = x[0] * x[2];  // x[3] is the column's index
                  y[0] = start + x[1] * x[3];"""
        plan.elementwise(code, [column, -(step**2) + 1, 10], [out], axes=[1])
        return out

    assert ramp(torch.arange(6.0), 3).tolist() == [[40, 32, 24], [50, 42, 34]]


def test_arithmetic_on_integer_scalars_is_exact_or_refused():
    @oparg.op
    def doubled(plan, count: oparg.Scalar):
        return plan.call(ops.fill, 2 * count + 1, [], "int64")

    assert doubled(2**60).item() == 2**61 + 1
    with pytest.raises(ValueError, match="does not fit 64 bits"):
        doubled(2**62)


def test_structs_lists_variables_and_defines(device):
    kernel = oparg.Kernel(
        """#include "params.h"
        __constant__ float shift[2];
        __global__ void affine(Params p, oparg::TensorList<const float, 4> more,
                               oparg::Array<int, 4> picks, const float* none) {
            for (int i = 0; i < p.row.n; ++i)
                p.out[i] = p.row.scale * p.x[i] + shift[i % 2] + more[1][picks[i]] + TYPE(BASE) + (none ? 1 : 0);
        }""",
        "affine",
        headers={"params.h": "struct Params { const float* x; float* out; struct { int n; float scale; } row; };"},
        flags={"host": ["-O1"]},
    )

    @oparg.op
    def affine(plan, x: oparg.Tensor, scale: oparg.Scalar):
        out = plan.output(x.shape, x.dtype)
        params = {"x": x, "out": out, "row": {"n": x.size, "scale": scale}}
        variant = kernel.define(TYPE=torch.int32, BASE=100.5)
        plan.launch(variant, oparg.Grid(1, (1, 1)), params, [x, x], (1, 0), None, variables={"shift": [10.0, 20]})
        return out

    assert affine(torch.tensor([1.0, 2.0], device=device), 3).tolist() == [115, 127]


def test_a_shape_that_depends_on_the_data_and_a_fault(device):
    kernel = oparg.Kernel(
        """__global__ void positives(const int* x, int n, int* out, long long* shape, long long* fault) {
            *shape = 0;
            for (int i = 0; i < n; ++i) {
                if (x[i] == 13) oparg::report(fault, i);
                if (x[i] > 0) out[(*shape)++] = x[i];
            }
        }""",
        "positives",
    )

    @oparg.op
    def positives(plan, x: oparg.Tensor):
        out = plan.output(x.size, x.dtype)
        plan.launch(kernel, oparg.Grid(1, 1), x, x.size, out, plan.output_shape(out), plan.fault("13 is unlucky"))
        return out

    x = torch.tensor([3, -1, 4, 0], dtype=torch.int32, device=device)
    assert positives(x).tolist() == [3, 4] and positives(x, out=(torch.empty_like(x),)).tolist() == [3, 4]
    with pytest.raises(ValueError, match="positives: 13 is unlucky.*2"):
        positives(x + 9)


WARP = oparg.Kernel("__global__ void warp(int* out) { *out = warpSize; }", "warp")


@oparg.op
def warp_size(plan):
    out = plan.output(1, "int32")
    plan.launch(WARP, oparg.Grid(1, 1), out)
    assert plan.kernel_info(WARP).spilled_bytes == 0 and plan.occupancy(WARP, oparg.Grid(1, 1)).resident_blocks > 0
    return out, plan.call(ops.fill, plan.device.warp_size, [1], "int32")


@pytest.mark.parametrize("name", ["host-warp64", pytest.param("emulated:gfx942", marks=needs("OPARG_HIPRTC_LIBRARY"))])
def test_a_block_chooses_what_runs_cpu_arrays(name):
    with oparg.device(name):
        with oparg.device("host-warp32"):
            assert numpy.concatenate(warp_size()).tolist() == [32, 32]
        executor = warp_size.get_workspace_size()
        assert axpy(torch.ones(3), torch.ones(6)[::2], 2.0).tolist() == [3] * 3
    assert numpy.concatenate(warp_size()).tolist() == [1, 1]
    assert numpy.concatenate(executor.execute()).tolist() == [64, 64]


def test_a_device_that_cannot_run_cpu_arrays_is_refused():
    for name in ["cuda:0", "host-warp7"]:
        with pytest.raises((ValueError, RuntimeError), match=name), oparg.device(name):
            pass


def test_tuning_rejects_wrong_and_failing_candidates_and_keeps_the_fastest(tmp_path):
    kernel = oparg.Kernel(
        """__global__ void busy(const float* x, float* out, int turns) {
            volatile int spin = 0;
            while (spin < turns) spin = spin + 1;
            *out = turns < 0 ? -*x : *x;
        }""",
        "busy",
    )
    taken = []

    @oparg.op
    def busy(plan, x: oparg.Tensor):
        out, turns = plan.output(1, x.dtype), plan.choose("turns", [2_000_000, -1, "broken", 1])
        taken.append(turns)
        plan.launch(kernel, oparg.Grid(1, 1), x, out, int(turns))
        return out

    x = torch.ones(1)
    assert busy(x) == 1 and taken == [2_000_000]
    with oparg.tuning(tmp_path / "winners.json") as tables:
        assert busy(x) == 1
    assert "invalid literal" in tables[0]
    assert json.loads((tmp_path / "winners.json").read_text())["winners"][0]["winner"] == "1"


@needs("OPARG_HIPCC")
def test_a_toolkit_kernel(tmp_path):
    (tmp_path / "three.h").write_text("#define THREE 3")
    source = """#include <hip/hip_runtime.h>
        #include <three.h>
        __global__ void three(int* out) { *out = THREE; }
        int main() {}"""
    (tmp_path / "three.hip").write_text(source)
    kernel = oparg.Kernel.toolkit(tmp_path / "three.hip", "three", include_folders=[tmp_path])

    @oparg.op
    def three(plan):
        out = plan.output((), "int32")
        plan.launch(kernel, oparg.Grid(1, 1), out)
        return out

    with oparg.device("emulated:gfx942"):
        assert three() == 3
    with pytest.raises(NotImplementedError, match="runs on a GPU"):
        three()


@needs("OPARG_HIPRTC_LIBRARY")
def test_a_bundle_serves_a_process_that_compiles_nothing(tmp_path):
    bundle, x = oparg.Bundle(), numpy.ones(8, "float32")
    bundle.add("gfx942", lambda: axpy(x, x, 2.0))
    with pytest.raises(ZeroDivisionError):
        bundle.add("gfx942", lambda: 1 / 0)
    bundle.save(tmp_path / "axpy.bundle")
    assert "axpy<float, 4>" in str(bundle) or "axpy<f32, 4>" in str(bundle)
    program = f"""
import numpy, oparg, python_ops
oparg.load_bundle({str(tmp_path / "axpy.bundle")!r})
with oparg.device("emulated:gfx942"):
    assert python_ops.axpy(*numpy.ones((2, 8), "float32"), 2.0).tolist() == [3] * 8
"""
    variables = os.environ | {"OPARG_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parent, env=variables)
    assert not [entry for entry in (tmp_path / "cache").rglob("*") if entry.is_file()]


@needs("OPARG_NVRTC_LIBRARY")
def test_the_compiler_that_pip_installed_is_found():
    packages = Path(os.environ["OPARG_NVRTC_LIBRARY"]).parents[3]
    program = f"""
import sys
sys.path.append({str(packages)!r})
import numpy, oparg, python_ops
bundle = oparg.Bundle()
bundle.add("sm_90", lambda: python_ops.axpy(*numpy.ones((2, 8), "float32"), 2.0))
assert "sm_90" in str(bundle)
"""
    variables = {name: value for name, value in os.environ.items() if name != "OPARG_NVRTC_LIBRARY"}
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parent, env=variables)
