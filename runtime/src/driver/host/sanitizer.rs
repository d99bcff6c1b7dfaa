//! What AddressSanitizer must be told, in a build with `-Zsanitizer=address`. In any other, this does nothing.

/// Whether this is such a build.
pub const IS_SANITIZED: bool = cfg!(address_sanitizer);

/// Makes g++ check kernels too, with the sanitizer that the program already has. The last two save a quarter of the
/// time to compile.
pub(crate) const GCC_FLAGS: &str = if IS_SANITIZED {
    "-Og -g1 -fsanitize=address -static-libasan \
    -fno-sanitize-address-use-after-scope --param=asan-instrumentation-with-call-threshold=0"
} else {
    ""
};

/// Lets code touch the first `usable` of `size` bytes at `address`, and none of the rest.
#[cfg(address_sanitizer)]
pub(super) fn limit(address: u64, usable: usize, size: usize) {
    unsafe extern "C" {
        safe fn __asan_poison_memory_region(address: u64, size: usize);
        safe fn __asan_unpoison_memory_region(address: u64, size: usize);
    }
    __asan_poison_memory_region(address + usable as u64, size - usable);
    __asan_unpoison_memory_region(address, usable);
}

#[cfg(not(address_sanitizer))]
pub(super) fn limit(_: u64, _: usize, _: usize) {}
