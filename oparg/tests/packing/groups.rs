use std::cell::RefCell;

use oparg_core::Group::{Attr, Input, Memset, OutShape, Output, Workspace};
use oparg_core::{
    Group, ImplMode, Kind, OpArg, OpArgContext, TensorList, Zeroed, op_attr, op_input, op_memset, op_option, op_output,
    op_outshape, op_workspace,
};
use oparg_tensor::DataType::*;
use oparg_tensor::{ErrorKind, Scalar, Tensor};

use crate::{assert_holds, kinds_in, lengths, tensor_of, tensors};

#[test]
fn one_input_and_one_output_of_each_plain_dtype_make_two_groups() {
    for dtype in [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64] {
        let (x, out) = (tensor_of(dtype), tensor_of(dtype));
        let context = OpArgContext::new((op_input!(&x), op_output!(&out)));
        assert_eq!(lengths(&context), [(Input, 1), (Output, 1)]);
        assert_holds(&context, Input, &[&x]);
        assert_holds(&context, Output, &[&out]);
        let read: &Tensor = context.get(Input, 0).unwrap();
        assert_eq!((read.dtype(), read.dims()), (dtype, &[1, 2, 3][..]));
    }
}

#[test]
fn a_list_is_one_entry_even_with_a_hole() {
    let [a, b, c] = tensors();
    let whole = OpArgContext::new(op_input!([&a, &b], &c));
    let holed = OpArgContext::new(op_input!([Some(&a), None], &c));
    for context in [whole, holed] {
        assert_eq!(kinds_in(&context, Input), [Kind::TensorList, Kind::Tensor]);
        assert_eq!(context.get::<TensorList>(Input, 0).unwrap().len(), 2);
    }
}

#[test]
fn absent_inputs_keep_their_position_and_kind() {
    let [a, b, c, d] = tensors();
    let context = OpArgContext::new(op_input!(&a, None, None::<&[Tensor]>, [&b, &c, &d]));
    assert_eq!(kinds_in(&context, Input), [Kind::Tensor, Kind::Tensor, Kind::TensorList, Kind::TensorList]);
    assert_eq!(context.group(Input).iter().map(OpArg::is_absent).collect::<Vec<_>>(), [false, true, true, false]);
}

#[test]
fn an_output_shape_is_two_entries() {
    let [shape] = tensors();
    let context = OpArgContext::new(op_outshape!(&shape, 3));
    assert_eq!(lengths(&context), [(OutShape, 2)]);
    assert!(std::ptr::eq(context.get::<&Tensor>(OutShape, 0).unwrap(), &shape));
    assert_eq!(context.get::<usize>(OutShape, 1), Ok(3));
}

#[test]
fn a_context_needs_no_inputs_or_outputs() {
    let [scratch] = tensors();
    let context = OpArgContext::new((op_workspace!(&scratch), op_option!(ImplMode::HighPrecision)));
    assert_eq!(lengths(&context), [(Group::Option, 1), (Workspace, 1)]);
    assert!(context.group(Input).is_empty());
    let error = context.get::<&Tensor>(Input, 0).unwrap_err();
    assert_eq!(error.to_string(), "there is no input 0: the group has 0");
}

#[test]
fn a_group_given_twice_is_joined_in_order() {
    let [a, out, b] = tensors();
    let context = OpArgContext::new((op_input!(&a), op_output!(&out), op_input!(&b)));
    assert_holds(&context, Input, &[&a, &b]);
    assert_holds(&context, Output, &[&out]);
    assert_eq!(context.iter().map(|(group, _)| group).collect::<Vec<_>>(), [Input, Output, Input]);
}

#[test]
fn all_seven_groups_come_in_any_order() {
    let [x, table, out, scratch, shape, cleared] = tensors();
    let (input, attr, option) = (op_input!(x), op_attr!(table), op_option!(ImplMode::Default));
    let (output, workspace) = (op_output!(out), op_workspace!(scratch));
    let (outshape, memset) = (op_outshape!(shape, 0), op_memset!(cleared));
    for context in [
        OpArgContext::new((input, attr, option, output, workspace, outshape, memset)),
        OpArgContext::new((memset, outshape, workspace, output, option, attr, input)),
        OpArgContext::new((output, (memset, input), (option, (outshape, attr)), workspace)),
    ] {
        assert_eq!(context.len(), 8);
        for (group, tensor) in [(Input, &x), (Attr, &table), (Output, &out), (Workspace, &scratch), (Memset, &cleared)]
        {
            assert_holds(&context, group, &[tensor]);
        }
        assert_eq!(kinds_in(&context, OutShape), [Kind::Tensor, Kind::Int]);
        assert_eq!(kinds_in(&context, Group::Option), [Kind::ImplMode]);
    }
}

#[test]
fn every_macro_takes_no_arguments() {
    let context = OpArgContext::new((
        op_input!(),
        op_output!(),
        op_attr!(),
        op_workspace!(),
        op_outshape!(),
        op_option!(),
        op_memset!(),
    ));
    assert!(context.is_empty());
    assert_eq!(lengths(&context), []);
    assert_eq!(context.iter().count(), 0);
}

/// Calls a macro with 128 copies of an expression.
macro_rules! many {
    ($pack:ident, $value:expr) => { many!($pack [x x x x x x x] $value,) };
    ($pack:ident [x $($doublings:tt)*] $($value:expr,)*) => { many!($pack [$($doublings)*] $($value,)* $($value,)*) };
    ($pack:ident [] $($value:expr,)*) => { $pack!($($value),*) };
}

#[test]
fn every_macro_takes_128_arguments_and_evaluates_each_once_in_order() {
    let all: [Tensor; 128] = tensors();
    macro_rules! check {
        ($($pack:ident $group:ident),*) => {$(
            let mut rest = all.iter();
            let context = OpArgContext::new(many!($pack, rest.next().unwrap()));
            assert_holds(&context, $group, &all.each_ref());
        )*};
    }
    check!(op_input Input, op_output Output, op_attr Attr, op_workspace Workspace, op_outshape OutShape);
    check!(op_memset Memset);
    assert_eq!(lengths(&OpArgContext::new(many!(op_option, ImplMode::Default))), [(Group::Option, 128)]);
}

#[test]
fn every_macro_takes_a_trailing_comma() {
    let [a] = tensors();
    let context = OpArgContext::new((
        op_input!(a,),
        op_output!(a, a,),
        op_attr!(1, 2, 3, 4, 5, 6, 7, 8,),
        op_workspace!(a,),
        op_outshape!(a, 0,),
        op_option!(ImplMode::Default,),
        op_memset!(a, a, a, a, a, a, a, a, a,),
    ));
    assert_eq!(
        lengths(&context),
        [(Input, 1), (Attr, 8), (Group::Option, 1), (Output, 2), (Workspace, 1), (OutShape, 2), (Memset, 9)]
    );
}

#[test]
fn arguments_are_evaluated_as_written_and_not_by_group() {
    let ([a], log) = (tensors(), RefCell::new(Vec::new()));
    let note = |step| {
        log.borrow_mut().push(step);
        &a
    };
    let context = OpArgContext::new((op_output!(note(0), note(1)), op_attr!(note(2)), op_input!(note(3), note(4))));
    assert_eq!(context.len(), 5);
    assert_eq!(*log.borrow(), [0, 1, 2, 3, 4]);
}

#[test]
fn a_group_bound_to_a_variable_keeps_its_temporaries_and_can_be_used_twice() {
    let inputs = op_input!(tensor_of(I8), &tensor_of(I16), Scalar::from(7u8));
    let attrs = op_attr!(format!("axis {}", 1), (1..4).collect::<Vec<i64>>());
    for context in [OpArgContext::new((inputs, attrs)), OpArgContext::new((attrs, inputs))] {
        assert_eq!([0, 1].map(|index| context.get::<&Tensor>(Input, index).unwrap().dtype()), [I8, I16]);
        assert_eq!(context.get(Input, 2), Ok(Scalar::from(7u8)));
        assert_eq!(context.get(Attr, 0), Ok("axis 1"));
        assert_eq!(context.get(Attr, 1), Ok(vec![1i64, 2, 3]));
    }
}

#[test]
fn a_workspace_holds_tensors_and_one_entry_for_a_list_to_zero() {
    let [scratch, a, b] = tensors();
    let context = OpArgContext::new(op_workspace!(&scratch, Zeroed([&a, &b])));
    assert_eq!(kinds_in(&context, Workspace), [Kind::Tensor, Kind::MemsetWorkspace]);
    let Zeroed(list) = context.get::<Zeroed<TensorList>>(Workspace, 1).unwrap();
    assert!(list.len() == 2 && std::ptr::eq(list.get(1).unwrap(), &b));
}

#[test]
fn a_context_can_be_built_one_argument_at_a_time() {
    let (all, numbers): ([Tensor; 100], Vec<i64>) = (tensors(), (0..100).collect());
    let mut context = OpArgContext::default();
    for (tensor, number) in all.iter().zip(&numbers) {
        context.push(Output, OpArg::new(tensor)).unwrap();
        context.push(Attr, OpArg::new(number)).unwrap();
        context.push(Input, OpArg::new(tensor)).unwrap();
    }
    assert_holds(&context, Input, &all.each_ref());
    assert_holds(&context, Output, &all.each_ref());
    assert_eq!(context.group(Attr).iter().map(|arg| arg.get().unwrap()).collect::<Vec<i64>>(), numbers);
    assert_eq!(context.iter().map(|(group, _)| group).collect::<Vec<_>>(), [Output, Attr, Input].repeat(100));
}

#[test]
fn pushing_extends_a_context_made_by_the_macros() {
    let [a, b, out] = tensors();
    let mut context = OpArgContext::new((op_output!(&out), op_attr!(String::from("kept")), op_input!(&a)));
    context.push(Input, OpArg::new(&b)).unwrap();
    assert_holds(&context, Input, &[&a, &b]);
    assert_holds(&context, Output, &[&out]);
    assert_eq!(context.get(Attr, 0), Ok("kept"));
    assert_eq!(context.iter().map(|(group, _)| group).collect::<Vec<_>>(), [Output, Attr, Input, Input]);
}

#[test]
fn pushing_refuses_what_a_group_cannot_hold() {
    let held: [(Group, &[Kind]); 7] = [
        (Input, &[Kind::Tensor, Kind::TensorList, Kind::Scalar]),
        (Output, &[Kind::Tensor, Kind::TensorList]),
        (Attr, Kind::ALL),
        (Workspace, &[Kind::Tensor, Kind::TensorList, Kind::MemsetWorkspace]),
        (OutShape, &[Kind::Tensor, Kind::Int, Kind::UInt]),
        (Group::Option, &[Kind::ImplMode, Kind::MemoryFormat]),
        (Memset, &[Kind::Tensor, Kind::TensorList]),
    ];
    for (group, kinds) in held {
        let mut context = OpArgContext::default();
        for &kind in Kind::ALL {
            if let Err(error) = context.push(group, OpArg::absent(kind)) {
                assert_eq!(error.kind(), ErrorKind::WrongType);
                assert_eq!(error.to_string(), format!("the {group} group cannot hold a value of the kind {kind}"));
            }
        }
        assert_eq!(kinds_in(&context, group), kinds);
    }
}
