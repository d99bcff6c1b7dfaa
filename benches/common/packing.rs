//! Packing 6 and 18 arguments: with oparg, on the stack, and in a `Vec` for each group.

use std::hint::black_box;

use oparg::{DataType, Geometry, OpArgContext, Scalar, Tensor, op_attr, op_input, op_output};

pub struct Values {
    tensors: [Tensor; 5],
    text: String,
    scalar: Scalar,
    axis: i64,
    epsilon: f32,
}

impl Default for Values {
    fn default() -> Self {
        let tensors =
            [(); 5].map(|()| Tensor::without_storage(Geometry::contiguous(DataType::F32, &[1, 2, 3]).unwrap()));
        Self { tensors, text: "second".into(), scalar: 2.0.into(), axis: 1, epsilon: 1e-5 }
    }
}

#[inline(never)]
fn consume<T>(packed: &T) {
    black_box(packed);
}

#[inline(never)]
pub fn pack6(values: &Values) {
    let [a, b, c, out, _] = &values.tensors;
    consume(&OpArgContext::new((op_input!(a, b, c), op_output!(out), op_attr!(values.axis, values.epsilon))));
}

#[inline(never)]
pub fn pack18(values: &Values) {
    let [a, b, c, d, out] = &values.tensors;
    consume(&OpArgContext::new((
        op_input!(a, None, None::<&[Tensor]>, [b, c, d]),
        op_attr!(
            false,
            DataType::F16,
            values.scalar,
            [3, 4, 5],
            "first",
            values.text,
            c"third",
            1.25f64,
            values.epsilon,
            -1i32,
            1u32,
            values.axis,
            2u64
        ),
        op_output!(out),
    )));
}

/// What a runtime without an arena would write.
enum Plain<'a> {
    Tensor(Option<&'a Tensor>),
    Tensors(Option<&'a [&'a Tensor]>),
    Scalar(Scalar),
    Text(&'a str),
    Bool(bool),
    Int(i64),
    Float(f32),
    Double(f64),
    DataType(DataType),
    Ints(&'a [i64]),
}

/// `$group` makes a group's container.
macro_rules! plain {
    ($six:ident, $eighteen:ident, $group:ident) => {
        #[inline(never)]
        pub fn $six(values: &Values) {
            let tensor = |index: usize| Plain::Tensor(Some(&values.tensors[index]));
            consume(&(
                $group![tensor(0), tensor(1), tensor(2)],
                $group![tensor(3)],
                $group![Plain::Int(values.axis), Plain::Float(values.epsilon)],
            ));
        }

        #[inline(never)]
        pub fn $eighteen(values: &Values) {
            use Plain::*;
            let [a, b, c, d, out] = &values.tensors;
            let list = [b, c, d];
            let inputs = $group![Tensor(Some(a)), Tensor(None), Tensors(None), Tensors(Some(&list))];
            let attrs = $group![
                Bool(false),
                DataType(oparg::DataType::F16),
                Scalar(values.scalar),
                Ints(&[3, 4, 5]),
                Text("first"),
                Text(&values.text),
                Text("third"),
                Double(1.25),
                Float(values.epsilon),
                Int(-1),
                Int(1),
                Int(values.axis),
                Int(2)
            ];
            consume(&(inputs, attrs, $group![Tensor(Some(out))]));
        }
    };
}

macro_rules! array {
    ($($item:expr),*) => { [$($item),*] };
}

plain!(stack6, stack18, array);
plain!(vec6, vec18, vec);
