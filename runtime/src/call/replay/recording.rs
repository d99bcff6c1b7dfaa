use std::fmt;
use std::sync::Mutex;

use oparg_tensor::internal::binding;
use oparg_tensor::{Error, Result, Tensor};
use smallvec::SmallVec;

use super::{Call, RecordedCall, Replay, flush_before, launch_each, mark_rebound, recorded};
use crate::call::executor::check_workspace;
use crate::call::key::TensorKey;
use crate::call::tuning::{Purpose, planning_for};
use crate::device::stream::Role;
use crate::plan::Site;
use crate::plan::bindings::{Bindings, BoundTensor};
use crate::plan::overlap;
use crate::plan::view_index::ViewIndex;
use crate::{Device, Stream};

/// A sequence of op calls that replays as one driver graph, or as a plain list where there are none.
///
/// It keeps alive every tensor and workspace that it uses. Scalars keep their recorded values, so
/// pass what must change between replays as a one-element tensor.
pub struct Recording {
    device: Device,
    /// It names the kernels that the calls keep loaded, so it is dropped first.
    replay: Option<Replay>,
    calls: Vec<RecordedCall>,
    /// The bits of the streams that all its memory is known to be stamped with.
    stamped: u64,
}

impl Stream {
    /// Records the calls that `calls` executes on the stream it is lent. None of them runs until a replay.
    pub fn record(&self, calls: impl FnOnce(&Stream) -> Result<()>) -> Result<Recording> {
        let recorder = Stream {
            device: self.device,
            handle: self.handle,
            track: self.track.clone(),
            role: Role::Recorder(Box::<Mutex<Vec<RecordedCall>>>::default()),
        };
        planning_for(Purpose::Recording, || calls(&recorder))?;
        let Role::Recorder(calls) = &recorder.role else { unreachable!("it was made as a recorder") };
        let (calls, faults) = (std::mem::take(&mut *recorded(calls.as_ref())), self.track.faults.address());
        // SAFETY: `execute` admitted each call before it recorded it.
        let replay = unsafe { Replay::capture(self.device, sited(&calls, faults)) }?;
        Ok(Recording { device: self.device, calls, replay, stamped: 0 })
    }
}

fn sited(calls: &[RecordedCall], faults: u64) -> impl Iterator<Item = Call<'_>> + Clone {
    calls.iter().map(move |call| (&*call.plan, &call.bindings, Site { workspace: call.workspace.address(), faults }))
}

impl Recording {
    /// Queues all the calls on a stream of the same device.
    pub fn replay(&mut self, stream: &Stream) -> Result<()> {
        if stream.device != self.device {
            return Err(Error::invalid(format!(
                "the stream is on {}, but the recording is for {}",
                stream.device, self.device
            )));
        }
        if let Role::Recorder(outer) = &stream.role {
            recorded(outer.as_ref()).extend(self.calls.iter().cloned());
            return Ok(());
        }
        let (bit, faults) = (stream.track.bit, stream.track.faults.address());
        if self.stamped & bit == 0 {
            for call in &self.calls {
                let tensors = call.bindings.slots.iter().map(|slot| &slot.storage);
                tensors
                    .chain(call.workspace.0.iter().map(|tensor| &binding(tensor).storage))
                    .flatten()
                    .for_each(|storage| storage.stamp(bit));
            }
            self.stamped |= bit;
        }
        flush_before(sited(&self.calls, faults), stream);
        // SAFETY: each call was checked when it was recorded or rebound, and its memory is stamped.
        unsafe {
            match &mut self.replay {
                Some(replay) => replay.run(sited(&self.calls, faults), Site { workspace: 0, faults }, stream),
                None => launch_each(sited(&self.calls, faults), stream),
            }
        }
    }

    /// For each pair `(old, new)`, makes every use of `old` a use of `new`, all at once. If `old` has
    /// no gaps, the views within it move along. `new` must match `old` in dtype, dims, strides and
    /// alignment, and no call may gain or lose an overlap. After an error nothing has changed.
    pub fn rebind(&mut self, moves: &[(&Tensor, &Tensor)]) -> Result<()> {
        for (index, &(old, new)) in moves.iter().enumerate() {
            self.check_move(old, new).map_err(|error| error.context(format_args!("rebinding pair {index}")))?;
        }
        let mut old_tensors = ViewIndex::default();
        old_tensors.fill(0..moves.len(), |pair| (binding(moves[pair].0).start, moves[pair].0.geometry()));
        let mut used = vec![false; moves.len()];
        let mut rebound = Vec::new();
        for (index, call) in self.calls.iter().enumerate() {
            let moved = call
                .moved(moves, &old_tensors, &mut used)
                .map_err(|error| error.context(format_args!("recorded call {index}")))?;
            rebound.extend(moved.map(|bindings| (index, bindings)));
        }
        if let Some(index) = (0..moves.len()).find(|&index| !used[index] && !moves[index].0.is_empty()) {
            return Err(Error::invalid(format!(
                "rebinding pair {index}: the recording does not use {:?}",
                moves[index].0
            )));
        }
        rebound.into_iter().for_each(|(index, bindings)| self.calls[index].bindings = bindings);
        mark_rebound(&mut self.replay);
        self.stamped = 0;
        Ok(())
    }

    fn check_move(&self, old: &Tensor, new: &Tensor) -> Result<()> {
        if let Some(stranger) = [old, new].into_iter().find(|tensor| binding(tensor).device != self.device.id()) {
            return Err(Error::invalid(format!("{stranger:?} is not on {}", self.device)));
        }
        if old.geometry() != new.geometry() {
            return Err(Error::invalid(format!(
                "the geometry would change from {:?} to {:?}",
                old.geometry(),
                new.geometry()
            )));
        }
        Ok(())
    }
}

impl RecordedCall {
    /// Its bindings after the moves, if any of them concerns it.
    fn moved(
        &self,
        moves: &[(&Tensor, &Tensor)],
        old_tensors: &ViewIndex,
        used: &mut [bool],
    ) -> Result<Option<Bindings>> {
        let (plan, key) = (&*self.plan, &self.plan.key);
        let mut changed: Option<Bindings> = None;
        for (index, slot) in self.bindings.slots.iter().enumerate().filter(|(_, slot)| slot.start != slot.end) {
            let (geometry, mut matches) = (plan.geometry(index), 0);
            let refuse = |reason: &str| Err(Error::invalid(format!("{}: {} {reason}", key.op.name, key.label(index))));
            let mut nearby = SmallVec::<[usize; 4]>::new();
            old_tensors.search((slot.start, geometry), 0, &mut |pair| {
                nearby.push(pair);
                false
            });
            nearby.sort_unstable();
            for pair in nearby {
                let (old, new) = moves[pair];
                let (from, to) = (binding(old), binding(new));
                let is_inside = (from.start, old.geometry()) == (slot.start, geometry)
                    || from.start <= slot.start && slot.end <= from.end && old.is_dense();
                if !is_inside {
                    if slot.intersects(from.start, from.end)
                        && !old.is_empty()
                        && !overlap::interleave(slot.start, geometry, from.start, old)
                    {
                        return refuse(&format!("lies only partly inside the old tensor of pair {pair}"));
                    }
                    continue;
                }
                let start = to.start + (slot.start - from.start);
                let aligned = key.tensors.get(index).is_none_or(|&TensorKey { aligned, .. }| aligned);
                if start.is_multiple_of(16) != aligned || !start.is_multiple_of(geometry.dtype().bytes(1) as u64) {
                    return refuse("would change its alignment, which is part of the plan's key");
                }
                (used[pair], matches) = (true, matches + 1);
                if matches > 1 {
                    return refuse("is named by more than one pair");
                }
                changed.get_or_insert_with(|| self.bindings.clone()).slots[index] =
                    BoundTensor { start, end: start + (slot.end - slot.start), storage: to.storage.clone() };
            }
        }
        changed.map(|bindings| self.check(&bindings).map(|()| bindings)).transpose()
    }

    fn check(&self, bindings: &Bindings) -> Result<()> {
        let (plan, mut relations) = (&*self.plan, Vec::new());
        // Outputs that the call allocated are not in the key, and must overlap nothing.
        overlap::relate(
            &bindings.slots,
            |slot| plan.geometry(slot),
            plan.key.first_written,
            &mut Vec::new(),
            &mut relations,
        );
        let given = plan.key.tensors.len();
        if let Some(slot) =
            relations.iter().position(|relation| relation.decode().is_some_and(|(output, _)| output >= given))
        {
            return Err(Error::invalid(format!(
                "{}: {} would overlap an output that the call allocated",
                plan.key.op.name,
                plan.key.label(slot)
            )));
        }
        relations.truncate(given);
        if relations != plan.key.relations {
            return Err(plan.key.refuse_overlaps(&relations));
        }
        if plan.workspace_size == 0 { Ok(()) } else { check_workspace(plan, bindings, &self.workspace) }
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.calls.iter().map(|call| &call.plan)).finish()
    }
}
