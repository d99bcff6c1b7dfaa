use oparg_tensor::DataType::*;
use oparg_tensor::{ErrorKind, Geometry, Layout, Tensor};

use crate::assert_refused;

fn strided(dims: &[usize], strides: &[usize]) -> Geometry {
    Geometry::strided(F32, dims, strides).unwrap()
}

fn tensor(dims: &[usize]) -> Tensor {
    Tensor::without_storage(Geometry::contiguous(F32, dims).unwrap())
}

#[test]
fn rank_0_to_8_empty_dims_and_stride_0_are_legal() {
    assert_eq!((tensor(&[]).rank(), tensor(&[]).len(), tensor(&[]).span()), (0, 1, 1));
    assert_eq!(tensor(&[2; 8]).strides(), [128, 64, 32, 16, 8, 4, 2, 1]);
    let empty = tensor(&[3, 0, 2]);
    assert!(empty.is_empty() && empty.is_contiguous());
    assert_eq!((empty.len(), empty.span()), (0, 0));
    let repeated = strided(&[5, 3], &[0, 1]);
    assert_eq!((repeated.len(), repeated.span(), repeated.may_overlap_itself()), (15, 3, true));
}

#[test]
fn sizes_past_the_limits_are_errors_and_never_wrap() {
    assert_refused(Geometry::contiguous(U8, &[1; 9]), "rank 9 is over the limit of 8");
    assert_refused(tensor(&[1; 8]).unsqueeze(0), "the largest rank is 8");
    assert_refused(Geometry::strided(U8, &[2, 2], &[1]), "differ in length");
    assert_eq!(Geometry::contiguous(F64, &[1 << 28, 1 << 28]).unwrap().len(), 1 << 56);
    for dims in [&[(1 << 56) + 1][..], &[1 << 32, 1 << 32], &[usize::MAX, 2], &[1 << 40, 1 << 40, 0]] {
        assert_refused(Geometry::contiguous(U8, dims), "more than 2^56 elements");
        assert_refused(tensor(&[]).broadcast_to(dims), "more than 2^56 elements");
        assert_refused(tensor(&[0]).reshape(dims), "more than 2^56 elements");
    }
    for (dims, strides) in [([2, 2], [1 << 55, 1 << 55]), ([3, 1], [1 << 63, 1]), ([1, 1], [usize::MAX, 1])] {
        assert_refused(Geometry::strided(U8, &dims, &strides), "more than 2^56 elements");
    }
    assert_refused(Tensor::without_storage(Geometry::contiguous(F64, &[1 << 56]).unwrap()).reinterpret(I4), "2^56");
}

#[test]
fn bad_views_are_errors_that_give_the_value() {
    let x = tensor(&[4, 6]);
    assert_refused(x.narrow(1, 4, 3), "4..7 is out of range for dim 1 of [4, 6]");
    assert_refused(x.narrow(0, usize::MAX, 2), "out of range");
    assert_refused(x.narrow(0, 1, usize::MAX), "out of range");
    assert_refused(x.slice(0, 0..4, 0), "step must be at least 1");
    assert_refused(x.select(0, 4), "index 4 is out of range");
    assert_refused(x.select(usize::MAX, 0), "out of range");
    assert_refused(x.transpose(0, 2), "dim 2 is out of range");
    assert_refused(x.permute(&[0, 0]), "not a permutation");
    assert_refused(x.broadcast_to(&[6]), "do not broadcast");
    assert_refused(x.broadcast_to(&[8, 6]), "do not broadcast");
    assert_refused(x.reshape(&[5, 5]), "has 24 elements");
    assert_refused(x.transpose(0, 1).unwrap().reshape(&[24]), "without a copy");
    assert_refused(x.transpose(0, 1).unwrap().reinterpret(U8), "rows must be contiguous");
    assert_refused(x.as_strided(&[1], &[1], usize::MAX), "too large");
    assert_refused(x.reinterpret(I4).unwrap().narrow(1, 1, 2), "must start on a byte");
    assert_eq!(x.slice(1, 2..6, usize::MAX).unwrap().dims(), [4, 1]);
}

#[test]
fn dims_may_be_counted_from_the_end() {
    let x = tensor(&[2, 3, 4]);
    assert_eq!([-3, -1, 0, 2].map(|dim| x.axis(dim).unwrap()), [0, 2, 0, 2]);
    for dim in [3, -4, i64::MIN, i64::MAX] {
        assert_refused(x.axis(dim), "out of range for dims [2, 3, 4]");
    }
    assert_refused(tensor(&[]).axis(0), "out of range");
}

#[test]
fn layouts_make_and_recognise_strides_and_leave_dims_in_logical_order() {
    use Layout::*;
    let cases: [(Layout, &[usize], &[Layout]); 5] = [
        (Nd, &[12, 4, 1], &[Nd]),
        (Nchw, &[60, 20, 5, 1], &[Nd, Nchw]),
        (Nhwc, &[60, 1, 15, 3], &[Nhwc]),
        (Ncdhw, &[360, 120, 30, 6, 1], &[Nd, Ncdhw]),
        (Ndhwc, &[360, 1, 90, 18, 3], &[Ndhwc]),
    ];
    for (layout, strides, recognised) in cases {
        let dims = &[2, 3, 4, 5, 6][..strides.len()];
        let geometry = Geometry::with_layout(F32, dims, layout).unwrap();
        assert_eq!((geometry.dims(), geometry.strides()), (dims, strides));
        let found: Vec<_> = cases.iter().map(|case| case.0).filter(|&layout| geometry.has_layout(layout)).collect();
        assert_eq!(found, recognised);
    }
    assert!(tensor(&[2, 1, 4, 5]).has_layout(Nhwc), "with one channel, both layouts are the same");
    assert_refused(Geometry::with_layout(F32, &[2, 3], Nhwc), "wrong rank");
}

#[test]
fn geometries_differ_by_dtype_rank_and_every_dim_and_stride() {
    for rank in 1..=8 {
        let twos = &[2; 8][..rank];
        assert_eq!(strided(twos, twos), strided(twos, twos));
        assert_ne!(strided(twos, twos), Geometry::strided(I32, twos, twos).unwrap());
        assert_ne!(strided(&[0; 8][..rank], &[0; 8][..rank]), strided(&[0; 8][1..rank], &[0; 8][1..rank]));
        for axis in 0..rank {
            let mut changed = twos.to_vec();
            changed[axis] = 3;
            assert_ne!(strided(twos, twos), strided(&changed, twos));
            assert_ne!(strided(twos, twos), strided(twos, &changed));
        }
    }
}

#[test]
fn a_tensor_without_storage_has_no_address_or_contents() {
    let x = tensor(&[2]);
    assert_eq!((x.address(), x.device_name()), (None, None));
    assert_refused(x.to_vec::<f32>(), "has no storage");
    assert_refused(x.write(&[1f32, 2.0]), "has no storage");
    assert_refused(x.write(&[1f32]), "takes 8 bytes, but 4 were given");
    assert_eq!(x.to_vec::<i32>().unwrap_err().kind(), ErrorKind::WrongType);
}
