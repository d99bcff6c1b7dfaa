"""The host's time for one warm `add` of 1,024 floats on a GPU, beside PyTorch's, tvm-ffi's, Triton's and CuPy's.

It needs a release build of oparg, PyTorch, apache-tvm-ffi and nvcc. Triton and CuPy are skipped if they are missing.
The contenders take turns in batches that fit the launch queue, and each figure is the median of its batches.
"""

import importlib.util
import statistics
import timeit
from typing import Any

import torch
import tvm_ffi.cpp

import oparg
from oparg import ops

BATCHES, CALLS, SIZE, THREADS = 201, 200, 1024, 256

KERNEL = """
extern "C" __global__ void add_kernel(const float* a, const float* b, float* c, int count) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count) c[at] = a[at] + b[at];
}
"""
# It checks nothing, which favours it. With many `times`, it is the cost of a bare launch.
TVM_SOURCE = (
    KERNEL
    + """
void repeat(tvm::ffi::TensorView a, tvm::ffi::TensorView b, tvm::ffi::TensorView c, int times) {
    int count = a.numel();
    auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(a.device().device_type, a.device().device_id));
    while (times--) add_kernel<<<(count + 255) / 256, 256, 0, stream>>>(
        static_cast<float*>(a.data_ptr()), static_cast<float*>(b.data_ptr()), static_cast<float*>(c.data_ptr()), count);
}

void add(tvm::ffi::TensorView a, tvm::ffi::TensorView b, tvm::ffi::TensorView c) { repeat(a, b, c, 1); }
"""
)
# The built-in op launches early too.
EARLY_SOURCE = KERNEL.replace("{", "{ oparg::await_prior_kernels();", 1)
EARLY_KERNEL = oparg.Kernel(EARLY_SOURCE, "add_kernel", launch_early=True)


@oparg.op
def python_add(plan: oparg.Planner, a: oparg.Tensor, b: oparg.Tensor) -> oparg.Tensor:
    out = plan.output(a.shape, a.dtype)
    plan.launch(EARLY_KERNEL, oparg.Grid(-(-a.size // THREADS), THREADS), a, b, out, a.size)
    return out


def repeated(statement: str) -> str:
    return f"for _ in range({CALLS}): {statement}"


# Each makes `CALLS` calls.
CONTENDERS = {
    "bare launch": f"tvm.repeat(a, b, c, {CALLS})",
    "tvm-ffi": repeated("tvm_add(a, b, c)"),
    "torch.add(out=)": repeated("torch.add(a, b, out=c)"),
    "ops.add(out=)": repeated("ops.add(a, b, out=c)"),
    "an op in Python (out=)": repeated("python_add(a, b, out=c)"),
    "ops.add(out=) in a batch": f"with oparg.batch():\n    {repeated('ops.add(a, b, out=c)')}",
    "executor.execute()": repeated("executor.execute()"),
    "repeatable.execute()": repeated("repeatable.execute()"),
    "torch.add": repeated("made = torch.add(a, b)") + "\nc.copy_(made)",
    "ops.add": repeated("made = ops.add(a, b)") + "\nc.copy_(made)",
    "an op in Python": repeated("made = python_add(a, b)") + "\nc.copy_(made)",
}
RATIOS = [
    ("ops.add(out=)", "tvm-ffi"),
    ("ops.add(out=)", "torch.add(out=)"),
    ("an op in Python (out=)", "ops.add(out=)"),
    ("an op in Python", "ops.add"),
    ("ops.add", "torch.add"),
    ("ops.add(out=) in a batch", "bare launch"),
]


def add_triton(names: dict[str, Any]) -> str:
    import triton
    import triton.language as tl

    # Triton looks a kernel's names up among its globals.
    globals()["tl"] = tl

    def kernel(a: tl.tensor, b: tl.tensor, c: tl.tensor, count: tl.tensor) -> None:
        at = tl.program_id(0) * 256 + tl.arange(0, 256)
        tl.store(c + at, tl.load(a + at, at < count) + tl.load(b + at, at < count), at < count)

    names["triton_add"] = triton.jit(kernel)
    return repeated(f"triton_add[({SIZE // THREADS},)](a, b, c, {SIZE})")


def add_cupy(names: dict[str, Any]) -> str:
    """On its own arrays and its own stream, which favours it."""
    import cupy

    names["cupy_add"] = cupy.RawKernel(KERNEL, "add_kernel")
    names["cupy_arguments"] = (*(cupy.from_dlpack(names[name]) for name in "abc"), cupy.int32(SIZE))
    return repeated(f"cupy_add(({SIZE // THREADS},), ({THREADS},), cupy_arguments)")


def measure(contenders: dict[str, str], names: dict[str, Any]) -> dict[str, float]:
    """In microseconds for each call."""
    timers = {title: timeit.Timer(code, globals=names) for title, code in contenders.items()}
    for title, timer in timers.items():
        names["c"].zero_()
        torch.cuda.synchronize()
        timer.timeit(1)
        torch.cuda.synchronize()
        torch.testing.assert_close(names["c"], names["a"] + names["b"], msg=f"{title} is wrong")
    times: dict[str, list[float]] = {title: [] for title in timers}
    for _ in range(BATCHES):
        for title, timer in timers.items():
            timer.timeit(1)
            torch.cuda.synchronize()
            times[title].append(timer.timeit(1) / CALLS * 1e6)
            torch.cuda.synchronize()
    return {title: statistics.median(own) for title, own in times.items()}


def report(heading: str, times: dict[str, float]) -> None:
    print(heading)
    for title, time in times.items():
        ratios = [f"{time / times[other]:.2f}× {other}" for own, other in RATIOS if own == title]
        print(f"  {title:26} {time:6.2f} µs  {', '.join(ratios)}")


def main() -> None:
    a, b, c = (torch.randn(SIZE, device="cuda") for _ in range(3))
    tvm = tvm_ffi.cpp.load_inline("oparg_peer", cuda_sources=TVM_SOURCE, functions=["add", "repeat"])
    names = globals() | {"tvm": tvm, "tvm_add": tvm.add, "a": a, "b": b, "c": c}
    names["executor"], names["repeatable"] = ops.add.get_workspace_size(a, b, out=c), ops.add.repeatable(a, b, out=c)
    contenders = dict(CONTENDERS)
    for package, title, add in [("triton", "Triton", add_triton), ("cupy", "CuPy's RawKernel", add_cupy)]:
        if importlib.util.find_spec(package):
            contenders[title] = add(names)
        else:
            print(f"SKIPPED {title}: it is not installed")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, tvm-ffi {tvm_ffi.__version__}")
    report("on the default stream", measure(contenders, names))
    with torch.cuda.stream(torch.cuda.Stream()):
        report("on another stream", measure(contenders, names))


if __name__ == "__main__":
    main()
