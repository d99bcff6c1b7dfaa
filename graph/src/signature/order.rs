//! Each tensor is written at most once, and before it is read.

use super::error::Value::{Name, Number, Text};
use super::error::refuse;
use super::{MAX_OPS, Op, Signature, SignatureError, same};

impl Signature<'_, '_> {
    pub(super) const fn check_order(&self) -> Result<(), SignatureError> {
        let ops = self.ops;
        each!(second in 0..ops.len() => {
            each!(first in 0..second => {
                if same(ops[first].output(), ops[second].output()) {
                    return refuse(
                        "a tensor has one writer, but ops {} and {} both write tensor {}",
                        &[Number(first), Number(second), Name(ops[first].output())],
                    );
                }
            });
        });
        each!(reader in 0..ops.len() => {
            each!(writer in reader..ops.len() => {
                let name = ops[writer].output();
                if self.reads(&ops[reader], name) {
                    if self.feeds(reader, writer) {
                        return refuse("ops must not form a cycle, but tensor {} depends on itself", &[Name(name)]);
                    }
                    return refuse(
                        "op {} ({}) reads tensor {} before op {} writes it: list ops in the order that they run",
                        &[Number(reader), Text(ops[reader].kind().name()), Name(name), Number(writer)],
                    );
                }
            });
        });
        Ok(())
    }

    /// An op that reads a quantized tensor reads its scales too.
    const fn reads(&self, op: &Op<'_>, name: &str) -> bool {
        each!(position in 0..op.inputs().len() => {
            let input = op.inputs()[position];
            if same(input, name) {
                return true;
            }
            if let Some(index) = position!(self.overrides, input)
                && let Some(quantization) = self.overrides[index].quantization
                && same(quantization.scale, name)
            {
                return true;
            }
        });
        false
    }

    /// Whether op `to` is op `from`, or depends on its output.
    const fn feeds(&self, from: usize, to: usize) -> bool {
        let mut reached = [false; MAX_OPS];
        let mut pending = [from; MAX_OPS];
        let mut pending_count = 1;
        reached[from] = true;
        while pending_count > 0 {
            pending_count -= 1;
            let name = self.ops[pending[pending_count]].output();
            each!(reader in 0..self.ops.len() => {
                if !reached[reader] && self.reads(&self.ops[reader], name) {
                    reached[reader] = true;
                    pending[pending_count] = reader;
                    pending_count += 1;
                }
            });
        }
        reached[to]
    }
}
