//! What is in a plan's key, and the cache's bounds. Each test has its own thread, and so its own cache.

use oparg::DataType::{F16, F32};
use oparg::{Geometry, Op, PlanCache, Result, Scalar, Tensor, op_attr, op_input};

use crate::common::devices;
use crate::support::{axpy, counting};

static ANYTHING: &Op = op!(|_, _| Ok(()));

fn blank(dims: &[usize]) -> Tensor {
    Tensor::without_storage(Geometry::contiguous(F32, dims).unwrap())
}

/// Why a call missed, or `None` if it hit.
fn miss<T>(call: impl FnOnce() -> Result<T>) -> Option<String> {
    let before = PlanCache::stats();
    call().unwrap();
    let after = PlanCache::stats();
    assert_eq!(after.hits + after.misses, before.hits + before.misses + 1);
    (after.misses > before.misses).then(|| PlanCache::explain_last_miss().unwrap())
}

#[test]
fn new_addresses_offsets_and_scalar_values_hit() {
    let device = &devices()[0];
    let (whole, y, out) = (counting(device, &[64]), counting(device, &[4]), counting(device, &[4]));
    let at = |offset, alpha| miss(|| axpy(device, &whole.narrow(0, offset, 4)?, &y, alpha, &out));
    assert_eq!(at(0, 1.0).unwrap(), "axpy: this thread holds no other plan of this op");
    assert_eq!([at(0, 2.0), at(4, 3.0), at(60, -0.0)], [None, None, None]);
    assert_eq!(at(1, 1.0).unwrap(), "axpy: `x` changed from aligned to 16 bytes to not aligned to 16 bytes");
    assert_eq!([at(2, 1.0), at(7, 1.0)], [None, None]);
    assert_eq!(miss(|| axpy(device, &blank(&[4]), &blank(&[4]), 1.0, &blank(&[4]))), None);
    assert_eq!(
        miss(|| axpy(device, &y, &out, 1.0, &out)).unwrap(),
        "axpy: `y` changed from apart from the outputs to the same view as `out`"
    );
    assert_eq!([at(0, 1.0), miss(|| axpy(device, &out, &y, 1.0, &y))], [None, None]);
}

#[test]
fn each_part_of_the_key_misses_and_is_named() {
    macro_rules! differ {
        ([$($params:tt)*], $first:expr, $second:expr, $reason:expr) => {{
            let op = op!([$($params)*], |_, _| Ok(()));
            PlanCache::clear();
            assert!(miss(|| op.get_workspace_size(&devices()[0], $first)).is_some());
            assert_eq!(
                miss(|| op.get_workspace_size(&devices()[0], $second)).unwrap(),
                format!("probe: {}", $reason)
            );
            assert_eq!(miss(|| op.get_workspace_size(&devices()[0], $first)), None);
        }};
        ($first:expr, $second:expr, $reason:expr) => {
            differ!([a: TensorOrScalar?, b: Tensor?, attr: Str?], $first, $second, $reason)
        };
    }
    let (square, deep) = (blank(&[2, 2]), blank(&[1, 1, 1, 1, 1, 2]));
    differ!(op_input!(square), op_input!(blank(&[2, 3])), "the dims of `a` changed from [2, 2] to [2, 3]");
    differ!(
        op_input!(deep),
        op_input!(blank(&[1, 1, 1, 1, 1, 3])),
        "the dims of `a` changed from [1, 1, 1, 1, 1, 2] to [1, 1, 1, 1, 1, 3]"
    );
    differ!(op_input!(square), op_input!(square.transpose(0, 1)?), "the strides of `a` changed from [2, 1] to [1, 2]");
    differ!(
        op_input!(square),
        op_input!(Tensor::without_storage(Geometry::contiguous(F16, &[2, 2])?)),
        "the dtype of `a` changed from f32 to f16"
    );
    differ!(op_input!(square, None), op_input!(square, square), "`b` changed from an absent tensor to a tensor");
    differ!(op_input!(square), op_input!(square, square), "the number of input arguments changed from 1 to 2");
    differ!(
        op_input!(Scalar::from(1)),
        op_input!(Scalar::from(1.0)),
        "`a` changed from a scalar of dtype i32 to a scalar of dtype f64"
    );
    differ!(
        [a: Tensors],
        op_input!([&square, &square]),
        op_input!([Some(&square), None]),
        "`a` changed from a list of 2 tensors to a list of 2 tensors with holes at [1]"
    );
    differ!(
        [a: Tensors],
        op_input!([&square, &square]),
        op_input!([&square, &blank(&[4])]),
        "the dims of `a[1]` changed from [2, 2] to [4]"
    );
    differ!([attr: Float], op_attr!(0.0), op_attr!(-0.0), "`attr` changed from the double 0.0_f64 to the double -0.0_f64");
    differ!(
        [attr: Float],
        op_attr!(f64::NAN),
        op_attr!(-f64::NAN),
        "`attr` changed from the double NaN_f64 to the double NaN_f64 with other bits"
    );
    differ!(
        op_attr!("a long name"),
        op_attr!("a long name\0"),
        r#"`attr` changed from "a long name" to "a long name\0""#
    );
    differ!(
        [attr: Ints],
        op_attr!([1, 2]),
        op_attr!([1, 3]),
        "`attr` changed from the int list [1_i32, 2_i32] to the int list [1_i32, 3_i32]"
    );
    differ!([attr: DataType], op_attr!(F32), op_attr!(F16), "`attr` changed from f32 to f16");
}

/// A rebind compares the key without its hash.
#[test]
fn dims_and_strides_are_compared_whatever_their_size_and_number() {
    let strided =
        |dims: &[usize], strides: &[usize]| Tensor::without_storage(Geometry::strided(F32, dims, strides).unwrap());
    let pairs = [
        [blank(&[3]), blank(&[3 + (1 << 32)])],
        [blank(&[3 + (1 << 32)]), blank(&[3 + (2 << 32)])],
        [strided(&[2, 2], &[1, 2]), strided(&[2, 2], &[1, 2 + (1 << 32)])],
        [strided(&[1, 1, 1, 1, 2], &[1; 5]), strided(&[1, 1, 1, 1, 3], &[1; 5])],
        [strided(&[1, 1, 1, 1, 2], &[1; 5]), strided(&[1, 1, 1, 1, 2], &[1, 1, 1, 1, 2])],
    ];
    let op = op!([a: Tensor], |_, _| Ok(()));
    for (own, other) in pairs.iter().flat_map(|[first, second]| [(first, second), (second, first)]) {
        let mut repeatable = op.get_workspace_size(&devices()[0], op_input!(own)).unwrap().into_repeatable().unwrap();
        repeatable.rebind(op_input!(own.clone())).unwrap();
        crate::common::assert_refused(repeatable.rebind(op_input!(other)), &["must keep the plan's key"]);
    }
}

#[test]
fn the_device_is_in_the_key() {
    let [host, warp] = ["host", "host-warp32"].map(|name| oparg::Device::new(name).unwrap());
    assert!(miss(|| ANYTHING.get_workspace_size(&host, ())).is_some());
    assert_eq!(
        miss(|| ANYTHING.get_workspace_size(&warp, ())).unwrap(),
        "probe: the device changed from host to host-warp32"
    );
}

#[test]
fn the_cache_stays_within_its_bounds_and_keeps_what_is_used() {
    let plan = |len| miss_count(|| ANYTHING.get_workspace_size(&devices()[0], op_input!(blank(&[len]))));
    PlanCache::set_limits(8, usize::MAX);
    let often_missed: u64 = (1..500).map(|len| plan(len) - 1 + plan(0)).sum();
    let stats = PlanCache::stats();
    assert!(often_missed <= 3, "a plan used on every second call missed {often_missed} times");
    assert_eq!((stats.plans, stats.evictions), (8, stats.misses - 8));

    PlanCache::set_limits(1000, stats.bytes / 2);
    (500..600).for_each(|len| assert_eq!(plan(len), 1));
    assert_eq!((PlanCache::stats().plans, PlanCache::stats().bytes), (4, stats.bytes / 2));

    PlanCache::set_limits(0, 0);
    assert_eq!((plan(1), plan(1), PlanCache::stats().plans), (1, 1, 0));
}

fn miss_count<T>(call: impl FnOnce() -> Result<T>) -> u64 {
    let before = PlanCache::stats().misses;
    call().unwrap();
    PlanCache::stats().misses - before
}
