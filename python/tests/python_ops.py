"""Ops written in Python that several test files call."""

import oparg

AXPY = oparg.Kernel(
    """
    template <class T, int Unroll>
    __global__ void axpy(const T* x, const T* y, float alpha, T* out, long long n) {
        for (long long i : oparg::indices(n)) out[i] = T(alpha * float(x[i]) + float(y[i]));
    }
    """,
    "axpy",
)


def plan_axpy(plan, x: oparg.Tensor, y: oparg.Tensor, alpha: oparg.Scalar, *, unroll: int = 4):
    """`alpha * x + y`."""
    x, y = plan.contiguous(x), plan.contiguous(y)
    out = plan.output(x.shape, x.dtype)
    plan.launch(AXPY[x.dtype, unroll], plan.grid_for(x.size), x, y, alpha, out, x.size)
    return out


axpy = oparg.op(name="axpy")(plan_axpy)


@oparg.op
def sum_and_difference(plan, x: oparg.Tensor, y: oparg.Tensor):
    # They are stated in the other order than they are returned in.
    difference, total = plan.output(x.shape, x.dtype), plan.output(x.shape, x.dtype)
    plan.launch(AXPY[x.dtype, 4], plan.grid_for(x.size), plan.contiguous(y), plan.contiguous(x), -1, difference, x.size)
    plan.call(axpy, x, y, 1.0, out=total)
    return total, difference


@oparg.op(updates=["y"])
def accumulate(plan, y: oparg.Tensor, x: oparg.Tensor, alpha: oparg.Scalar = 1.0):
    y = plan.contiguous(y)
    plan.launch(AXPY[x.dtype, 4], plan.grid_for(x.size), plan.contiguous(x), y, alpha, y, x.size)
