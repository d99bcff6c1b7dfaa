//! The translation unit that is built around an author's source.

use std::borrow::Cow;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use oparg_tensor::{Error, Result};
use sha2::Digest;

use super::dialect::Dialect;
use super::flags::{self, Flags};
use super::headers::{self, absorb};
use super::includes::{OnDisk, with_whole_names};
use super::kernel::Code;
use super::scan::{self, is_identifier};
use super::watching::Watch;
use crate::{Instance, Platform};

pub(super) const MAIN_FILE: &str = "oparg_main.cpp";

pub(crate) struct Unit {
    /// The C++ expression that names the kernel.
    pub(super) expression: String,
    pub(super) platform: Platform,
    /// The file of a toolkit kernel.
    pub(super) toolkit_file: Option<PathBuf>,
    /// Absolute paths.
    pub(super) folders: Vec<PathBuf>,
    pub(super) on_disk: OnDisk,
    pub(super) watch: Watch,
    /// The author's texts in memory, by name.
    files: Vec<(String, Cow<'static, str>)>,
    flags: Vec<String>,
    /// The parts of the main file, in order.
    leading_headers: String,
    source: String,
    trailing_headers: String,
}

/// The host compiler reads headers from a scratch folder, which a name must not leave.
fn is_plain_path(path: &str) -> bool {
    let is_plain = |char: char| char.is_ascii_alphanumeric() || "_-.+".contains(char);
    path.split('/').all(|part| !part.is_empty() && !part.starts_with('.') && part.chars().all(is_plain))
}

fn is_one_line(code: &str) -> bool {
    !code.contains(['\n', '\r', '\0']) && !code.trim_end().ends_with('\\')
}

fn include_lines<'n>(names: impl IntoIterator<Item = &'n str>) -> String {
    names.into_iter().map(|name| format!("#include <{name}>\n")).collect()
}

/// The source, if it is in memory, and then the headers.
fn files_in_memory(instance: &Instance) -> Result<Vec<(String, Cow<'static, str>)>> {
    let (kernel, mut files) = (instance.kernel, Vec::new());
    if let Code::Source(source) = kernel.code {
        // As a file of its own, the source keeps its line numbers in the compiler's messages.
        files.push((format!("{}.hip", kernel.name.replace("::", ".")), with_whole_names("", source, kernel.headers)));
    }
    for &(name, contents) in kernel.headers {
        let is_taken = name.starts_with("oparg/") || name == MAIN_FILE || files.iter().any(|(own, _)| own == name);
        if !is_plain_path(name) || is_taken {
            return Err(Error::invalid(format!(
                "the header name {name:?} must be a plain relative path that is not taken"
            )));
        }
        files.push((name.into(), with_whole_names(name, contents, kernel.headers)));
    }
    Ok(files)
}

fn define_lines(defines: &[(&str, &str)]) -> Result<String> {
    let line = |&(name, value): &(&str, &str)| {
        if !is_identifier(name) || !is_one_line(value) {
            return Err(Error::invalid(format!(
                "the define {name:?} must be an identifier with a value on one line, found {value:?}"
            )));
        }
        Ok(format!("#define {name} {value}\n"))
    };
    defines.iter().map(line).collect()
}

/// C++ has no escapes in the name of an include.
fn quoted_include(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains('"') && is_one_line(text));
    let text = text.ok_or_else(|| Error::invalid(format!("the path {path:?} cannot hold a quote or a line break")))?;
    Ok(format!("#include \"{text}\"\n"))
}

impl Unit {
    pub(super) fn new(instance: &Instance, platform: Platform, warp_size: usize, given_flags: &[&str]) -> Result<Self> {
        let (kernel, expression) = (instance.kernel, instance.expression(platform));
        if !kernel.name.split("::").all(is_identifier) || !is_one_line(&expression) {
            return Err(Error::invalid(
                "a kernel's name must be a C++ identifier, and its template arguments one line",
            ));
        }
        let files = files_in_memory(instance)?;
        let toolkit_file = if let Code::File(path) = kernel.code { Some(flags::absolute(path)) } else { None };
        let Flags { mut folders, defines, rest, other_folders, mut forced_includes } = Flags::sort(given_flags);
        folders.extend(kernel.include_folders.iter().copied().map(flags::absolute));
        forced_includes.extend(toolkit_file.clone());
        let texts = files.iter().map(|(_, text)| &**text);
        let on_disk = OnDisk::find(texts, forced_includes, &[&folders[..], &other_folders].concat());

        let platform_macro = match platform {
            Platform::Amd => "OPARG_AMD",
            Platform::Nvidia => "OPARG_NVIDIA",
            Platform::Host => "OPARG_HOST",
        };
        let mut flags = vec![format!("-D{platform_macro}=1"), format!("-DOPARG_WARP_SIZE={warp_size}")];
        if !rest.iter().any(|flag| flag.trim_start_matches('-').split('=').next() == Some("std")) {
            flags.push("-std=c++17".into());
        }
        flags.extend(rest);

        let (leading, source, trailing) = match &toolkit_file {
            Some(path) => (instance.toolkit_headers(platform), quoted_include(path)?, Some("oparg/toolkit_entry.h")),
            None => (
                ["oparg/dialect.h"].into_iter().chain(kernel.prelude.then_some("oparg/prelude.h")).collect(),
                include_lines([files[0].0.as_str()]),
                (platform == Platform::Host).then_some("oparg/host_entry.h"),
            ),
        };
        let trailing: Vec<_> = ["oparg/signature.h"].into_iter().chain(trailing).collect();
        let defines: Vec<_> = (defines.iter().map(|(name, value)| (name.as_str(), value.as_str())))
            .chain(instance.variant.defines())
            .collect();
        let mut unit = Self {
            leading_headers: include_lines(leading),
            source: define_lines(&defines)? + &source,
            trailing_headers: format!("#define OPARG_KERNEL {expression}\n{}", include_lines(trailing.clone())),
            expression,
            platform,
            toolkit_file,
            folders,
            on_disk,
            watch: Watch::Nothing,
            files,
            flags,
        };
        unit.keep_macros_from_our_headers(&defines, &trailing);
        Ok(unit)
    }

    /// If an author's macro, such as `N`, is a word in our headers: reads those that the author includes before it is
    /// defined, and ends it before those that follow the source.
    fn keep_macros_from_our_headers(&mut self, defines: &[(&str, &str)], trailing: &[&str]) {
        let macros = self.texts().flat_map(scan::defined_macros).chain(defines.iter().map(|(name, _)| *name));
        let clashing: Vec<_> = macros.filter(|name| !flags::is_setting(name) && headers::use_word(name)).collect();
        if clashing.is_empty() {
            return;
        }
        let is_ours = |name: &&str| headers::contents(name).is_some() && self.files.iter().all(|(own, _)| own != name);
        let included = self.texts().flat_map(scan::includes).filter_map(scan::Include::name).filter(is_ours);
        let early = include_lines(included.filter(|_| self.toolkit_file.is_none()));

        // Our own defines carry more of the author's code, which may use the macros.
        let carried = defines.iter().filter(|(name, _)| name.starts_with("OPARG_")).map(|(_, value)| *value);
        let needed: Vec<_> = carried.chain([self.expression.as_str()]).flat_map(scan::words).collect();
        let used: Vec<_> = trailing.iter().filter_map(|name| headers::contents(name)).flat_map(scan::words).collect();
        let mut endings = String::new();
        for name in clashing.iter().filter(|name| used.contains(name) && !needed.contains(name)) {
            let _ = writeln!(endings, "#undef {name}");
        }
        self.leading_headers += &early;
        self.trailing_headers.insert_str(0, &endings);
    }

    /// All that the author wrote, in memory and on disk.
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|(_, text)| &**text).chain(self.on_disk.texts.iter().map(String::as_str))
    }

    pub(super) fn main(&self, dialect: &Dialect) -> String {
        [&*self.leading_headers, &dialect.around(&self.source), &self.trailing_headers].concat()
    }

    /// All but those for the include folders.
    pub(super) fn flags<'u>(&'u self, dialect: &Dialect) -> impl Iterator<Item = &'u str> {
        self.flags
            .iter()
            .map(String::as_str)
            .chain(dialect.flags(self.platform))
            .chain(self.watch.flags().iter().copied())
    }

    pub(super) fn folder_flags(&self) -> impl Iterator<Item = String> {
        self.folders.iter().map(|folder| format!("-I{}", folder.display()))
    }

    /// Every file in memory that can be included. The author's replace built-in ones of the same name, and a toolkit
    /// kernel gets none that stands in for a vendor's.
    pub(super) fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_offered = |name: &str| self.toolkit_file.is_none() || name.starts_with("oparg/");
        let built_in = (headers::BUILT_IN.iter().copied())
            .filter(move |(name, _)| is_offered(name) && self.files.iter().all(|(own, _)| own != name));
        self.files.iter().map(|(name, contents)| (name.as_str(), &**contents)).chain(built_in)
    }

    /// A hash of everything that the binary is known to depend on before it is compiled.
    pub(super) fn digest(&self, toolchain: &str) -> [u8; 32] {
        let (main, folders) = (self.main(&Dialect::default()), self.folder_flags().collect::<Vec<_>>());
        let hasher = absorb(headers::HASHED.clone(), [toolchain, &main]);
        let hasher = absorb(hasher, self.flags(&Dialect::default()).chain(folders.iter().map(String::as_str)));
        let hasher = absorb(hasher, self.files.iter().map(|(name, _)| name.as_str()));
        absorb(hasher, self.texts()).finalize().into()
    }
}
