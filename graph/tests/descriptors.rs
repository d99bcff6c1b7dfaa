//! Tensor and custom-op descriptors, and the status of each misuse.

use oparg_graph::descriptor::Attribute::{self, *};
use oparg_graph::descriptor::{Buffer, Descriptor, DescriptorError, DescriptorKind, Elements, Status};
use oparg_graph::node::CustomOp;
use oparg_graph::{Graph, GraphAttributes, Node, TensorValue, Uid};
use oparg_tensor::DataType::{self, F16, F32};

const SHAPE: [(Attribute, Elements); 3] = [
    (TensorDimensions, Elements::Int64(&[2, 3])),
    (TensorStrides, Elements::Int64(&[3, 1])),
    (TensorDataType, Elements::DataType(&[F32])),
];
const REQUIRED: [(Attribute, Elements); 2] =
    [(CustomOpId, Elements::Char(b"my.op")), (CustomOpComputeType, Elements::DataType(&[F16]))];

fn with(mut descriptor: Descriptor, attributes: &[(Attribute, Elements)]) -> Descriptor {
    attributes.iter().for_each(|&(attribute, elements)| descriptor.set_attribute(attribute, elements).unwrap());
    descriptor
}

fn finalized(descriptor: Descriptor, attributes: &[(Attribute, Elements)]) -> Descriptor {
    let mut descriptor = with(descriptor, attributes);
    descriptor.finalize().unwrap();
    descriptor
}

fn shaped() -> Descriptor {
    with(Descriptor::tensor(), &SHAPE)
}

fn tensor(uid: i64) -> Descriptor {
    finalized(shaped(), &[(TensorUniqueId, Elements::Int64(&[uid]))])
}

fn op(inputs: &[Descriptor], outputs: &[Descriptor]) -> Descriptor {
    let attributes = [
        (CustomOpInputs, Elements::Descriptor(inputs)),
        (CustomOpOutputs, Elements::Descriptor(outputs)),
        (CustomOpData, Elements::Char(&[7, 0, 255])),
        (OperationName, Elements::Char(b"step\0")),
    ];
    finalized(with(Descriptor::custom_op(), &REQUIRED), &attributes)
}

/// A size query, and then a read into a buffer of just that size.
fn get<T: Clone>(descriptor: &Descriptor, attribute: Attribute, fill: T, wrap: fn(&mut [T]) -> Buffer) -> Vec<T> {
    let mut count = usize::MAX;
    descriptor.get_attribute(attribute, wrap(&mut []), Some(&mut count)).unwrap();
    let mut elements = vec![fill; count];
    descriptor.get_attribute(attribute, wrap(&mut elements), Some(&mut count)).unwrap();
    assert_eq!(count, elements.len());
    elements
}

fn bytes(descriptor: &Descriptor, attribute: Attribute) -> Vec<u8> {
    get(descriptor, attribute, 9, |to| Buffer::Char(to))
}

#[track_caller]
fn status<T: std::fmt::Debug>(result: Result<T, DescriptorError>) -> Status {
    result.unwrap_err().status()
}

#[test]
fn a_tensor_reads_back_what_was_set() {
    let offsets = [tensor(9)];
    let attributes = [
        (TensorUniqueId, Elements::Int64(&[i64::MIN])),
        (TensorName, Elements::Char(b"x")),
        (TensorIsVirtual, Elements::Boolean(&[true])),
        (TensorByteAlignment, Elements::Int64(&[64])),
        (TensorRaggedOffset, Elements::Descriptor(&offsets)),
    ];
    let x = finalized(shaped(), &attributes);
    let integers = [TensorUniqueId, TensorDimensions, TensorStrides, TensorByteAlignment];
    let integers = integers.map(|attribute| get(&x, attribute, 0, |to| Buffer::Int64(to)));
    assert_eq!(integers, [&[i64::MIN][..], &[2, 3], &[3, 1], &[64]]);
    let flags = [TensorIsVirtual, TensorIsByValue, TensorIsRuntimePassByValue];
    assert_eq!(flags.map(|flag| get(&x, flag, true, |to| Buffer::Boolean(to))), [[true], [false], [false]]);
    assert_eq!(get(&x, TensorDataType, F16, |to| Buffer::DataType(to)), [F32]);
    assert_eq!((bytes(&x, TensorName), bytes(&x, Attribute::TensorValue)), (b"x\0".to_vec(), vec![]));
    assert!(get(&x, TensorRaggedOffset, None, |to| Buffer::Descriptor(to))[0].as_ref().unwrap().is_same(&offsets[0]));
    assert_eq!(x.as_tensor().unwrap().ragged_offset, Some(Uid(9)));
}

#[test]
fn a_value_is_the_raw_bytes_of_its_dtype() {
    let typed = |dtype| with(shaped(), &[(TensorDataType, Elements::DataType(&[dtype]))]);
    for (dtype, raw, value) in [
        (F32, &[0, 0, 0xc0, 0x3f][..], TensorValue::F32(1.5)),
        (F16, &[0, 0x3e], TensorValue::F16(1.5)),
        (DataType::BF16, &[0xc0, 0x3f], TensorValue::BF16(1.5)),
        (DataType::F64, &[0, 0, 0, 0, 0, 0, 0xf8, 0x3f], TensorValue::F64(1.5)),
        (DataType::I32, &[0xff; 4], TensorValue::I32(-1)),
        (DataType::I64, &[0xff; 8], TensorValue::I64(-1)),
        (DataType::F8E4M3, &[0x3c], TensorValue::Byte(0x3c)),
        (DataType::Bool, &[1], TensorValue::Bool(true)),
    ] {
        let x = finalized(typed(dtype), &[(Attribute::TensorValue, Elements::Char(raw))]);
        assert_eq!((x.as_tensor().unwrap().value, &*bytes(&x, Attribute::TensorValue)), (Some(value), raw));
        assert_eq!(get(&x, TensorIsByValue, false, |to| Buffer::Boolean(to)), [true]);
    }
    for mut refused in [Descriptor::tensor(), typed(F32), typed(DataType::F8E8M0), typed(DataType::I4)] {
        assert_eq!(status(refused.set_attribute(Attribute::TensorValue, Elements::Char(&[1]))), Status::BadParam);
    }
    let mut retyped = with(typed(F16), &[(Attribute::TensorValue, Elements::Char(&[0, 0])), SHAPE[2]]);
    assert_eq!(status(retyped.finalize()), Status::BadParam);
}

#[test]
fn finalize_needs_each_required_attribute_and_can_be_tried_again() {
    for (blank, required) in [(Descriptor::tensor(), &SHAPE[..]), (Descriptor::custom_op(), &REQUIRED)] {
        for missing in 0..required.len() {
            let mut descriptor = with(with(blank.clone(), &required[..missing]), &required[missing + 1..]);
            let error = descriptor.finalize().unwrap_err();
            assert_eq!((error.status(), descriptor.is_finalized()), (Status::BadParam, false));
            assert!(error.to_string().contains(&format!("{:?}", required[missing].0)), "{error}");
            assert!(finalized(descriptor, &required[missing..=missing]).is_finalized());
        }
    }
    let mut unnamed = with(Descriptor::custom_op(), &[REQUIRED[1], (CustomOpId, Elements::Char(b"\0"))]);
    assert_eq!(status(unnamed.finalize()), Status::BadParam);
}

#[test]
fn each_bad_set_has_its_status() {
    let (mut x, mut custom) = (Descriptor::tensor(), Descriptor::custom_op());
    assert_eq!(status(tensor(1).set_attribute(CustomOpId, None)), Status::NotInitialized);
    assert_eq!(status(op(&[], &[]).set_attribute(TensorName, None)), Status::NotInitialized);
    assert_eq!(status(x.set_attribute(CustomOpId, Elements::Char(b"a"))), Status::NotSupported);
    assert_eq!(status(x.set_attribute(TensorIsByValue, Elements::Boolean(&[true]))), Status::NotSupported);
    assert_eq!(status(x.set_attribute(TensorUniqueId, Elements::Int64(&[1, 2]))), Status::BadParam);
    assert_eq!(status(x.set_attribute(TensorDimensions, None)), Status::BadParamNullPointer);
    for (attribute, elements, expected) in [
        (TensorName, Elements::Char(b"a"), Status::NotSupported),
        (OperationType, Elements::OperationType(&[16]), Status::NotSupported),
        (CustomOpId, Elements::Int64(&[1]), Status::BadParam),
        (CustomOpId, Elements::Char(b"a\0b"), Status::BadParam),
        (CustomOpId, Elements::Char(b"\xff"), Status::BadParam),
        (CustomOpComputeType, Elements::DataType(&[]), Status::BadParam),
        (CustomOpInputs, Elements::Descriptor(&[tensor(1), shaped()]), Status::BadParamNotFinalized),
        (CustomOpOutputs, Elements::Descriptor(&[op(&[], &[])]), Status::BadParam),
    ] {
        assert_eq!(status(custom.set_attribute(attribute, elements)), expected, "{attribute:?} {elements:?}");
    }
    assert_eq!(finalized(custom, &REQUIRED).as_operation().unwrap().uids(), []);
}

#[test]
fn each_bad_get_has_its_status() {
    let get = |from: &Descriptor, attribute, buffer| status(from.get_attribute(attribute, buffer, None)) as i32;
    assert_eq!(get(&shaped(), CustomOpId, Buffer::Char(&mut [])), 1);
    assert_eq!(get(&Descriptor::custom_op(), CustomOpId, Buffer::Char(&mut [])), 1);
    assert_eq!(get(&tensor(1), CustomOpId, Buffer::Char(&mut [])), 8);
    assert_eq!(get(&op(&[], &[]), TensorName, Buffer::Char(&mut [])), 8);
    assert_eq!(get(&tensor(1), TensorDimensions, Buffer::Char(&mut [])), 2);
    assert_eq!(get(&tensor(1), TensorDimensions, Buffer::Int64(&mut [])), 3);
    assert_eq!(status(tensor(1).get_attribute(TensorDimensions, Buffer::Int64(&mut [0]), None)), Status::BadParam);

    let mut roomy = [-1; 3];
    tensor(1).get_attribute(TensorDimensions, Buffer::Int64(&mut roomy), None).unwrap();
    assert_eq!(roomy, [2, 3, -1]);
}

#[test]
fn a_custom_op_shares_its_tensors_and_builds_its_node() {
    let tensors = [4, 0, 2].map(tensor);
    let custom = op(&tensors[..2], &tensors[2..]);
    assert_eq!((bytes(&custom, CustomOpId), bytes(&custom, CustomOpData)), (b"my.op\0".to_vec(), vec![7, 0, 255]));
    assert_eq!(bytes(&custom, OperationName), b"step\0");
    assert_eq!(get(&custom, OperationType, 0, |to| Buffer::OperationType(to)), [16]);
    assert_eq!(get(&custom, CustomOpComputeType, F32, |to| Buffer::DataType(to)), [F16]);

    let operation = custom.as_operation().unwrap();
    let read = [CustomOpInputs, CustomOpOutputs].map(|list| get(&custom, list, None, |to| Buffer::Descriptor(to)));
    for listed in [operation.tensors(), read.into_iter().flatten().flatten().collect()] {
        assert!(listed.len() == 3 && listed.iter().zip(&tensors).all(|(listed, set)| listed.is_same(set)));
    }
    assert!(!tensors[0].is_same(&tensor(4)));
    assert_eq!(operation.uids(), [4, 0, 2].map(Uid));
    let node = CustomOp::new("my.op").inputs([Uid(4), Uid(0)]).outputs([Uid(2)]).data([7, 0, 255]);
    assert_eq!(operation.to_node(), Node::new(node).with_name("step").with_compute_dtype(F16));
    assert_eq!(operation.to_string(), "CustomOp \"my.op\": inputs [4, 0], outputs [2], 3 bytes of data, in f16");
}

#[test]
fn finalized_operations_make_a_graph() {
    let make = |operations: &[Descriptor]| Graph::from_operations(GraphAttributes::new(), operations);
    let ragged = finalized(shaped(), &[(TensorRaggedOffset, Elements::Descriptor(&[tensor(9)]))]);
    let uids = |graph: &Graph| graph.tensors.iter().map(|tensor| tensor.uid.0).collect::<Vec<_>>();
    assert_eq!(uids(&make(&[op(std::slice::from_ref(&ragged), &[])]).unwrap()), [0, 9]);

    let graph = make(&[op(&[tensor(2)], &[tensor(3)]), op(&[tensor(1)], &[tensor(2)])]).unwrap().validate().unwrap();
    assert_eq!((uids(&graph), graph.writer(Uid(2)), graph.writer(Uid(3))), (vec![2, 3, 1], Some(0), Some(1)));

    assert_eq!(status(make(&[tensor(1)])), Status::NotSupported);
    assert_eq!(status(make(&[Descriptor::custom_op()])), Status::BadParamNotFinalized);
    assert_eq!(status(make(&[op(&[ragged], &[tensor(0)])])), Status::BadParam);
}

#[test]
fn a_descriptor_has_a_kind_and_a_text_before_it_is_finalized() {
    assert_eq!(Descriptor::tensor().kind(), DescriptorKind::Tensor);
    assert_eq!([tensor(1).kind() as i32, Descriptor::custom_op().kind() as i32], [14, 29]);
    assert_eq!(Descriptor::tensor().to_string(), "tensor 0: unset [] (not finalized)");
    assert_eq!(tensor(4).to_string(), "tensor 4: f32 [2, 3]");
    let unfinished = with(Descriptor::custom_op(), &[(CustomOpInputs, Elements::Descriptor(&[tensor(4)]))]);
    let expected = "CustomOp \"\": inputs [4], outputs [], 0 bytes of data, in unset (not finalized)";
    assert_eq!(unfinished.to_string(), expected);
}
