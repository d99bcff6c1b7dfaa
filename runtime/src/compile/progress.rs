//! What the process is compiling now, for a front end to show.

use std::sync::Mutex;

use crate::lock;

static PROGRESS: Mutex<CompileProgress> = Mutex::new(CompileProgress { under_way: Vec::new(), ended: 0 });

/// The compiles of all threads. What a cache or a bundle has is no compile.
#[derive(Clone, Debug)]
pub struct CompileProgress {
    /// Each one's kernel, the oldest first.
    pub under_way: Vec<String>,
    /// How many have ended.
    pub ended: usize,
}

/// What is being compiled now.
pub fn compile_progress() -> CompileProgress {
    lock(&PROGRESS).clone()
}

/// Lists a compile for as long as it lives.
pub(super) struct Listed<'k>(&'k str);

impl<'k> Listed<'k> {
    pub(super) fn new(kernel: &'k str) -> Self {
        lock(&PROGRESS).under_way.push(kernel.into());
        Self(kernel)
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        let mut progress = lock(&PROGRESS);
        if let Some(at) = progress.under_way.iter().position(|kernel| kernel == self.0) {
            progress.under_way.remove(at);
        }
        progress.ended += 1;
    }
}
