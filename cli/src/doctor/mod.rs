//! `oparg doctor`. This process loads no vendor library: each step runs in one of its own, which may crash or hang.

mod checks;
mod machine;
mod step;

use std::time::Duration;

use oparg::{Bundle, Error, Result};
use oparg_runtime::inventory::{TOOLS, named_bundles};

use self::checks::{CHECKS, Check};
use self::step::Outcome;
pub(crate) use self::step::{Step, perform};
use crate::devices::HOSTS;
use crate::output::print;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Tests only this device; repeat it for more
    #[arg(long = "device", value_name = "D")]
    devices: Vec<String>,
    /// How long each step may take
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
}

struct Doctor {
    timeout: Duration,
    passes: usize,
    /// Where each failure was.
    failures: Vec<String>,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let mut doctor = Doctor { timeout: Duration::from_secs(arguments.timeout), passes: 0, failures: Vec::new() };
    say(&format!("oparg {} doctor\n\nMachine\n", env!("CARGO_PKG_VERSION")))?;
    machine::summary().iter().try_for_each(|(name, value)| row(name, value))?;
    say("\nEnvironment\n")?;
    machine::variables().iter().try_for_each(|variable| say(&format!("  {variable}\n")))?;
    say("\nTools\n")?;
    let mut has_host_compiler = true;
    for (name, _) in TOOLS {
        let outcome = doctor.step(&["tool", name], &[]);
        has_host_compiler &= !(name.starts_with("C++") && matches!(outcome, Outcome::Absent(_)));
        match outcome {
            Outcome::Done(text) => row(name, &text),
            Outcome::Absent(reason) => row(name, &format!("not found: {reason}")),
            failed => doctor.fail("tools", name, &failed),
        }?;
    }
    doctor.read_bundles()?;
    if arguments.devices.is_empty() {
        doctor.test_all(has_host_compiler)?;
    }
    arguments.devices.iter().try_for_each(|name| doctor.test(name))?;
    doctor.conclude()
}

impl Doctor {
    fn step(&self, arguments: &[&str], environment: &[(&str, &str)]) -> Outcome {
        step::run(arguments, environment, self.timeout)
    }

    fn fail(&mut self, place: &str, name: &str, outcome: &Outcome) -> Result<()> {
        self.failures.push(format!("{place}: {name}"));
        row(name, &outcome.to_string())
    }

    /// A GPU reads them only when it needs a kernel, and the host never does.
    fn read_bundles(&mut self) -> Result<()> {
        named_bundles().iter().try_for_each(|path| match Bundle::from_file(path) {
            Ok(_) => row("bundle", &format!("{}, whole", path.display())),
            Err(error) => self.fail("tools", "bundle", &Outcome::Failed(error.to_string())),
        })
    }

    fn test_all(&mut self, has_host_compiler: bool) -> Result<()> {
        for family in ["hip", "cuda"] {
            for ordinal in 0.. {
                let name = format!("{family}:{ordinal}");
                let opened = self.step(&["open", &name], &[]);
                match &opened {
                    Outcome::Absent(reason) if ordinal == 0 => say(&format!("\n{family}: none\n  {reason}\n"))?,
                    Outcome::Absent(_) => {}
                    opened => self.examine(&name, opened)?,
                }
                // Past one that does not open, there is no telling how many there are.
                if !matches!(opened, Outcome::Done(_)) {
                    break;
                }
            }
        }
        if !has_host_compiler {
            return say("\nhost: not tested, as there is no C++ compiler\n");
        }
        HOSTS.into_iter().try_for_each(|name| self.test(name))
    }

    fn test(&mut self, name: &str) -> Result<()> {
        let opened = self.step(&["open", name], &[]);
        self.examine(name, &opened)
    }

    fn examine(&mut self, device: &str, opened: &Outcome) -> Result<()> {
        let Outcome::Done(description) = opened else {
            say(&format!("\n{device}:\n"))?;
            return self.fail(device, "opening", opened);
        };
        say(&format!("\n{description}\n"))?;
        let is_gpu = !description.starts_with("host");
        for Check { name, environment, .. } in CHECKS.iter().filter(|check| is_gpu || check.environment.is_empty()) {
            match self.step(&["check", device, name], environment) {
                Outcome::Done(note) => {
                    self.passes += 1;
                    row(name, format!("ok {note}").trim_end())?;
                }
                hung @ Outcome::Hung(..) => {
                    self.fail(device, name, &hung)?;
                    return say("  The other checks of this device are left out.\n");
                }
                failed => self.fail(device, name, &failed)?,
            }
        }
        Ok(())
    }

    fn conclude(self) -> Result<()> {
        let verdict = match (self.passes, self.failures.len()) {
            (0, 0) => "no device could be tested".into(),
            (passes, 0) => return say(&format!("\nAll {passes} checks passed.\n")),
            (passes, count) => format!("{passes} checks passed and {count} failed ({})", self.failures.join("; ")),
        };
        say(&format!("\nFAILED: {verdict}.\n"))?;
        Err(Error::invalid("the self-test failed"))
    }
}

fn row(name: &str, text: &str) -> Result<()> {
    say(&format!("  {name:<18} {}\n", text.replace('\n', &format!("\n{:21}", ""))))
}

fn say(text: &str) -> Result<()> {
    print(&machine::anonymous(text))
}
