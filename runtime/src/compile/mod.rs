//! From a kernel's declaration to a loaded function whose parameters are known.

mod architectures;
pub(crate) mod bundle;
mod code_object;
mod cubin;
mod cxx;
mod dialect;
pub(crate) mod disassembly;
pub(crate) mod disk_cache;
mod expression;
mod flags;
pub(crate) mod functions;
mod headers;
mod includes;
pub(crate) mod kernel;
pub(crate) mod owned_kernel;
mod program;
pub(crate) mod progress;
pub(crate) mod report;
pub(crate) mod resources;
mod rtc;
pub(crate) mod scan;
pub(crate) mod signature;
mod toolchain;
mod toolkit;
mod trust;
mod unit;
mod variables;
mod variant;
pub(crate) mod watching;

use std::io::Write;
use std::sync::{Arc, Mutex, Once, OnceLock};

use oparg_tensor::{Error, ErrorKind, Result};

use self::bundle::{Compiled, Identity, installed};
use self::functions::{Functions, InstanceProbe};
use self::kernel::Code;
use self::resources::ClusterRule;
use self::signature::{Member, Parameter};
use self::toolchain::{Toolchain, compile_cached};
use self::unit::Unit;
use self::watching::Watch;
use crate::driver::host::races;
use crate::driver::{Binary, Driver, Handle, Loaded, Room, Target, elf};
use crate::{DeviceInfo, Instance, Platform, lock, trace};

/// The most bytes of parameters that every platform takes.
pub(crate) const MAX_PARAMETER_BYTES: usize = 4096;

/// A loaded kernel.
pub(crate) struct Function {
    pub name: String,
    pub loaded: Loaded,
    pub parameters: Vec<Parameter>,
    /// Up to the end of the last parameter: CUDA refuses tail padding.
    pub bytes: usize,
    pub early: bool,
    pub cluster: ClusterRule,
    /// For a kernel whose variables are set: the event after its latest launch, and whether there has been one.
    pub turn: Mutex<Option<(Handle, bool)>>,
    device: &'static dyn Destination,
}

impl Function {
    /// See [`signature::members`].
    pub(crate) fn members(&self, table: &str) -> Result<Vec<Member>> {
        signature::members(&self.loaded.binary.image, table)
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        if let Some((event, _)) = lock(&self.turn).take() {
            self.device.driver().destroy_event(event);
        }
        self.device.unload_when_idle(std::mem::take(&mut self.loaded));
    }
}

/// The device that kernels are loaded on.
pub(crate) trait Destination: Room + Sync {
    fn info(&self) -> &DeviceInfo;
    fn driver(&self) -> &dyn Driver;
    /// Unloads a kernel once the work that is queued now is done.
    fn unload_when_idle(&'static self, kernel: Loaded);
}

/// A device's compiler and the kernels that it has loaded.
pub(crate) struct Compiler {
    target: Target,
    warp_size: usize,
    /// Each is found on first use, so that bundles and ready binaries need no compiler.
    portable: OnceLock<Box<dyn Toolchain>>,
    toolkit: OnceLock<Box<dyn Toolchain>>,
    /// Held during the search for either, which threads then need not repeat.
    searching: Mutex<()>,
    /// Those of static kernels. An owned kernel holds its own.
    functions: Functions,
    /// What it has compiled, if that is for a bundle.
    collected: Option<Mutex<Vec<(Identity, Compiled)>>>,
}

/// The end of the last parameter.
fn parameter_bytes(parameters: &[Parameter]) -> Result<usize> {
    let bytes = parameters.iter().map(|parameter| parameter.offset.saturating_add(parameter.size)).max().unwrap_or(0);
    if bytes > MAX_PARAMETER_BYTES {
        let message = format!("its parameters take {bytes} bytes, over the limit of {MAX_PARAMETER_BYTES}");
        return Err(Error::new(ErrorKind::InvalidLaunch, message));
    }
    Ok(bytes)
}

/// Loads a binary that was built from source.
fn load_typed(binary: &Binary, device: &impl Destination) -> Result<(Loaded, Vec<Parameter>)> {
    load_checked(binary, signature::read(binary, device.info().platform)?, device)
}

/// Nothing may fail after the load, since only a [`Function`] unloads its kernel.
fn load_checked(
    binary: &Binary,
    parameters: Vec<Parameter>,
    device: &impl Destination,
) -> Result<(Loaded, Vec<Parameter>)> {
    parameter_bytes(&parameters)?;
    Ok((device.with_room(|| device.driver().load(binary))?, parameters))
}

impl Compiler {
    pub(crate) fn new(target: Target, warp_size: usize) -> Self {
        let (portable, toolkit, searching) = Default::default();
        Self { target, warp_size, portable, toolkit, searching, functions: Functions::default(), collected: None }
    }

    /// One that keeps what it compiles, and takes nothing from a bundle.
    pub(crate) fn collecting(target: Target, warp_size: usize) -> Self {
        Self { collected: Some(Mutex::default()), ..Self::new(target, warp_size) }
    }

    pub(crate) fn is_collecting(&self) -> bool {
        self.collected.is_some()
    }

    pub(crate) fn take_collected(&self) -> Vec<(Identity, Compiled)> {
        self.collected.as_ref().map(|collected| std::mem::take(&mut *lock(collected))).unwrap_or_default()
    }

    /// Compiles and loads the instance, unless this device already has.
    pub(crate) fn function(&self, instance: &Instance, device: &'static impl Destination) -> Result<Arc<Function>> {
        let function = self.find_or_build(instance, device, false)?;
        if device.info().platform == Platform::Host
            && watching::is_finding_races()
            && !races::shared_variables(&function.loaded.binary.image)?.is_empty()
        {
            return self.find_or_build(instance, device, true).inspect(watching::note);
        }
        Ok(function)
    }

    /// The instance, if this device has loaded it.
    #[inline]
    pub(crate) fn loaded(&self, instance: &Instance) -> Option<Arc<Function>> {
        self.functions_of(instance).get(&self.probe(instance))
    }

    pub(crate) fn probe<'i>(&self, instance: &'i Instance) -> InstanceProbe<'i> {
        InstanceProbe::new(instance, std::ptr::from_ref(self).addr())
    }

    fn functions_of<'f>(&'f self, instance: &'f Instance) -> &'f Functions {
        instance.owner.as_ref().map_or(&self.functions, |owner| &owner.functions)
    }

    fn find_or_build(
        &self,
        instance: &Instance,
        device: &'static impl Destination,
        finds_races: bool,
    ) -> Result<Arc<Function>> {
        // The form that finds races is kept as if a compiler at the next byte had made it.
        let probe = InstanceProbe::new(instance, std::ptr::from_ref(self).addr() + usize::from(finds_races));
        let functions = self.functions_of(instance);
        if let Some(function) = functions.get(&probe) {
            return Ok(function);
        }
        let built = functions.build_once(&probe, || self.build(instance, device, finds_races));
        built.map_err(|error| error.context(format_args!("kernel `{instance}`")))
    }

    #[cold]
    fn build(&self, instance: &Instance, device: &'static impl Destination, finds_races: bool) -> Result<Function> {
        let _span = tracing::info_span!(target: "oparg", "compile", kernel = %instance).entered();
        let _phase = trace::current().map(|trace| trace.phase("compile", instance.to_string()));
        let (loaded, parameters) = match instance.kernel.code {
            Code::Source(_) | Code::File(_) => self.load_source(instance, device, finds_races)?,
            Code::Ready(binaries) => {
                let target = if let Target::Amd(target) = &self.target { target } else { &device.info().architecture };
                let binary = code_object::choose(instance, binaries, target)?;
                let untyped = |layout: Vec<_>| layout.into_iter().map(Parameter::untyped).collect();
                match device.driver().as_gpu() {
                    Some(gpu) if device.info().platform == Platform::Nvidia => {
                        let loaded = device.with_room(|| gpu.load(&binary))?;
                        let layout = gpu.parameter_layout(loaded.handle)?;
                        (loaded, untyped(layout))
                    }
                    // The metadata is read first, since its errors say more than the driver's.
                    _ => load_checked(&binary, untyped(code_object::parameter_layout(&binary)?), device)?,
                }
            }
        };
        let (name, early, cluster, turn) =
            (instance.to_string(), instance.kernel.early, ClusterRule::Any, Mutex::default());
        // From here on, a failure unloads the kernel.
        let mut function = Function { name, loaded, parameters, bytes: 0, early, cluster, turn, device };
        function.bytes = parameter_bytes(&function.parameters)?;
        function.cluster = resources::cluster_rule(&function.loaded.binary, device.info().platform)?;
        Ok(function)
    }

    /// From a bundle if one has it, or else from the compiler.
    fn load_source(
        &self,
        instance: &Instance,
        device: &impl Destination,
        finds_races: bool,
    ) -> Result<(Loaded, Vec<Parameter>)> {
        let info = device.info();
        let flags = instance.kernel.flags_for(info);
        let mut unit = Unit::new(instance, info.platform, self.warp_size, &flags)?;
        if info.platform == Platform::Host {
            unit.watch = if finds_races { Watch::Races } else { Watch::needed_by(unit.texts(), self.warp_size) };
            return load_typed(&self.compile(&unit)?, device);
        }
        let identity = Identity::of(instance, &unit, &info.architecture, &flags);
        if let Some(collected) = &self.collected {
            let (binary, (compiler, _)) = (self.compile(&unit)?, self.toolchain(&unit)?.describe());
            let loaded = load_typed(&binary, device)?;
            lock(collected).push((identity, Compiled { compiler, binary }));
            return Ok(loaded);
        }
        let has_source = unit.toolkit_file.as_ref().is_none_or(|file| file.exists());
        match installed::find(&identity, has_source)? {
            Ok(Compiled { compiler, binary }) => code_object::check_whole(&binary.image)
                .and_then(|()| load_typed(&binary, device))
                .map_err(|error| error.context(format_args!("in the bundle, as {compiler} compiled it"))),
            Err(miss) => {
                self.toolchain(&unit).map_err(|error| error.context(miss.explain(&identity)))?;
                if miss.is_stale() {
                    static WARNING: Once = Once::new();
                    let reason = miss.explain(&identity);
                    WARNING.call_once(|| drop(writeln!(std::io::stderr(), "oparg: {reason}; compiling it instead")));
                }
                load_typed(&self.compile(&unit)?, device)
            }
        }
    }

    fn compile(&self, unit: &Unit) -> Result<Binary> {
        compile_cached(self.toolchain(unit)?, unit)
    }

    fn toolchain(&self, unit: &Unit) -> Result<&dyn Toolchain> {
        let is_toolkit = unit.toolkit_file.is_some();
        let found = if is_toolkit { &self.toolkit } else { &self.portable };
        let _searching = lock(&self.searching);
        if let Some(toolchain) = found.get() {
            return Ok(toolchain.as_ref());
        }
        let toolchain = if is_toolkit { self.target.find_toolkit() } else { self.target.find_toolchain() }?;
        Ok(found.get_or_init(|| toolchain).as_ref())
    }
}
