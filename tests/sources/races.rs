//! A check finds a missing barrier, and no other pattern of sharing.

use std::panic::{AssertUnwindSafe, catch_unwind};

use oparg::testing::{Array, Check};
use oparg::{DataType, Device, Grid, OwnedKernel, OwnedOp, TensorRef, op_input, op_output};

/// Checks a kernel of 128 threads that must copy `x` to `out`. `t` is the thread, and `BARRIER` is as given.
fn check(body: &str, barrier: &str) -> Check<'static> {
    let source = format!("__global__ void sharing(const float* x, float* out) {{ const int t = threadIdx.x; {body} }}");
    let kernel = OwnedKernel::hip("sharing", source).instantiate(()).define("BARRIER", barrier);
    let op = OwnedOp::new("copy_through_shared", "x: Tensor => out: Tensor", move |args, plan| {
        let x = plan.contiguous(args.input::<TensorRef>(0)?)?;
        let out = plan.contiguous_output(0, x.expect_dims(&[128])?.dims(), x.dtype())?;
        // SAFETY: both have an element for each thread. A race in shared memory touches nothing else.
        unsafe { plan.launch(kernel.clone(), Grid::new(1, 128).shared_memory(512), (op_input!(x), op_output!(out))) }
    });
    let check = Check::new(op.unwrap().leak(), |[x]: [&Array; 1]| [x.clone()]);
    check.devices(&[Device::new("host-warp32").unwrap()]).dtypes(&[DataType::F32]).shapes(&[&[128]]).rounds(1)
}

#[track_caller]
fn assert_needs(barrier: &str, body: &str, parts: &[&str]) {
    check(body, barrier).run();
    let failure = catch_unwind(AssertUnwindSafe(|| check(body, "").run())).expect_err("the check passed");
    let report = failure.downcast::<String>().unwrap();
    assert!(parts.iter().chain(&["kernel `sharing`", "no barrier"]).all(|part| report.contains(part)), "{report}");
}

#[test]
fn a_read_of_another_warps_write() {
    // Threads run in order on the host, so the result is right even with no barrier.
    let body = "__shared__ float one;
        if (t == 0) one = x[0] == x[0];
        BARRIER;
        out[t] = t < 64 ? x[t] : one * x[t];";
    assert_needs("__syncthreads()", body, &["thread 0 writes byte 0 of the shared variable `one` and thread 64 reads"]);
    check(body, "").allow_races().run();
}

#[test]
fn a_write_over_what_another_thread_still_reads() {
    let body = "extern __shared__ float tile[];
        float value = x[t];
        for (int turn = 0; turn < 2; ++turn) {
            tile[t] = value;
            __syncthreads();
            value = tile[127 - t];
            BARRIER;
        }
        out[t] = value;";
    assert_needs("__syncthreads()", body, &["`tile`"]);
}

#[test]
fn lanes_of_one_warp_need_only_meet() {
    let body = "__shared__ float tile[128];
        tile[t ^ 1] = x[t ^ 1];
        BARRIER;
        out[t] = tile[t];";
    assert_needs("__syncwarp()", body, &["`tile`", "thread 0", "thread 1"]);
    let across_warps = body.replace("^ 1", "^ 32").replace("BARRIER", "__syncwarp(); BARRIER");
    assert_needs("__syncthreads()", &across_warps, &["`tile`", "thread 32"]);
}

#[test]
fn a_read_of_what_atomics_still_change() {
    let body = "__shared__ int count;
        if (t == 0) count = 0;
        __syncthreads();
        atomicAdd(&count, 1);
        BARRIER;
        out[t] = count > 0 ? x[t] : 0;";
    assert_needs("__syncthreads()", body, &["`count`", "atomically changes"]);
}

#[test]
fn harmless_sharing_passes() {
    let body = "__shared__ int flag, largest;
        __shared__ volatile float in_step[128];
        __shared__ char neighbours[128];
        flag = 1;
        largest = 0;
        neighbours[t] = flag;
        in_step[t ^ 1] = x[t ^ 1];
        const float own = in_step[t];
        __syncthreads();
        for (int seen = largest, expected = -1; seen != expected;) {
            expected = seen;
            seen = atomicCAS(&largest, expected, max(expected, t));
        }
        __syncthreads();
        out[t] = own * neighbours[127 - t] * (largest == 127);";
    check(body, "").run();
}

#[test]
fn the_flag_that_guards_an_array_of_structs_is_no_part_of_it() {
    let body = "struct Row { oparg::f16 values[128]; };
        __shared__ Row rows[2];
        rows[t % 2].values[t] = 1;
        __syncthreads();
        out[t] = x[t] * rows[1].values[1];";
    check(body, "").run();
}
