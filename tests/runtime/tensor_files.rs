//! `TensorFile`, against the safetensors crate.

use oparg::DataType::{self, *};
use oparg::{Geometry, Result, Scalar, TensorFile};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::common::{Random, assert_refused, devices};

fn bytes_of(dtype: Dtype, dims: &[usize], data: &[u8]) -> Vec<u8> {
    safetensors::serialize([("x", TensorView::new(dtype, dims.to_vec(), data).unwrap())], None).unwrap()
}

fn file_of(dtype: Dtype, dims: &[usize], data: &[u8]) -> TensorFile {
    TensorFile::from_bytes(&bytes_of(dtype, dims, data)).unwrap()
}

#[test]
fn files_hold_logical_order_and_devices_the_strides() -> Result<()> {
    let cases: [(_, _, &[usize], &[u8], &[u8]); 5] = [
        (U8, Dtype::U8, &[1, 3], &[1, 2, 3, 4, 5, 6], &[1, 4, 0, 2, 5, 0, 3, 6]),
        (F8E4M3, Dtype::F8_E4M3, &[1, 1], &[1, 2, 3, 2, 3, 4], &[1, 2, 3, 4]),
        (F16, Dtype::F16, &[1, 0], &[1, 2, 1, 2, 1, 2, 3, 4, 3, 4, 3, 4], &[1, 2, 3, 4]),
        (F4E2M1, Dtype::F4, &[1, 2], &[0x21, 0x43, 0x65], &[0x41, 0x52, 0x63]),
        (I4, Dtype::I8, &[3, 1], &[1, 2, 7, 0xff, 0xf8, 0], &[0x21, 0xf7, 0x08]),
    ];
    for (dtype, stored, strides, logical, memory) in cases {
        let geometry = Geometry::strided(dtype, &[2, 3], strides)?;
        let tensor = file_of(stored, &[2, 3], logical).tensor("x", &geometry, &devices()[0])?;
        assert_eq!(tensor.as_strided(&[geometry.span()], &[1], 0)?.to_bytes()?, memory, "{dtype}");
        let mut file = TensorFile::new();
        file.insert("x", &tensor)?;
        assert_eq!(file.to_bytes()?, bytes_of(stored, &[2, 3], logical), "{dtype}");
    }
    Ok(())
}

#[test]
fn every_dtype_survives_a_file() -> Result<()> {
    let (device, mut random) = (&devices()[0], Random::new(1));
    for (&dtype, dims) in DataType::ALL.iter().flat_map(|dtype| [[3, 5], [2, 4], [0, 2]].map(|dims| (dtype, dims))) {
        let limit = if dtype == Bool { 2 } else { 256 };
        let bytes: Vec<_> = (0..dtype.bytes(dims[0] * dims[1])).map(|_| random.below(limit) as u8).collect();
        let (tensor, mut file) = (device.tensor_from_bytes(dtype, &dims, &bytes)?, TensorFile::new());
        file.insert("x", &tensor)?;
        let bytes = file.to_bytes()?;
        assert_eq!(SafeTensors::deserialize(&bytes).unwrap().tensor("x").unwrap().shape(), dims);
        assert_eq!(TensorFile::from_bytes(&bytes)?.tensor("x", &tensor, device)?.to_bytes()?, tensor.to_bytes()?);
    }
    Ok(())
}

#[test]
fn elements_read_as_numbers() -> Result<()> {
    let values = file_of(Dtype::F4, &[4], &[0xf1, 0x4a]);
    assert!(values.values("x", &Geometry::contiguous(F4E2M1, &[4])?)?.eq([0.5, -6.0, -1.0, 2.0]));
    let scalar = file_of(Dtype::I64, &[], &(i64::MAX - 1).to_le_bytes());
    assert_eq!(scalar.scalar("x", &Geometry::contiguous(I64, &[1, 1])?)?, Scalar::from(i64::MAX - 1));
    Ok(())
}

#[test]
fn what_does_not_fit_is_named() -> Result<()> {
    let load = |file: &TensorFile, key, dtype, dims: &[usize], strides: &[usize]| {
        file.tensor(key, &Geometry::strided(dtype, dims, strides)?, &devices()[0])
    };
    let [signed, bools] = [Dtype::I8, Dtype::BOOL].map(|dtype| file_of(dtype, &[2], &[1, 8]));
    assert_refused(load(&signed, "y\x1b", I8, &[2], &[1]), &["\"y\\u{1b}\" is missing: it must be i8 [2]"]);
    assert_refused(load(&signed, "x", U8, &[2], &[1]), &["\"x\" must be u8 [2], but is i8 [2]"]);
    assert_refused(load(&signed, "x", I8, &[1, 2], &[2, 1]), &["must be i8 [1, 2], but is i8 [2]"]);
    assert_refused(load(&signed, "x", I8, &[2], &[0]), &["element 0 differs", "share memory"]);
    assert_refused(load(&signed, "x", I4, &[2], &[1]), &["element 1 is 0x08, which is no i4"]);
    assert_refused(load(&bools, "x", Bool, &[2], &[1]), &["element 1 is 0x08, which is no bool"]);
    assert_refused(TensorFile::new().insert("__metadata__", &devices()[0].zeros(F32, &[1])?), &["__metadata__"]);
    Ok(())
}

#[test]
fn damaged_files_are_refused() {
    let whole = bytes_of(Dtype::F32, &[2], &[0; 8]);
    let longer = [&whole[..], &[0]].concat();
    for damaged in (0..whole.len()).map(|len| &whole[..len]).chain([&longer[..], b"some other file"]) {
        assert_refused(TensorFile::from_bytes(damaged), &["not a whole safetensors file"]);
    }
    assert_refused(TensorFile::from_bytes(b"PK\x03\x04 an archive"), &["not a safetensors file, but a zip archive"]);
    let header = format!(r#"{{"x": {{"dtype": "U8", "shape": [{0}], "data_offsets": [0, {0}]}}}}"#, 1u64 << 60);
    let huge = [&header.len().to_le_bytes(), header.as_bytes()].concat();
    assert_refused(TensorFile::from_bytes(&huge), &["\"x\"", "do not fit in host memory"]);
}
