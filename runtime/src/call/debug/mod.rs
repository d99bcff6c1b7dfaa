//! Watching executions: `tracing` spans, and what `OPARG_DEBUG`, `OPARG_DUMP` and `OPARG_TRACE` turn on.

mod crash;
mod dump;
mod guards;
mod profile;
mod timing;

use std::ops::Range;
use std::sync::LazyLock;

use oparg_tensor::{Error, Result};
use tracing::level_filters::LevelFilter;

use self::dump::Dumps;
pub use self::profile::StepProfile;
use self::timing::Timing;
use super::KeyedPlan;
use crate::driver::Direction;
use crate::driver::emulated::Confinement;
use crate::environment::{switch, variable};
use crate::plan::bindings::Bindings;
use crate::plan::{Buffer, Site};
use crate::trace::{self, Trace};
use crate::{Device, Op, Platform, Stream};

/// What the environment asks for. It is read when the first plan is made.
pub(crate) struct Settings {
    checks: bool,
    dumps: Option<Dumps>,
    trace: Option<&'static Trace>,
}

#[inline]
pub(crate) fn settings() -> Result<&'static Settings> {
    static SETTINGS: LazyLock<Result<Settings>> = LazyLock::new(Settings::read);
    SETTINGS.as_ref().map_err(Error::clone)
}

impl Settings {
    fn read() -> Result<Self> {
        let checks = switch("OPARG_DEBUG", false)?;
        let dumps = variable("OPARG_DUMP").map(|folder| Dumps::new(folder.as_ref(), variable("OPARG_DUMP_OPS")));
        Ok(Self { checks, dumps: dumps.transpose()?, trace: trace::open()? })
    }

    /// Whether steps must be launched one by one, and never as a driver graph.
    pub(crate) fn watch_steps(&self) -> bool {
        self.checks || self.dumps.is_some() || self.trace.is_some()
    }

    /// The level of `tracing` from which executions take the slow path. So one comparison asks about both the
    /// environment and a subscriber. A device that checks bounds always takes it, to be told of each step's tensors.
    pub(crate) fn watch_level(&self, device: Device) -> LevelFilter {
        if self.watch_steps() || device.driver().checks_bounds() { LevelFilter::OFF } else { LevelFilter::TRACE }
    }

    /// The bytes to leave on each side of a temporary.
    pub(crate) fn guard_bytes(&self) -> usize {
        if self.checks { guards::BYTES } else { 0 }
    }
}

/// Marks the planning of an op, until the result is dropped.
#[inline]
pub(crate) fn planning(op: &'static Op, device: Device) -> impl Sized + use<> {
    let span = tracing::debug_span!(target: "oparg", "plan", op = op.name, device = device.name());
    (span.entered(), trace::current().map(|trace| trace.phase("plan", op.name.into())))
}

/// One call, ready to launch.
struct Execution<'e> {
    plan: &'e KeyedPlan,
    bindings: &'e Bindings,
    site: Site,
    stream: &'e Stream,
}

/// [`KeyedPlan::launch`], with whatever watches it.
///
/// # Safety
/// As for [`KeyedPlan::launch`].
#[cold]
#[inline(never)]
pub(crate) unsafe fn launch(plan: &KeyedPlan, bindings: &Bindings, site: Site, stream: &Stream) -> Result<()> {
    let (op, device, settings) = (plan.key.op.name, plan.key.device, settings()?);
    let _span = tracing::trace_span!(target: "oparg", "execute", op, device = device.name()).entered();
    // Nothing runs under a capture, and a wait or a timed event would ruin it.
    let is_watched = settings.watch_steps() && !device.driver().is_capturing(stream.handle)?;
    let execution = Execution { plan, bindings, site, stream };
    let dump = settings.dumps.as_ref().filter(|_| is_watched).map(Dumps::next_execution);
    let checks = is_watched && settings.checks;
    if checks {
        execution.wait().map_err(|error| error.context(format_args!("{op}: in work queued before this call")))?;
    }
    let mut timing =
        settings.trace.filter(|_| is_watched).map(|trace| Timing::start(trace, plan, stream)).transpose()?;
    for (index, step) in plan.steps.iter().enumerate() {
        let _span = tracing::trace_span!(target: "oparg", "step", index, kernel = step.name()).entered();
        let in_step = |error: Error| error.context(plan.step_in_brief(index));
        if checks {
            // SAFETY: the caller's promise, and under `checks` the plan has room for guards.
            unsafe { guards::prepare(&execution, index) }.map_err(in_step)?;
        }
        let mut file = dump.as_ref().and_then(|dump| dump.start(&execution, index));
        // SAFETY: the caller's promise.
        unsafe {
            file.iter_mut().try_for_each(|file| file.add(&execution, false)).map_err(in_step)?;
            // NVIDIA's driver gives an error. HIP ends the process, as the host does.
            let is_fatal = checks && device.info().platform != Platform::Nvidia && step.action.launch().is_some();
            let notice = is_fatal.then(|| crash::Notice::post(&plan.step_in_brief(index)));
            execution.launch_step(index, timing.as_mut())?;
            let waited = if checks { execution.wait() } else { Ok(()) };
            drop(notice);
            let checked = if checks { waited.and_then(|()| guards::check(&execution, index)) } else { Ok(()) };
            let dumped = file.iter_mut().try_for_each(|file| file.add(&execution, true));
            checked.and(dumped).map_err(in_step)?;
        }
    }
    Ok(())
}

/// Queues some steps of a plan, which nothing watches but a device that checks bounds.
///
/// # Safety
/// As for [`KeyedPlan::launch`].
pub(super) unsafe fn launch_steps(
    plan: &KeyedPlan,
    bindings: &Bindings,
    site: Site,
    stream: &Stream,
    mut steps: Range<usize>,
) -> Result<()> {
    let execution = Execution { plan, bindings, site, stream };
    // SAFETY: the caller's promise.
    steps.try_for_each(|index| unsafe { execution.launch_step(index, None) })
}

impl Execution<'_> {
    /// # Safety
    /// As for [`KeyedPlan::launch`].
    unsafe fn launch_step(&self, index: usize, timing: Option<&mut Timing<'_>>) -> Result<()> {
        let (step, mut buffer) = (&self.plan.steps[index], Buffer::new());
        let arguments = step.arguments(self.bindings, self.site, &mut buffer);
        let _confined = self.stream.device.driver().checks_bounds().then(|| Confinement::to(self.tensors(index)));
        // SAFETY: the caller's promise.
        let launch = || unsafe { self.plan.launch_step(step, arguments, self.stream.handle) };
        match timing {
            Some(timing) => timing.step(launch),
            None => launch(),
        }
    }

    /// The addresses of the call's tensors, and of the temporaries that hold memory during a step.
    fn tensors(&self, step: usize) -> impl Iterator<Item = Range<u64>> {
        let temporaries = guards::live(self, step).map(|(_, temporary, start)| start..start + temporary.bytes as u64);
        self.bindings.slots.iter().map(|slot| slot.start..slot.end).chain(temporaries)
    }

    /// Waits for the stream, and reports what its kernels did.
    fn wait(&self) -> Result<()> {
        self.stream.device.driver().synchronize(self.stream.handle)?;
        self.stream.track.faults.take()
    }

    /// Copies from the device once the stream has come this far.
    ///
    /// # Safety
    /// The range is inside the workspace or one of the call's tensors.
    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(bytes.as_mut_ptr().expose_provenance() as u64, address, bytes.len(), Direction::ToHost) }
    }

    /// # Safety
    /// Both ranges are valid and apart.
    unsafe fn copy(&self, to: u64, from: u64, bytes: usize, direction: Direction) -> Result<()> {
        let driver = self.stream.device.driver();
        if bytes != 0 {
            // SAFETY: the caller's ranges outlive the wait below.
            unsafe { driver.copy(to, from, bytes, direction, self.stream.handle) }?;
        }
        driver.synchronize(self.stream.handle)
    }
}
