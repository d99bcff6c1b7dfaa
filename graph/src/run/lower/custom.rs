//! Nodes that run an op of the user's.

use oparg_core::{Group, OpArg, OpArgContext};
use oparg_runtime::{Op, Param, ParamKind};
use oparg_tensor::{Error, ErrorKind, Result};

use super::operands::Input;
use super::{Lower, Lowering};
use crate::node::CustomOp;
use crate::run::RunOptions;
use crate::text::{listed, quoted};

fn in_group(op: &Op, group: Group) -> Vec<&Param> {
    op.parameters().iter().filter(|param| param.group() == group).collect()
}

fn is_one_list(params: &[&Param]) -> bool {
    matches!(params, [only] if only.kind() == ParamKind::Tensors)
}

/// The op that is registered for the node, if it can take the node's tensors and bytes.
pub(crate) fn find(node: &CustomOp, options: &RunOptions) -> Result<&'static Op> {
    let refuse = |message: String| Err(Error::new(ErrorKind::Unsupported, message));
    let id = quoted(&node.id);
    let Some(&op) = options.custom_ops.get(&node.id) else {
        let known = listed(options.custom_ops.keys().map(String::as_str));
        return refuse(format!("no op is registered for the custom op {id}; the known ids are {known}"));
    };
    let name = op.name();
    for (group, count) in [(Group::Input, node.inputs.len()), (Group::Output, node.outputs.len())] {
        let params = in_group(op, group);
        let needed = params.iter().rposition(|param| !param.is_optional()).map_or(0, |last| last + 1);
        if !is_one_list(&params) && !(needed..=params.len()).contains(&count) {
            let params: Vec<_> = params.iter().map(ToString::to_string).collect();
            return refuse(format!("{id} has {count} {group} tensors, but `{name}` takes [{}]", params.join(", ")));
        }
    }
    if !node.data.is_empty() && !takes_bytes(op) {
        return refuse(format!(
            "{id} has {} bytes, but the first attribute of `{name}` is not `Bytes`",
            node.data.len()
        ));
    }
    Ok(op)
}

fn takes_bytes(op: &Op) -> bool {
    in_group(op, Group::Attr).first().is_some_and(|param| param.kind() == ParamKind::Bytes)
}

impl Lower for CustomOp {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let op = find(self, cx.options)?;
        let input_params = in_group(op, Group::Input);
        let output_params = in_group(op, Group::Output);
        let mut inputs = Vec::new();
        for (index, &uid) in self.inputs.iter().enumerate() {
            let kind = input_params.get(index).map(|param| param.kind());
            let takes_scalar = matches!(kind, Some(ParamKind::Scalar | ParamKind::TensorOrScalar));
            let scalar = if takes_scalar { cx.scalar(uid)? } else { None };
            inputs.push(if let Some(scalar) = scalar { Input::Scalar(scalar) } else { Some(cx.tensor(uid)?).into() });
        }
        let tensor = |input: &Input| if let Input::Tensor(tensor) = input { *tensor } else { None };
        let listed_inputs: Vec<_> = inputs.iter().filter_map(tensor).collect();
        let outputs = self.outputs.iter().map(|&uid| cx.tensor(uid)).collect::<Result<Vec<_>>>()?;

        let mut context = OpArgContext::default();
        if is_one_list(&input_params) {
            context.push(Group::Input, OpArg::new(&listed_inputs[..]))?;
        } else {
            inputs.iter().try_for_each(|input| context.push(Group::Input, input.arg()))?;
        }
        if is_one_list(&output_params) {
            context.push(Group::Output, OpArg::new(&outputs[..]))?;
        } else {
            outputs.iter().try_for_each(|output| context.push(Group::Output, OpArg::new(output)))?;
        }
        if takes_bytes(op) {
            context.push(Group::Attr, OpArg::new(&self.data[..]))?;
        }
        cx.plan.call(op, &context).map(drop)
    }
}
