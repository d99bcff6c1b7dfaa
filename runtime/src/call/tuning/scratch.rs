//! Memory that stands in for a call's arguments, and running plans on it.

use std::ops::Range;
use std::time::Duration;

use oparg_tensor::internal::binding;
use oparg_tensor::{DataType, Error, ErrorKind, Geometry, Result, Scalar, Tensor};

use super::Request;
use crate::call::probe::{self, Probe};
use crate::call::{KeyedPlan, debug};
use crate::device::tensor_file::zeroed;
use crate::driver::Direction;
use crate::plan::Site;
use crate::plan::bindings::{Bindings, BoundTensor};
use crate::{Stream, Workspace};

/// Each copy is at the same place as its original within so many bytes.
const ALIGNMENT: usize = 256;
/// NaN in nearly every float type, and -1 as an index.
const POISON: u8 = 0xff;

/// The caller's tensors and scalar inputs.
pub(super) struct Arguments {
    bindings: Bindings,
    /// Whether the addresses name memory.
    pub are_real: bool,
}

impl Arguments {
    /// `None` if the call could not run.
    pub(super) fn of(request: Request<'_, '_>, plan: &KeyedPlan, is_made_up: bool) -> Option<Self> {
        let mut bindings = Bindings::default();
        Probe::gather(0, request.key.device, request.context, &mut probe::Scratch::default(), &mut bindings);
        if is_made_up {
            // A factor of 0 would hide any difference between results.
            for scalar in &mut bindings.scalars {
                *scalar = Scalar::from(1).convert(scalar.dtype()).unwrap_or(*scalar);
            }
        }
        let has_memory = is_made_up || bindings.slots.iter().all(|slot| slot.storage.is_some());
        let can_run = has_memory && plan.derive_scalars(&mut bindings.clone()).is_ok();
        can_run.then_some(Self { bindings, are_real: !is_made_up })
    }
}

/// A tensor of the call, within the block.
pub(super) struct Placed {
    pub geometry: Geometry,
    pub bytes: Range<usize>,
}

pub(super) struct Scratch {
    stream: &'static Stream,
    /// All the tensors.
    block: Tensor,
    /// By slot.
    pub tensors: Vec<Placed>,
    pub first_written: usize,
    /// Each input that an output overwrites, with a copy of how it starts.
    overwritten: Vec<(usize, Tensor)>,
    scalars: Vec<Scalar>,
    workspace: Workspace,
}

/// Places tensors that overlap as they are to each other, and the rest apart. Also gives the size of the whole.
fn lay_out(plan: &KeyedPlan, given: &[BoundTensor]) -> (Vec<Placed>, usize) {
    let size = |slot: usize| plan.geometry(slot).dtype().bytes(plan.geometry(slot).span());
    let (mut addressed, others): (Vec<_>, Vec<_>) =
        (0..plan.slot_count).partition(|&slot| given.get(slot).is_some_and(|own| own.start != own.end));
    addressed.sort_by_key(|&slot| given[slot].start);
    let (mut starts, mut total) = (vec![0; plan.slot_count], 0usize);
    // The caller's addresses below `reach` end at `total` in the block.
    let mut reach = 0;
    for slot in addressed {
        let (start, end) = (given[slot].start as usize, given[slot].end as usize);
        if start >= reach {
            (total, reach) = (total.next_multiple_of(ALIGNMENT) + start % ALIGNMENT, start);
        }
        starts[slot] = total - (reach - start);
        total += end.saturating_sub(reach);
        reach = reach.max(end);
    }
    for slot in others {
        starts[slot] = total.next_multiple_of(ALIGNMENT);
        total = (starts[slot] + size(slot)).min(1 << 62);
    }
    let place = |(slot, start)| Placed { geometry: *plan.geometry(slot), bytes: start..start + size(slot) };
    (starts.into_iter().enumerate().map(place).collect(), total)
}

impl Scratch {
    pub(super) fn new(plan: &KeyedPlan, arguments: &Arguments) -> Result<Self> {
        let (device, first_written) = (plan.device, plan.key.first_written);
        let (tensors, total) = lay_out(plan, &arguments.bindings.slots);
        // The host holds several more copies, and where it is the device, running out ends the process.
        if total > device.info().total_memory / 8 {
            let reason = format!("its tensors take {total} bytes, over an eighth of the device's memory");
            return Err(Error::new(ErrorKind::OutOfMemory, reason));
        }
        let allocate = |bytes: usize| device.uninitialized(Geometry::contiguous(DataType::U8, &[bytes])?);
        let is_overwritten = |&slot: &usize| plan.key.relations.get(slot).is_some_and(|own| own.decode().is_some());
        let overwritten =
            (0..first_written).filter(is_overwritten).map(|slot| Ok((slot, allocate(tensors[slot].bytes.len())?)));
        Ok(Self {
            stream: device.tuning_stream()?,
            block: allocate(total)?,
            overwritten: overwritten.collect::<Result<_>>()?,
            tensors,
            first_written,
            scalars: arguments.bindings.scalars.clone(),
            workspace: Workspace::default(),
        })
    }

    /// Contents for the block that hold the caller's inputs, and zeros elsewhere.
    pub(super) fn copy_inputs(&self, arguments: &Arguments) -> Result<Vec<u8>> {
        let mut image = zeroed(self.block.len())?;
        let inputs = &arguments.bindings.slots[..if arguments.are_real { self.first_written } else { 0 }];
        let streams = inputs.iter().flat_map(|input| &input.storage).fold(0, |bits, own| bits | own.streams());
        self.stream.device.await_quietly(streams);
        for (input, placed) in inputs.iter().zip(&self.tensors) {
            // SAFETY: the range is that of a tensor which the call holds.
            unsafe { self.download(input.start, &mut image[placed.bytes.clone()]) }?;
        }
        Ok(image)
    }

    /// Sets every tensor's contents.
    pub(super) fn load(&self, image: &[u8]) -> Result<()> {
        assert_eq!(image.len(), self.block.len());
        // SAFETY: the block and each copy have these sizes.
        unsafe {
            self.upload(self.address(0), image)?;
            self.overwritten.iter().try_for_each(|(slot, copy)| {
                self.upload(binding(copy).start, &image[self.tensors[*slot].bytes.clone()])
            })
        }
    }

    /// Runs a whole plan on these contents, and gives the bytes of each tensor that it writes.
    pub(super) fn results(&mut self, plan: &KeyedPlan, image: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (bindings, site) = self.bind(plan)?;
        self.load(image)?;
        // What another plan left there could hide a step that this one lacks.
        let poison = vec![POISON; plan.workspace_size.min(4 << 20)];
        for done in (0..plan.workspace_size).step_by(poison.len().max(1)) {
            // SAFETY: the range is within the workspace.
            unsafe {
                self.upload(site.workspace + done as u64, &poison[..poison.len().min(plan.workspace_size - done)])
            }?;
        }
        // SAFETY: `bind` checked the plan against this memory, which outlives the wait.
        self.finish(unsafe { debug::launch_steps(plan, &bindings, site, self.stream, 0..plan.steps.len()) })?;
        let read = |placed: &Placed| {
            let mut bytes = zeroed(placed.bytes.len())?;
            // SAFETY: the range is within the block.
            unsafe { self.download(self.address(placed.bytes.start), &mut bytes) }.map(|()| bytes)
        };
        self.tensors[self.first_written..].iter().map(read).collect()
    }

    /// The time of some steps of a plan, on what was loaded. The steps before them run too, to make what they read.
    pub(super) fn time(&mut self, plan: &KeyedPlan, steps: Range<usize>) -> Result<Duration> {
        let ((bindings, site), stream) = (self.bind(plan)?, self.stream);
        let queue = || {
            for (slot, copy) in &self.overwritten {
                let (to, from) = (self.address(self.tensors[*slot].bytes.start), binding(copy).start);
                // SAFETY: both ranges are this memory's own, and outlive the wait.
                unsafe { plan.device.driver().copy(to, from, copy.len(), Direction::Within, stream.handle) }?;
            }
            // SAFETY: `bind` checked the plan against this memory, which outlives the wait.
            let launch = |steps| unsafe { debug::launch_steps(plan, &bindings, site, stream, steps) };
            launch(0..steps.start)?;
            let start = stream.event()?;
            launch(steps)?;
            Ok((start, stream.event()?))
        };
        let (start, end) = self.finish(queue())?;
        end.elapsed_since(&start)
    }

    /// Makes the workspace fit the plan, which has the key of the one that this was made for.
    fn bind(&mut self, plan: &KeyedPlan) -> Result<(Bindings, Site)> {
        if !(0..plan.slot_count).map(|slot| plan.geometry(slot)).eq(self.tensors.iter().map(|own| &own.geometry)) {
            return Err(Error::invalid("its outputs differ from the default's in their number, dtypes or dims"));
        }
        if self.workspace.size() < plan.workspace_size {
            self.workspace = Workspace::default();
            self.workspace = plan.device.alloc(plan.workspace_size)?;
        }
        let bound = |Placed { bytes, .. }: &Placed| BoundTensor {
            start: self.address(bytes.start),
            end: self.address(bytes.end),
            storage: None,
        };
        let mut bindings = Bindings { slots: self.tensors.iter().map(bound).collect(), scalars: self.scalars.clone() };
        plan.derive_scalars(&mut bindings)?;
        let own = self.workspace.0.iter().chain([&self.block]).chain(self.overwritten.iter().map(|(_, copy)| copy));
        own.flat_map(|tensor| &binding(tensor).storage).for_each(|storage| storage.stamp(self.stream.track.bit));
        Ok((bindings, Site { workspace: self.workspace.address(), faults: self.stream.track.faults.address() }))
    }

    /// Waits for the stream, even after a failure, and reports what its kernels did.
    fn finish<T>(&self, queued: Result<T>) -> Result<T> {
        let waited = self.stream.device.driver().synchronize(self.stream.handle);
        let faults = self.stream.track.faults.take_own();
        queued.and_then(|value| waited.and(faults).map(|()| value))
    }

    fn address(&self, offset: usize) -> u64 {
        binding(&self.block).start + offset as u64
    }

    /// # Safety
    /// The device's range is valid.
    unsafe fn upload(&self, to: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(to, bytes.as_ptr().expose_provenance() as u64, bytes.len(), Direction::ToDevice) }
    }

    /// # Safety
    /// The device's range is valid.
    unsafe fn download(&self, from: u64, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(bytes.as_mut_ptr().expose_provenance() as u64, from, bytes.len(), Direction::ToHost) }
    }

    /// # Safety
    /// Both ranges are valid and apart.
    unsafe fn transfer(&self, to: u64, from: u64, bytes: usize, direction: Direction) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's ranges outlive the wait.
        self.finish(unsafe { self.stream.device.driver().copy(to, from, bytes, direction, self.stream.handle) })
    }
}
