//! From what a signature says to every tensor's dtype, rank and layout.

use oparg_tensor::{DataType, MAX_RANK};

use super::error::Value::{Name, Number, Text};
use super::error::refuse;
use super::{
    Layout, MAX_OPS, MAX_SCALARS, MAX_TENSORS, Op, OpKind, Override, Quantization, Resolved, Signature, SignatureError,
    TensorSpec,
};

type Result<T = ()> = std::result::Result<T, SignatureError>;

impl<'a> Signature<'_, 'a> {
    /// Resolves it, for a `const` item, where a bad signature fails the build.
    ///
    /// # Panics
    /// With the message of [`Signature::try_resolve`]'s error. Use that for signatures made at run time.
    #[track_caller]
    pub const fn resolve(&self) -> Resolved<'a> {
        match self.try_resolve() {
            Ok(resolved) => resolved,
            Err(error) => error.raise(),
        }
    }

    /// Gives every tensor its index, dtype, rank and layout, or says which rule is broken.
    pub const fn try_resolve(&self) -> Result<Resolved<'a>> {
        attempt!(self.check_ops());
        attempt!(self.check_scalars());
        attempt!(self.check_overrides());
        attempt!(self.check_order());

        let mut table = Table { tensors: [Override::new(""); MAX_TENSORS], len: 0 };
        each!(index in 0..self.ops.len() => { attempt!(table.register(&self.ops[index])) });
        while attempt!(table.propagate(self.ops)) {}
        each!(index in 0..self.overrides.len() => { attempt!(table.replace(&self.overrides[index])) });
        // After every override, so that their order does not decide whether a scale tensor is accepted.
        each!(index in 0..table.len => {
            if let Override { name, quantization: Some(quantization), .. } = table.tensors[index] {
                attempt!(table.describe_scales(name, quantization));
            }
        });

        let mut resolved = Resolved::without_tensors(self.ops, self.scalars);
        each!(index in 0..table.len => { resolved.push(attempt!(complete(table.tensors[index], self.dtype))) });
        Ok(resolved)
    }

    const fn check_ops(&self) -> Result {
        if self.ops.len() > MAX_OPS {
            return refuse(
                "the limit is {} ops, but there are {}: the first past it writes tensor {}",
                &[Number(MAX_OPS), Number(self.ops.len()), Name(self.ops[MAX_OPS].output())],
            );
        }
        each!(index in 0..self.ops.len() => {
            let op = &self.ops[index];
            each!(position in 0..op.tensors().len() => {
                if op.tensors()[position].is_empty() {
                    return refuse(
                        "a tensor needs a name, but the {} of op {} ({}) has an empty one",
                        &[Text(op.role(position)), Number(index), Text(op.kind().name())],
                    );
                }
            });
            if let OpKind::Scale { scalar } = op.kind()
                && position!(self.scalars, scalar).is_none()
            {
                return refuse(
                    "the Scale that writes tensor {} needs scalar {}, which is not declared",
                    &[Name(op.output()), Name(scalar)],
                );
            }
        });
        Ok(())
    }

    const fn check_scalars(&self) -> Result {
        if self.scalars.len() > MAX_SCALARS {
            return refuse(
                "the limit is {} scalars, but there are {}: the first past it is {}",
                &[Number(MAX_SCALARS), Number(self.scalars.len()), Name(self.scalars[MAX_SCALARS].name)],
            );
        }
        each!(index in 0..self.scalars.len() => {
            let name = self.scalars[index].name;
            if name.is_empty() {
                return refuse("a scalar needs a name, but scalar {} has an empty one", &[Number(index)]);
            }
            if position!(self.scalars.split_at(index).0, name).is_some() {
                return refuse("scalar {} is declared twice", &[Name(name)]);
            }
        });
        Ok(())
    }

    const fn check_overrides(&self) -> Result {
        each!(index in 0..self.overrides.len() => {
            let Override { name, rank, quantization, .. } = self.overrides[index];
            if name.is_empty() {
                return refuse("an override must name its tensor, but override {} has an empty name", &[Number(index)]);
            }
            if position!(self.overrides.split_at(index).0, name).is_some() {
                return refuse("tensor {} has two overrides: merge them into one", &[Name(name)]);
            }
            // No two overrides name one tensor, so there are at least as many tensors as overrides.
            if index == MAX_TENSORS {
                return too_many_tensors(name);
            }
            if let Some(rank) = rank
                && rank > MAX_RANK
            {
                return refuse(
                    "the limit is rank {}, but tensor {} has rank {}",
                    &[Number(MAX_RANK), Name(name), Number(rank)],
                );
            }
            if let Some(quantization) = quantization {
                if quantization.scale.is_empty() {
                    return refuse("tensor {} is quantized, but its scale tensor has an empty name", &[Name(name)]);
                }
                if quantization.group_size == 0 {
                    return refuse("a group size is at least 1, but that of tensor {} is 0", &[Name(name)]);
                }
            }
        });
        Ok(())
    }
}

const fn too_many_tensors<T>(name: &str) -> Result<T> {
    refuse("the limit is {} tensors, and tensor {} is past it", &[Number(MAX_TENSORS), Name(name)])
}

const fn complete(known: Override<'_>, default_dtype: Option<DataType>) -> Result<TensorSpec<'_>> {
    let ((Some(dtype), _) | (None, Some(dtype))) = (known.dtype, default_dtype) else {
        return refuse(
            "tensor {} has no dtype: give it one in an override, or give the signature one",
            &[Name(known.name)],
        );
    };
    Ok(TensorSpec {
        name: known.name,
        dtype,
        rank: if let Some(rank) = known.rank { rank } else { 0 },
        layout: if let Some(layout) = known.layout { layout } else { Layout::Auto },
        quantization: known.quantization,
    })
}

/// What is known of each tensor so far, in the order first seen.
struct Table<'a> {
    tensors: [Override<'a>; MAX_TENSORS],
    len: usize,
}

impl<'a> Table<'a> {
    /// The tensor of this name, which is appended if it is new.
    const fn entry(&mut self, name: &'a str) -> Result<&mut Override<'a>> {
        if let Some(index) = position!(self.tensors.split_at(self.len).0, name) {
            return Ok(&mut self.tensors[index]);
        }
        if self.len == MAX_TENSORS {
            return too_many_tensors(name);
        }
        self.tensors[self.len].name = name;
        self.len += 1;
        Ok(&mut self.tensors[self.len - 1])
    }

    const fn register(&mut self, op: &Op<'a>) -> Result {
        const GEMM_LAYOUTS: [Layout; 3] = [Layout::RowMajor, Layout::ColumnMajor, Layout::RowMajor];
        each!(position in 0..op.tensors().len() => {
            let tensor = attempt!(self.entry(op.tensors()[position]));
            if let OpKind::Gemm { .. } = op.kind() {
                attempt!(imply(tensor, 2, GEMM_LAYOUTS[position], Cause::op(op)));
            }
        });
        Ok(())
    }

    /// One pass over the ops. Returns whether it learned anything.
    const fn propagate(&mut self, ops: &[Op<'a>]) -> Result<bool> {
        let mut changed = false;
        each!(index in 0..ops.len() => {
            let op = &ops[index];
            if !matches!(op.kind(), OpKind::Gemm { .. }) {
                changed |= attempt!(self.propagate_through(op));
            }
        });
        Ok(changed)
    }

    const fn propagate_through(&mut self, op: &Op<'a>) -> Result<bool> {
        let names = op.tensors();
        let mut changed = false;
        each!(source in 0..names.len() => {
            // Ops imply a rank and a layout together.
            if let Override { rank: Some(rank), layout: Some(layout), .. } = *attempt!(self.entry(names[source])) {
                each!(target in 0..names.len() => {
                    changed |= attempt!(imply(attempt!(self.entry(names[target])), rank, layout, Cause::op(op)));
                });
                break;
            }
        });
        Ok(changed)
    }

    const fn replace(&mut self, given: &Override<'a>) -> Result {
        let tensor = attempt!(self.entry(given.name));
        *tensor = Override {
            rank: if given.rank.is_some() { given.rank } else { tensor.rank },
            layout: if given.layout.is_some() { given.layout } else { tensor.layout },
            ..*given
        };
        if let Some(quantization) = given.quantization {
            attempt!(self.entry(quantization.scale));
        }
        Ok(())
    }

    const fn describe_scales(&mut self, quantized: &str, quantization: Quantization<'a>) -> Result {
        let scales = attempt!(self.entry(quantization.scale));
        if scales.quantization.is_some() {
            return refuse(
                "tensor {} holds the scales of tensor {}, so it must not be quantized itself",
                &[Name(scales.name), Name(quantized)],
            );
        }
        if let Some(dtype) = scales.dtype
            && dtype as u8 != quantization.scale_dtype as u8
        {
            return refuse(
                "conflicting dtypes: scale tensor {} is {}, but the quantization of {} needs {}",
                &[Name(scales.name), Text(dtype.name()), Name(quantized), Text(quantization.scale_dtype.name())],
            );
        }
        scales.dtype = Some(quantization.scale_dtype);
        attempt!(imply(scales, 2, Layout::RowMajor, Cause { what: "quantization", link: "of", tensor: quantized }));
        Ok(())
    }
}

/// What implies a rank and a layout, in a message's words.
struct Cause<'a> {
    what: &'static str,
    link: &'static str,
    tensor: &'a str,
}

impl<'a> Cause<'a> {
    const fn op(op: &Op<'a>) -> Self {
        Self { what: op.kind().name(), link: "that writes", tensor: op.output() }
    }
}

/// Fills in what is unknown, and refuses what differs. Returns whether anything was unknown.
const fn imply(tensor: &mut Override<'_>, rank: usize, layout: Layout, cause: Cause<'_>) -> Result<bool> {
    let name = Name(tensor.name);
    let what = Text(cause.what);
    let link = Text(cause.link);
    let other = Name(cause.tensor);
    if let Some(known) = tensor.rank
        && known != rank
    {
        return refuse(
            "conflicting ranks: tensor {} has rank {}, but the {} {} {} needs rank {}",
            &[name, Number(known), what, link, other, Number(rank)],
        );
    }
    if let Some(known @ (Layout::RowMajor | Layout::ColumnMajor)) = tensor.layout
        && known as u8 != layout as u8
    {
        return refuse(
            "conflicting layouts: tensor {} is {}, but the {} {} {} needs it {}",
            &[name, Text(known.name()), what, link, other, Text(layout.name())],
        );
    }
    let learned = tensor.rank.is_none() || tensor.layout.is_none();
    tensor.rank = Some(rank);
    tensor.layout = Some(layout);
    Ok(learned)
}
