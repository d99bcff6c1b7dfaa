//! Calling an op. Phase one goes from a context to an executor, by way of the key and the plan cache.

mod batching;
pub(crate) mod cache;
pub(crate) mod debug;
mod describe;
mod display;
pub(crate) mod executor;
mod forms;
pub(crate) mod fronts;
mod key;
mod keyed_plan;
pub(crate) mod offline;
pub(crate) mod one_call;
pub(crate) mod owned_op;
mod pooled;
mod probe;
pub(crate) mod replay;
mod table;
pub(crate) mod tuning;
pub(crate) mod warm_up;

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use oparg_core::OpArgContext;
use oparg_tensor::Result;

use self::cache::Cache;
pub(crate) use self::describe::Argument;
use self::keyed_plan::KeyedPlan;
use self::pooled::Pooled;
use self::probe::{Probe, Scratch};
use self::tuning::Purpose;
use crate::plan::bindings::Bindings;
use crate::{Device, Executor, Op, OwnedOp};

/// All that a warm call touches belongs to its thread, so it takes no lock.
#[derive(Default)]
struct Local {
    cache: Cache,
    scratch: Scratch,
}

thread_local! {
    static LOCAL: RefCell<Local> = RefCell::default();
}

/// Runs `work` on the thread's state, or on a blank one while the thread is ending. `work` must not
/// run a planner or drop a tensor's last handle, either of which may come back here.
#[inline(always)]
fn with_local<R>(work: impl FnOnce(&mut Local) -> R) -> R {
    let local = LOCAL.try_with(std::ptr::from_ref).unwrap_or_else(|_| blank());
    // SAFETY: the state is destroyed only when this thread ends, which it cannot do during `work`.
    work(&mut unsafe { &*local }.borrow_mut())
}

/// State for calls from other thread-local destructors. It keeps no plans, and is itself leaked.
#[cold]
fn blank() -> *const RefCell<Local> {
    thread_local! {
        static BLANK: ManuallyDrop<RefCell<Local>> =
            ManuallyDrop::new(RefCell::new(Local { cache: Cache::disabled(), ..Local::default() }));
    }
    BLANK.with(|blank| &raw const **blank)
}

/// The op that a call is for.
#[derive(Clone, Copy)]
struct Callee<'o> {
    op: &'static Op,
    /// See [`key::Key::identity`].
    identity: usize,
    owned: Option<&'o OwnedOp>,
}

impl From<&'static Op> for Callee<'_> {
    #[inline(always)]
    fn from(op: &'static Op) -> Self {
        Self { op, identity: std::ptr::from_ref(op).addr(), owned: None }
    }
}

pub(crate) fn prepare(op: &'static Op, device: Device, context: &OpArgContext<'_>) -> Result<Executor> {
    prepare_with(op.into(), device, context, |plan, bindings| plan.derive_scalars(bindings))
}

/// Phase one for a call whose scalar values are not known yet. The result must not be executed.
pub fn outline(op: &'static Op, device: Device, context: &OpArgContext<'_>) -> Result<Executor> {
    tuning::planning_for(Purpose::Shapes, || prepare_with(op.into(), device, context, |_, _| Ok(())))
}

#[inline(always)]
fn prepare_with(
    Callee { op, identity, owned }: Callee<'_>,
    device: Device,
    context: &OpArgContext<'_>,
    derive_scalars: impl FnOnce(&KeyedPlan, &mut Bindings) -> Result<()>,
) -> Result<Executor> {
    let mut bindings = Pooled::take();
    let mut stamps = 0;
    let found = with_local(
        #[inline(always)]
        |local| {
            let mut probe = Probe::gather(identity, device, context, &mut local.scratch, &mut bindings);
            stamps = probe.stamps;
            match local.cache.find(&mut probe, &bindings) {
                Some(plan) => Ok(plan),
                None => Err(probe.into_key(op, &bindings)),
            }
        },
    );
    let plan = match found {
        Ok(plan) => plan,
        Err(key) => plan_anew(key, owned, context)?,
    };
    derive_scalars(&plan, &mut bindings)?;
    bindings.note_stamps(stamps);
    Ok(Executor { plan, bindings })
}

#[cold]
fn plan_anew(
    key: Result<Box<key::Key>>,
    owned: Option<&OwnedOp>,
    context: &OpArgContext<'_>,
) -> Result<Arc<KeyedPlan>> {
    let (plan, keep) = tuning::plan(*key?, owned, context)?;
    if plan.key.device.0.compiler.is_collecting() {
        offline::plan_alternatives(&plan, owned, context)?;
    }
    // A plan may own an author's closures, so evicted ones are dropped outside the borrow.
    let evicted = with_local(|local| local.cache.insert(plan.clone(), keep));
    drop(evicted);
    Ok(plan)
}

/// The bindings of `context`, if its key is that of `plan`.
pub(crate) fn bind(plan: &KeyedPlan, context: &OpArgContext<'_>, order: &mut Vec<u32>) -> Result<Pooled> {
    let mut bindings = Pooled::take();
    let other_key = with_local(|local| {
        let mut probe = Probe::gather(plan.key.identity, plan.key.device, context, &mut local.scratch, &mut bindings);
        (!probe.matches(&plan.key, &bindings, order)).then(|| probe.into_key(plan.key.op, &bindings))
    });
    if let Some(other) = other_key {
        return Err(plan.key.refuse_change(&*other?));
    }
    plan.derive_scalars(&mut bindings)?;
    Ok(bindings)
}
