//! A group of pointwise nodes as one kernel.
//!
//! The code holds only the formulas, positions and dtypes. Names and numbers from a graph never enter it.

use std::collections::HashMap;
use std::fmt::Write;

use oparg_core::{Group, OpArg, OpArgContext};
use oparg_ops::elementwise;
use oparg_tensor::{DataType, Error, Result, Scalar, ScalarRef};

use super::operands::Input;
use super::{Lower, Lowering};
use crate::node::Pointwise;
use crate::run::fuse::{compute_type, dtype_of};
use crate::{Operation, Uid};

impl Lower for Pointwise {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        lower(cx, cx.graph.writer(self.out_0).as_slice(), &[self.out_0])
    }
}

/// The one type that a kernel's operands pass through, given its nodes' compute types and its tensors' dtypes.
pub(crate) fn carrier(
    mut computes: impl Iterator<Item = DataType> + Clone,
    dtypes: impl Iterator<Item = DataType>,
) -> Option<DataType> {
    let first = computes.clone().next()?;
    let is_in_f64 = |dtype: DataType| !dtype.is_integer() || dtype.bits() < 64;
    if computes.clone().all(|compute| compute == first) {
        return Some(first);
    }
    (computes.all(is_in_f64) && { dtypes }.all(is_in_f64)).then_some(DataType::F64)
}

/// Adds the kernel of these nodes, which are in order. It writes the results in `stored`.
pub(crate) fn lower(cx: &mut Lowering, nodes: &[usize], stored: &[Uid]) -> Result<()> {
    let graph = cx.graph;
    let computes = nodes.iter().map(|&node| compute_type(graph, &graph.nodes[node]));
    let carrier = carrier(computes.clone(), std::iter::empty());
    let carrier = carrier.ok_or_else(|| Error::invalid("no one type can hold the values of these nodes"))?;
    let outputs = stored
        .iter()
        .map(|&uid| cx.write_as(uid, unpacked(dtype_of(graph, uid), carrier)))
        .collect::<Result<Vec<_>>>()?;
    let mut kernel = Kernel { cx, carrier, inputs: Vec::new(), axes: Vec::new(), values: HashMap::new() };

    let mut body = String::new();
    for (index, (&position, compute)) in nodes.iter().zip(computes).enumerate() {
        if let Operation::Pointwise(node) = &graph.nodes[position].operation {
            body += &kernel.statement(index, node, compute)?;
        }
    }
    for (index, uid) in stored.iter().enumerate() {
        _ = write!(body, "y[{index}] = oparg::cast<T>({});", kernel.values[uid].exact);
    }
    let fast = outputs.iter().all(|output| matches!(output.dtype(), DataType::F16 | DataType::BF16));
    let along = kernel.inputs.len();
    let code = format!("[[maybe_unused]] constexpr int fast = {fast}, along = {along}; {body}");

    let mut context = OpArgContext::default();
    kernel.inputs.iter().try_for_each(|input| context.push(Group::Input, input.arg()))?;
    kernel.axes.iter().try_for_each(|axis| context.push(Group::Attr, OpArg::new(axis)))?;
    outputs.iter().try_for_each(|output| context.push(Group::Output, OpArg::new(output)))?;
    // SAFETY: the code is arithmetic on `x` and `y`, within their sizes. No output of a graph overlaps an input.
    unsafe { elementwise(kernel.cx.plan, &code, carrier, &context) }
}

/// A tensor's element, as C++.
struct Value {
    /// In the tensor's dtype, or in a type that converts as that would.
    rounded: String,
    /// What to store, which rounds it.
    exact: String,
}

struct Kernel<'c, 'a> {
    cx: &'c mut Lowering<'a>,
    carrier: DataType,
    inputs: Vec<Input>,
    axes: Vec<i64>,
    values: HashMap<Uid, Value>,
}

/// The kernel moves whole bytes, so packed dtypes are cast on their way.
fn unpacked(dtype: DataType, carrier: DataType) -> DataType {
    if dtype.bits() < 8 { carrier } else { dtype }
}

fn cpp(dtype: DataType) -> String {
    format!("oparg::TypeOf<{}>", dtype as u32)
}

impl Kernel<'_, '_> {
    fn statement(&mut self, index: usize, node: &Pointwise, compute: DataType) -> Result<String> {
        let result = self.cx.geometry(node.out_0)?;
        let mut names = Vec::new();
        if let Some(axis) = node.index_axis() {
            names.push(("a".to_owned(), format!("x[along + {}]", self.axes.len())));
            // Counted from the end, it is the same axis of a larger output.
            self.axes.push(result.axis(axis)? as i64 - result.rank() as i64);
        } else {
            for (name, uid) in ["a", "b", "c"].into_iter().zip([Some(node.in_0), node.in_1, node.in_2]) {
                names.extend(uid.map(|uid| self.read(uid)).transpose()?.map(|value| (name.to_owned(), value)));
            }
        }
        for (at, setting) in node.settings().into_iter().enumerate() {
            let setting = self.cx.plan.derive_scalar(DataType::F32, &[], move |_| Ok(setting.into()))?;
            names.push((format!("p{at}"), self.pass_scalar(setting)?));
        }

        let declare = |(name, value): &(String, String)| format!("const C {name} = oparg::cast<C>({value}); ");
        let (declarations, c): (String, _) = (names.iter().map(declare).collect(), cpp(compute));
        let formula = node.formula(!compute.is_float());
        let rounded = format!("as_stored<{}>(v{index})", cpp(result.dtype()));
        // In a kernel that carries a wider type, the value is rounded here: a later cast would saturate an integer that
        // should wrap.
        let exact = if compute == self.carrier { format!("v{index}") } else { rounded.clone() };
        self.values.insert(node.out_0, Value { rounded, exact });
        Ok(format!("{c} v{index}; {{ using C = {c}; {declarations}v{index} = C({formula}); }} "))
    }

    fn read(&mut self, uid: Uid) -> Result<String> {
        if !self.values.contains_key(&uid) {
            let dtype = dtype_of(self.cx.graph, uid);
            let passed = match self.cx.scalar(uid)? {
                Some(scalar) => self.pass_scalar(scalar)?,
                None => {
                    self.inputs.push(Some(self.cx.read_as(uid, unpacked(dtype, self.carrier))?).into());
                    format!("x[{}]", self.inputs.len() - 1)
                }
            };
            let is_widened = self.carrier == DataType::F64 && dtype.is_integer() && (8..64).contains(&dtype.bits());
            let rounded = if is_widened { format!("oparg::cast<{}>({passed})", cpp(dtype)) } else { passed.clone() };
            self.values.insert(uid, Value { rounded, exact: passed });
        }
        Ok(self.values[&uid].rounded.clone())
    }

    fn pass_scalar(&mut self, scalar: ScalarRef) -> Result<String> {
        let to = self.carrier;
        let passed = match to.is_float() || scalar.dtype() == to {
            true => scalar,
            false => self.cx.plan.derive_scalar(to, &[scalar], move |given| as_integer(given[0], to))?,
        };
        self.inputs.push(Input::Scalar(passed));
        Ok(format!("x[{}]", self.inputs.len() - 1))
    }
}

/// What a kernel's cast to an integer or to bool gives: a float saturates, and an integer wraps.
fn as_integer(value: Scalar, to: DataType) -> Result<Scalar> {
    if to == DataType::Bool {
        return Ok((value.to_f64() != 0.0).into());
    }
    let low = if to.is_signed_integer() { -1i128 << (to.bits() - 1) } else { 0 };
    let count = 1i128 << to.bits();
    let whole = if value.dtype().is_float() {
        (value.to_f64() as i128).clamp(low, low + count - 1)
    } else {
        let whole = value.get::<i64>().map(i128::from).or_else(|_| value.get::<u64>().map(i128::from))?;
        (whole - low).rem_euclid(count) + low
    };
    Ok(if whole < 0 { Scalar::from(whole as i64) } else { Scalar::from(whole as u64) })
}
