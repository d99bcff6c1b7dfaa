//! Values that a kernel reads through a pointer: tables of pointers, lists of numbers, and structs.
//!
//! They are *staged*: launches that take them as parameters write them to the workspace first. So their addresses
//! and scalars are patched as any others are, and calls on different streams share no memory.

use oparg_core::Group;
use oparg_core::internal::{Numbers, StandIns};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use super::packer::{Packer, check_size};
use crate::Kernel;
use crate::compile::signature::{Pointee, Target};
use crate::plan::{Action, Patch, Source};

static UPLOAD: Kernel = Kernel::hip("upload", include_str!("upload.hip"));

/// The 8-byte words that the small and the large variant of [`UPLOAD`] take.
const CAPACITIES: [usize; 2] = [32, 496];
/// A patch has 16 bits for its place.
const MAX_BYTES: usize = 1 << 16;

impl Packer<'_> {
    /// Adds the steps that write `size` bytes, as `fill` packs them, to a new temporary.
    pub(super) fn stage(&mut self, size: usize, fill: impl FnOnce(&mut Packer<'_>) -> Result<()>) -> Result<TensorRef> {
        if size > MAX_BYTES {
            return Err(Error::invalid(format!("it takes {size} bytes, over the limit of {MAX_BYTES}: pass a tensor")));
        }
        let own_uses = self.first_use..self.planner.annotations.next_use();
        let mut staged = Packer::new(self.planner, size.next_multiple_of(8));
        fill(&mut staged)?;
        let temporary = staged.upload()?;
        let reached: Vec<_> = staged.temporaries().collect();
        self.reached.get_or_insert_default().extend(reached);
        // A step's uses must follow one another.
        self.first_use = self.planner.annotations.next_use();
        own_uses.for_each(|index| self.planner.annotations.repeat_use(index));
        Ok(temporary)
    }

    /// As [`Packer::stage`], and writes the temporary's address at `at`.
    pub(super) fn stage_at(
        &mut self,
        at: usize,
        size: usize,
        fill: impl FnOnce(&mut Packer<'_>) -> Result<()>,
    ) -> Result<()> {
        let temporary = self.stage(size, fill)?;
        self.address(at, Group::Workspace, &temporary)
    }

    fn upload(&mut self) -> Result<TensorRef> {
        let words = self.bytes.len() / 8;
        let capacity = CAPACITIES[usize::from(words > CAPACITIES[0])];
        let function = self.planner.function(&UPLOAD.instantiate(capacity))?;
        let temporary = self.planner.temporary(DataType::U64, &[words])?;
        for (start, part) in (0..).step_by(8 * capacity).zip(self.bytes.chunks(8 * capacity)) {
            let (launch, _) = self.planner.grid_for(part.len() / 8).check(&function, self.planner.device)?;
            let mut step = Packer::new(self.planner, function.bytes);
            step.bytes[..part.len()].copy_from_slice(part);
            step.number(8 * capacity, (part.len() as i32 / 8).into(), DataType::I32)?;
            let mut uses = self.first_use..;
            for patch in &self.patches {
                let own_use = (patch.source != Source::Scalar).then(|| uses.next()).flatten();
                let Some(at) = usize::from(patch.at).checked_sub(start).filter(|&at| at < part.len()) else { continue };
                let width = match patch.source {
                    Source::Scalar => step.planner.scalar_dtypes[patch.index as usize].bytes(1),
                    _ => 8,
                };
                // Only a packed struct can have a value that two steps would share.
                if at + width > part.len() {
                    return Err(Error::invalid("a field of a packed struct this large cannot vary from call to call"));
                }
                step.patches.push(Patch { at: at as u16, ..*patch });
                own_use.into_iter().for_each(|index| step.planner.annotations.repeat_use(index));
            }
            let target = temporary.narrow(0, start / 8, part.len() / 8)?;
            step.address(function.parameters[1].offset, Group::Workspace, &target)?;
            step.finish(Action::Launch(launch, function.clone()));
        }
        Ok(temporary)
    }

    /// Every temporary whose address it holds, itself or in what it has staged.
    fn temporaries(&self) -> impl Iterator<Item = u32> {
        let own = self.patches.iter().filter(|patch| patch.source == Source::Workspace).map(|patch| patch.index);
        own.chain(self.reached.iter().flatten().copied())
    }

    /// Staging has added steps since its temporaries were marked as used.
    pub(super) fn keep_temporaries_until_now(&mut self) {
        let now = self.planner.steps.len();
        for index in self.temporaries().collect::<Vec<_>>() {
            if let Some((_, last)) = &mut self.planner.temporaries[index as usize].steps {
                *last = now;
            }
        }
    }

    pub(super) fn table(&mut self, at: usize, target: Target, group: Group, list: StandIns<'_>) -> Result<()> {
        self.stage_at(at, 8 * list.iter().len(), |table| {
            let mut present = list.iter().enumerate().filter_map(|(index, tensor)| Some((index, tensor?)));
            present.try_for_each(|(index, tensor)| table.pointer(8 * index, target, group, tensor))
        })
    }

    pub(super) fn pointer_to_numbers(
        &mut self,
        at: usize,
        to: Target,
        given: DataType,
        list: Numbers<'_>,
    ) -> Result<()> {
        let (Pointee::Of(dtype) | Pointee::Struct { holds: Some(dtype), .. }) = to.pointee else {
            return Err(Error::invalid("it does not say what type the list's numbers should have: pass bytes"));
        };
        self.stage_at(at, dtype.bytes(list.iter(given).len()), |staged| staged.numbers(0, dtype, given, list))
    }

    pub(super) fn pointer_to_bytes(&mut self, at: usize, to: Target, bytes: &[u8]) -> Result<()> {
        match to.pointee {
            Pointee::Struct { size, .. } if size != 0 && !bytes.len().is_multiple_of(size) => {
                check_size(bytes.len(), size)
            }
            Pointee::Of(_) => Err(Error::invalid("it cannot take the bytes given")),
            _ => self.stage_at(at, bytes.len(), |staged| {
                staged.bytes[..bytes.len()].copy_from_slice(bytes);
                Ok(())
            }),
        }
    }
}
