//! A compiler that is a program, and the scratch folder that it runs in.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, io};

use oparg_tensor::{Error, ErrorKind, Result};
use tempfile::TempDir;

use super::dialect::Dialect;
use super::unit::{MAIN_FILE, Unit};

/// A program and its first arguments.
#[derive(Debug)]
pub(super) struct Program(Vec<OsString>);

impl Program {
    /// `text` is a file, or a command whose words are parted by spaces. It is not blank.
    pub(super) fn named(text: &str) -> Self {
        let mut words: Vec<OsString> = if Path::new(text).is_file() {
            vec![text.into()]
        } else {
            text.split_whitespace().map(Into::into).collect()
        };
        // It will run in a scratch folder, where a relative path would not find it.
        if words[0].as_encoded_bytes().contains(&b'/')
            && let Ok(absolute) = std::path::absolute(&words[0])
        {
            words[0] = absolute.into();
        }
        Self(words)
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        // Its warnings are read, so they must be in English.
        command.args(&self.0[1..]).env("LC_ALL", "C").stdin(Stdio::null());
        command
    }

    /// What it prints for these arguments. `missing` words the error from the reason that it did not run.
    pub(super) fn ask(&self, arguments: &[&str], missing: impl FnOnce(&str) -> String) -> Result<String> {
        let reason = match self.command().args(arguments).output() {
            Ok(output) if output.status.success() => return Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
            Err(error) if error.raw_os_error() == Some(libc::ECHILD) => return Err(scratch_error(error)),
            Err(error) => error.to_string(),
        };
        Err(Error::new(ErrorKind::Unavailable, missing(reason.trim())))
    }

    pub(super) fn file(&self) -> String {
        let folders = env::var_os("PATH").unwrap_or_default();
        let file = env::split_paths(&folders).find_map(|folder| folder.join(&self.0[0]).canonicalize().ok());
        file.unwrap_or_else(|| self.0[0].clone().into()).display().to_string()
    }
}

/// Runs a compiler, and gives its warnings. `target` is what it compiles for.
pub(super) fn run(command: &mut Command, target: &str) -> Result<String> {
    let output = command.output().map_err(scratch_error)?;
    let log = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).trim_end().to_owned();
    if !output.status.success() {
        return Err(Error::new(
            ErrorKind::Compile,
            format!("did not compile for {target} ({}):\n{log}", output.status),
        ));
    }
    Ok(log)
}

pub(super) fn scratch_error(error: io::Error) -> Error {
    let message = if error.raw_os_error() == Some(libc::ECHILD) {
        "cannot wait for the C++ compiler, since this process ignores SIGCHLD or reaps its children".into()
    } else {
        format!("could not compile in {}, which TMPDIR chooses: {error}", env::temp_dir().display())
    };
    Error::new(ErrorKind::Compile, message)
}

/// A new folder with the unit's files.
pub(super) fn scratch_folder(unit: &Unit, dialect: &Dialect) -> Result<TempDir> {
    let write = || {
        let (folder, main) = (tempfile::Builder::new().prefix("oparg-").tempdir()?, unit.main(dialect));
        for (name, contents) in unit.headers().chain([(MAIN_FILE, main.as_str())]) {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
            fs::write(path, contents)?;
        }
        Ok(folder)
    };
    write().map_err(scratch_error)
}
