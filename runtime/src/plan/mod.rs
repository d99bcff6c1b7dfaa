//! Plans: immutable steps with ready argument buffers, and the patches that fit them to one call.

pub(crate) mod annotations;
pub(crate) mod bindings;
pub(crate) mod collective;
pub(crate) mod coordinated;
pub(crate) mod library;
pub(crate) mod overlap;
pub(crate) mod view_index;

use std::any::Any;
use std::mem::MaybeUninit;
use std::sync::Arc;

use oparg_tensor::internal::scalar_bits;
use oparg_tensor::{DataType, Error, Geometry, Result, Scalar};
use smallvec::SmallVec;

use self::annotations::{Annotations, Shape};
use self::bindings::Bindings;
use self::coordinated::Coordinated;
use crate::compile::{Function, MAX_PARAMETER_BYTES};
use crate::driver::{Handle, Launch};
use crate::{Device, Platform};

pub(crate) struct Plan {
    /// The outermost op's.
    pub name: &'static str,
    pub device: Device,
    pub steps: Vec<Step>,
    pub scalar_inputs: usize,
    pub derived: Vec<Derived>,
    pub workspace_size: usize,
    /// The key's tensors, and then the omitted ones.
    pub slot_count: usize,
    pub omitted: Vec<Omitted>,
    pub dynamic_outputs: Vec<DynamicOutput>,
    pub temporaries: Vec<Temporary>,
    pub annotations: Annotations,
    pub attachment: Attachment,
}

/// What a planner in another language keeps with its plan.
pub(crate) type Attachment = Option<Box<dyn Any + Send + Sync>>;

pub(crate) struct Step {
    pub action: Action,
    /// The argument buffer, with all that the key decides already in place.
    pub bytes: Vec<u8>,
    pub patches: Vec<Patch>,
    /// Its places in the plan's [`Annotations`].
    pub scope: Option<u32>,
    pub first_use: u32,
}

pub(crate) enum Action {
    Launch(Launch, Arc<Function>),
    Coordinated(Box<Coordinated>),
    Library(Box<library::Library>),
    Collective(Box<collective::Collective>),
}

impl Action {
    /// Its kernel's launch, if it has a kernel.
    #[inline]
    pub(crate) fn launch(&self) -> Option<&Launch> {
        match self {
            Self::Launch(launch, _) => Some(launch),
            Self::Coordinated(coordinated) => Some(&coordinated.launch),
            Self::Library(_) | Self::Collective(_) => None,
        }
    }

    /// Whether a driver graph can hold it. Turns at a kernel's variables are taken on the host, and HIP does not
    /// promise to capture a cooperative launch. Ranks compare their calls on the host too.
    pub(crate) fn fits_in_graph(&self, platform: Platform) -> bool {
        match self {
            Self::Coordinated(own) => own.copies.is_empty() && platform != Platform::Amd,
            Self::Collective(own) => own.claims.is_none(),
            _ => true,
        }
    }

    /// For any but a plain launch, which the caller handles itself.
    ///
    /// # Safety
    /// As for [`Plan::launch_step`].
    #[inline(never)]
    unsafe fn run_other(&self, device: Device, arguments: &[u8], stream: Handle) -> Result<()> {
        match self {
            // SAFETY: the caller's promise.
            Self::Coordinated(coordinated) => unsafe { coordinated.run(device, arguments, stream) },
            Self::Library(library) => library.call(device, arguments, stream),
            // SAFETY: the caller's promise.
            Self::Collective(collective) => unsafe { collective.run(arguments, stream) },
            Self::Launch(..) => unreachable!("the caller launches it"),
        }
    }
}

/// A value to write into an argument buffer on each call.
#[derive(Clone, Copy)]
pub(crate) struct Patch {
    /// Added to an address.
    pub offset: u64,
    pub index: u32,
    pub at: u16,
    pub source: Source,
}

impl Patch {
    /// For any source but a slot, which the caller's loop handles itself.
    #[inline(never)]
    fn apply(&self, bytes: &mut [u8], bindings: &Bindings, site: Site) {
        let value = match self.source {
            Source::Scalar => bindings.scalars[self.index as usize],
            Source::Faults => (site.faults + self.offset).into(),
            _ => (site.workspace + self.offset).into(),
        };
        write_scalar(&mut bytes[self.at.into()..], value);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    Slot,
    Workspace,
    Faults,
    Scalar,
}

/// A scalar that is worked out from earlier ones on each call.
pub(crate) enum Derived {
    Constant(Scalar),
    /// `name` is the op and the input that the value came from, for errors.
    Converted {
        from: usize,
        dtype: DataType,
        name: &'static str,
    },
    Computed {
        from: SmallVec<[usize; 4]>,
        dtype: DataType,
        compute: Box<Compute>,
    },
}

type Compute = dyn Fn(&[Scalar]) -> Result<Scalar> + Send + Sync;

/// What a tensor that a step takes is a view of.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Slot(u32),
    Temporary(u32),
    Faults,
}

pub(crate) struct Temporary {
    pub bytes: usize,
    /// The first and last step that use it.
    pub steps: Option<(usize, usize)>,
    /// Where it is in the workspace, once the plan is finished.
    pub offset: usize,
    pub shape: Shape,
}

/// A tensor that the call left out, for the one-call form to allocate.
pub(crate) struct Omitted {
    pub geometry: Geometry,
    /// Which output it is, or is part of. `None` for an output's shape.
    pub output: Option<usize>,
}

pub(crate) struct DynamicOutput {
    pub index: usize,
    pub slot: usize,
    pub shape_slot: usize,
}

/// The addresses that come with `execute`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Site {
    pub workspace: u64,
    pub faults: u64,
}

/// Room for any step's arguments.
#[repr(align(16))]
pub(crate) struct Buffer([MaybeUninit<u8>; MAX_PARAMETER_BYTES]);

impl Buffer {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; _])
    }
}

impl Step {
    /// Its argument buffer for one call.
    #[inline(always)]
    pub(crate) fn arguments<'b>(&self, bindings: &Bindings, site: Site, buffer: &'b mut Buffer) -> &'b [u8] {
        let ready = &self.bytes[..];
        let bytes = buffer.0[..ready.len()].write_copy_of_slice(ready);
        let (slots, start) = (&bindings.slots[..], bytes.as_mut_ptr());
        for patch in &self.patches {
            let (index, at) = (patch.index as usize, usize::from(patch.at));
            if patch.source == Source::Slot {
                // SAFETY: `Packer::finish` checked that each patch is inside its step's buffer.
                unsafe { start.add(at).cast::<u64>().write_unaligned(slots[index].start + patch.offset) };
            } else {
                // SAFETY: `start` came from `bytes`, which is not used meanwhile.
                patch.apply(unsafe { std::slice::from_raw_parts_mut(start, ready.len()) }, bindings, site);
            }
        }
        bytes
    }
}

impl Plan {
    /// Appends the derived scalars to the inputs. Doing so in phase one means that a bad value
    /// stops a call before any of its launches.
    #[inline(always)]
    pub(crate) fn derive_scalars(&self, bindings: &mut Bindings) -> Result<()> {
        if self.derived.is_empty() { Ok(()) } else { self.append_derived(&mut bindings.scalars) }
    }

    fn append_derived(&self, scalars: &mut Vec<Scalar>) -> Result<()> {
        for derived in &self.derived {
            let value = match derived {
                Derived::Constant(value) => Ok(*value),
                Derived::Converted { from, dtype, name } => {
                    scalars[*from].convert(*dtype).map_err(|error| error.context(format_args!("`{name}`")))
                }
                Derived::Computed { from, dtype, compute } => {
                    computed(scalars, from, compute).and_then(|value| value.convert(*dtype))
                }
            };
            scalars.push(value.map_err(|error| error.context(self.name))?);
        }
        Ok(())
    }

    /// # Safety
    /// `arguments` is from [`Step::arguments`], for bindings that fit this plan and cover all its slots. The workspace
    /// fits and overlaps none of them, and all that memory stays valid until the stream has passed.
    #[inline(always)]
    pub(crate) unsafe fn launch_step(&self, step: &Step, arguments: &[u8], stream: Handle) -> Result<()> {
        let launched = match &step.action {
            // SAFETY: the planner vouched for the kernel on any call with this key.
            Action::Launch(launch, _) => unsafe { self.device.driver().launch(launch, arguments, stream) },
            // SAFETY: the caller's promise.
            other => unsafe { other.run_other(self.device, arguments, stream) },
        };
        launched.map_err(|error| self.in_step(step, error))
    }

    #[cold]
    fn in_step(&self, step: &Step, error: Error) -> Error {
        let index = self.steps.iter().take_while(|&other| !std::ptr::eq(other, step)).count();
        error.context(self.step_in_brief(index))
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        held(&self.steps)
            + self.steps.iter().map(|step| held(&step.bytes) + held(&step.patches)).sum::<usize>()
            + held(&self.derived)
            + held(&self.omitted)
            + held(&self.temporaries)
            + self.annotations.heap_bytes()
    }
}

fn held<T>(items: &Vec<T>) -> usize {
    items.capacity() * size_of::<T>()
}

#[inline(never)]
fn computed(scalars: &[Scalar], from: &[usize], compute: &Compute) -> Result<Scalar> {
    compute(&from.iter().map(|&index| scalars[index]).collect::<SmallVec<[Scalar; 16]>>())
}

/// Writes a scalar's own bytes, and no more.
#[inline(always)]
pub(crate) fn write_scalar(bytes: &mut [u8], scalar: Scalar) {
    let value = scalar_bits(scalar).to_le_bytes();
    match scalar.dtype().bits() {
        32 => bytes[..4].copy_from_slice(&value[..4]),
        64 => bytes[..8].copy_from_slice(&value),
        16 => bytes[..2].copy_from_slice(&value[..2]),
        _ => bytes[0] = value[0],
    }
}
