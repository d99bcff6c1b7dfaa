//! Built-in ops, written with only what any op author may use.
//!
//! Each op `x` comes in three forms: `x_get_workspace_size` is phase one, `x` allocates its outputs
//! and runs at once, and the static `X` is for planners and for calls by name. Names, broadcasting,
//! type promotion and edge cases follow PyTorch.

// What `#[op]` writes names the facade, which depends on this crate.
extern crate oparg_runtime as oparg;

/// Lists a family's ops, as `file: OP OTHER_OP;` for each of its files, or as the names alone if it has only one.
macro_rules! ops {
    ($($file:ident: $($op:ident)*;)*) => {
        $(mod $file;)*
        $(pub use self::$file::*;)*
        ops!($($($op)*)*);
    };
    ($($op:ident)*) => {
        pub(crate) const OPS: &[&oparg_runtime::Op] = &[$(&$op),*];
    };
}

mod attention;
mod collective;
mod index;
mod matmul;
mod norm;
mod optim;
mod pointwise;
mod quantize;
mod random;
mod reduce;
mod sort;
mod support;
mod window;

pub use oparg_core::Operand;
use oparg_runtime::Op;
use oparg_tensor::{Result, Tensor};

pub use self::support::elementwise::elementwise;

macro_rules! families {
    ($($family:ident)*) => {
        $(pub use self::$family::*;)*

        /// Every built-in op.
        pub static ALL: &[&Op] = &joined::<{ 0 $(+ $family::OPS.len())* }>(&[$($family::OPS),*]);
    };
}

families!(pointwise reduce norm index sort random quantize optim window matmul attention collective);

const fn joined<const COUNT: usize>(mut lists: &[&[&'static Op]]) -> [&'static Op; COUNT] {
    let mut all = [&ADD; COUNT];
    let mut rest = all.as_mut_slice();
    while let [list, others @ ..] = lists {
        let own;
        (own, rest) = rest.split_at_mut(list.len());
        own.copy_from_slice(list);
        lists = others;
    }
    all
}

/// The built-in op of this name.
pub fn find(name: &str) -> Option<&'static Op> {
    ALL.iter().copied().find(|op| op.name() == name)
}

/// The result of [`Op::run`] for an op that allocated one output.
fn only(outputs: Result<Vec<Tensor>>) -> Result<Tensor> {
    Ok(outputs?.pop().expect("the op has one output"))
}

/// The result of [`Op::run`] for an op that allocated `N` outputs.
fn several<const N: usize>(outputs: Result<Vec<Tensor>>) -> Result<[Tensor; N]> {
    Ok(outputs?.try_into().expect("the op has that many outputs"))
}
