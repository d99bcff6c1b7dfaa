//! The disk cache of compiled kernels, shared by processes that may be killed.

#[path = "common/child.rs"]
mod child;
mod common;

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use oparg::{DataType, Device, ErrorKind, Grid, Kernel, Op, PlanArgs, Planner, Platform, Result, op_output};

/// Logs each build, and can stall in one or pose as another release.
const COMPILER: &str = r#"
case "$*" in *-shared*)
    echo built >> "$FOLDER/builds"
    if [ "$CHANGE" = stall ]; then
        while [ -e "$FOLDER/builds" ]; do sleep 0.1; done
        exit 1
    fi
esac
[ "$CHANGE" != compiler ] || set -- -DNEXT_RELEASE "$@"
exec $REAL_COMPILER "$@"
"#;

/// Whether this process builds its kernel with the named part changed.
fn changed(part: &str) -> bool {
    std::env::var("CHANGE").is_ok_and(|change| change == part)
}

fn plan_digits(_: &PlanArgs<'_>, plan: &mut Planner) -> Result<()> {
    static KERNEL: LazyLock<Kernel> = LazyLock::new(|| {
        let source = format!(
            "#include <digit.h>
            template <int N> __global__ void digits(int* out) {{
                out[0] = {}; out[1] = HEADER; out[2] = DEFINE; out[3] = FLAG; out[4] = N; out[5] = warpSize == 32;
            }}",
            u8::from(changed("source"))
        );
        Kernel::hip("digits", source.leak())
            .without_prelude()
            .headers(if changed("header") {
                &[("digit.h", "#define HEADER 1")]
            } else {
                &[("digit.h", "#define HEADER 0")]
            })
            .flags(if changed("flag") { &[(Platform::Host, "-DFLAG=1")] } else { &[(Platform::Host, "-DFLAG=0")] })
    });
    let instance = KERNEL.instantiate(i32::from(changed("template"))).define("DEFINE", u8::from(changed("define")));
    let out = plan.output(0, &[6], DataType::I32)?;
    // SAFETY: one thread writes the six elements.
    unsafe { plan.launch(instance, Grid::new(1, 1), op_output!(out)) }
}

/// In the order of the digits that the kernel writes.
const PARTS: [&str; 6] = ["source", "header", "define", "flag", "template", "target"];

fn run_kernel() -> Result<Vec<i32>> {
    static DIGITS: Op = Op::new("digits", plan_digits).params(oparg::params![=> out: Tensor]);
    let device = Device::new(if changed("target") { "host-warp32" } else { "host" })?;
    DIGITS.run(&device.stream()?, ())?[0].to_vec()
}

/// A folder with an empty cache and a compiler that counts its builds.
struct Machine(tempfile::TempDir);

/// Runs a test whose child processes each run the kernel and check its result.
fn on_a_new_machine(test: impl FnOnce(&Machine)) {
    if child::is_child() {
        return assert_eq!(run_kernel().unwrap(), PARTS.map(|part| i32::from(changed(part))));
    }
    let machine = Machine(tempfile::tempdir().unwrap());
    fs::write(machine.path("compiler.sh"), COMPILER).unwrap();
    test(&machine);
}

impl Machine {
    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn process(&self) -> Command {
        let mut command = child::command();
        command.env("OPARG_CXX", format!("sh {}", self.path("compiler.sh").display()));
        command.env("REAL_COMPILER", child::system_compiler()).env("OPARG_CACHE_DIR", self.path("cache"));
        command.env("FOLDER", self.0.path()).env("TMPDIR", self.0.path()).env_remove("CHANGE");
        command
    }

    fn builds(&self) -> usize {
        fs::read_to_string(self.path("builds")).unwrap_or_default().lines().count()
    }

    /// Runs a process to a pass, and returns how many kernels it built.
    #[track_caller]
    fn builds_in(&self, process: &mut Command) -> usize {
        let before = self.builds();
        child::assert_passes(process.spawn());
        self.builds() - before
    }

    #[track_caller]
    fn run(&self) -> usize {
        self.builds_in(&mut self.process())
    }

    fn files_in(&self, folder: &str) -> Vec<PathBuf> {
        fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

#[test]
fn a_second_process_compiles_nothing_and_any_change_misses() {
    on_a_new_machine(|machine| {
        assert_eq!([machine.run(), machine.run()], [1, 0]);
        for part in PARTS.into_iter().chain(["compiler"]) {
            assert_eq!(machine.builds_in(machine.process().env("CHANGE", part)), 1, "with another {part}");
        }
        assert_eq!(machine.run(), 0);
    });
}

#[test]
fn eight_processes_can_fill_an_empty_cache_at_once() {
    on_a_new_machine(|machine| {
        [(); 8].map(|()| machine.process().spawn()).into_iter().for_each(child::assert_passes);
        assert_eq!((machine.files_in("cache").len(), machine.run()), (1, 0));
    });
}

#[test]
fn a_damaged_entry_is_compiled_again_and_replaced() {
    on_a_new_machine(|machine| {
        machine.run();
        let entry = &machine.files_in("cache")[0];
        let whole = fs::read(entry).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        for damaged in [&whole[..whole.len() / 2], &flipped, &[]] {
            fs::write(entry, damaged).unwrap();
            assert_eq!([machine.run(), machine.run()], [1, 0]);
        }
    });
}

#[test]
fn the_oldest_entries_go_once_the_cache_is_past_a_gibibyte() {
    on_a_new_machine(|machine| {
        machine.run();
        let (entry, old) = (&machine.files_in("cache")[0], machine.path("cache/old.oparg-kernel"));
        let room = (1 << 30) - entry.metadata().unwrap().len();
        for (bytes, is_kept) in [(room, true), (room + 1, false)] {
            let file = fs::File::create(&old).unwrap();
            file.set_len(bytes).and_then(|()| file.set_modified(std::time::UNIX_EPOCH)).unwrap();
            fs::remove_file(entry).unwrap();
            assert_eq!((machine.run(), entry.exists(), old.exists()), (1, true, is_kept));
        }
    });
}

#[test]
fn a_read_only_cache_is_read_and_a_miss_still_runs() {
    on_a_new_machine(|machine| {
        let set_mode = |mode| fs::set_permissions(machine.path("cache"), Permissions::from_mode(mode)).unwrap();
        machine.run();
        set_mode(0o555);
        let builds = [machine.run(), machine.builds_in(machine.process().env("CHANGE", "source"))];
        set_mode(0o755);
        assert_eq!(builds, [0, 1]);
    });
}

/// Permissions do not stop root, but this does.
#[test]
fn a_cache_that_cannot_be_a_folder_only_costs_a_compile() {
    on_a_new_machine(|machine| {
        fs::write(machine.path("cache"), "a file").unwrap();
        assert_eq!([machine.run(), machine.run()], [1, 1]);
        assert_eq!(fs::read_to_string(machine.path("cache")).unwrap(), "a file");
    });
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn entries_follow_the_umask_but_are_never_open_to_all() {
    on_a_new_machine(|machine| {
        for (umask, mode) in [(0o022, 0o644), (0o077, 0o600), (0o002, 0o664), (0, 0o664)] {
            let mut process = machine.process();
            let set_umask = move || {
                // SAFETY: the call takes a number, and cannot fail.
                unsafe { libc::umask(umask) };
                Ok(())
            };
            // SAFETY: `umask` may be called between a fork and an exec.
            unsafe { process.pre_exec(set_umask) };
            assert_eq!([machine.builds_in(&mut process), machine.run()], [1, 0]);
            assert_eq!(machine.files_in("cache")[0].metadata().unwrap().permissions().mode() & 0o777, mode);
            fs::remove_dir_all(machine.path("cache")).unwrap();
        }
    });
}

#[test]
fn an_entry_that_anyone_could_have_written_is_not_loaded() {
    const STRANGER: Option<u32> = Some(54_321);
    on_a_new_machine(|machine| {
        machine.run();
        let entry = &machine.files_in("cache")[0];
        set_mode(entry, 0o666);
        assert_eq!([machine.run(), machine.run()], [1, 0]);
        if chown(entry, STRANGER, None).is_err() {
            return common::skip("only root can give an entry to another user");
        }
        // The modes of the folder above the cache and of the cache, the cache's owner, and the builds that follow.
        let cases = [
            (0o755, 0o755, STRANGER, 0),
            (0o755, 0o775, Some(0), 0),
            (0o1777, 0o775, Some(0), 0),
            (0o755, 0o777, Some(0), 1),
            (0o755, 0o1777, Some(0), 1),
            (0o777, 0o755, Some(0), 1),
            (0o1777, 0o755, STRANGER, 1),
        ];
        for (above, cache, owner, builds) in cases {
            chown(entry, STRANGER, None).unwrap();
            chown(machine.path("cache"), owner, None).unwrap();
            set_mode(machine.0.path(), above);
            set_mode(&machine.path("cache"), cache);
            assert_eq!(
                machine.run(),
                builds,
                "in a folder of mode {cache:o} and owner {owner:?}, under one of {above:o}"
            );
        }
        set_mode(&machine.path("cache"), 0o1777);
        assert_eq!(machine.run(), 0, "root's own entry serves in any folder");
    });
}

#[test]
fn a_temporary_folder_that_runs_no_code_is_named_with_the_remedy() {
    if child::is_child() {
        return common::assert_refused(run_kernel(), &["is mounted noexec", "set TMPDIR"]);
    }
    let mounts = fs::read_to_string("/proc/mounts").unwrap();
    let noexec = mounts.lines().filter(|mount| mount.contains(" tmpfs ") && mount.contains("noexec"));
    let Some(folder) = noexec.filter_map(|mount| tempfile::tempdir_in(mount.split(' ').nth(1)?).ok()).next() else {
        return common::skip("no folder that it may write is mounted noexec");
    };
    child::assert_passes(child::command().env("TMPDIR", folder.path()).env("OPARG_CACHE_DIR", folder.path()).spawn());
}

#[test]
fn the_default_cache_is_in_the_users_cache_folder() {
    on_a_new_machine(|machine| {
        let mut process = machine.process();
        process.env_remove("OPARG_CACHE_DIR").env("HOME", machine.path("home"));
        machine.builds_in(process.env("XDG_CACHE_HOME", machine.path("xdg")));
        machine.builds_in(process.env_remove("XDG_CACHE_HOME"));
        assert_eq!(["xdg/oparg", "home/.cache/oparg"].map(|folder| machine.files_in(folder).len()), [1, 1]);
    });
}

#[test]
fn a_process_killed_in_its_first_compile_does_not_block_the_next() {
    on_a_new_machine(|machine| {
        let (mut stalled, start) = (machine.process().env("CHANGE", "stall").spawn().unwrap(), Instant::now());
        while machine.builds() == 0 && start.elapsed() < Duration::from_secs(120) {
            std::thread::sleep(Duration::from_millis(10));
        }
        stalled.kill().unwrap();
        stalled.wait().unwrap();
        assert_eq!([machine.builds(), machine.run(), machine.run()], [1, 1, 0]);
    });
}

#[test]
fn the_compiler_may_be_named_by_a_relative_path() {
    on_a_new_machine(|machine| {
        std::os::unix::fs::symlink("/bin/sh", machine.path("sh")).unwrap();
        let compiler = format!("./sh {}", machine.path("compiler.sh").display());
        assert_eq!(machine.builds_in(machine.process().current_dir(machine.path("")).env("OPARG_CXX", compiler)), 1);
    });
}

#[test]
fn a_missing_compiler_is_named_with_the_remedy() {
    if !child::is_child() {
        return child::assert_passes(child::command().env("OPARG_CXX", "/nonexistent/c++").spawn());
    }
    common::assert_refused(run_kernel(), &["needs a C++ compiler", "/nonexistent/c++", "install g++", "OPARG_CXX"]);
    assert_eq!(run_kernel().unwrap_err().kind(), ErrorKind::Unavailable);
}
