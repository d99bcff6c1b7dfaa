// What a kernel that is built with -fsanitize=thread calls before each access to memory. It needs no library.
//
// A volatile access to shared memory waits for the rest of the warp, which keeps it in lockstep as on a GPU. With
// OPARG_REPORT_ACCESSES, the runtime also hears of each access that may be to shared memory, and looks for races.
#ifndef OPARG_HOST_WATCH_H
#define OPARG_HOST_WATCH_H

#include <oparg/host/teams.h>

#ifdef __clang__
#define OPARG_HOOK(Result, name, ...)                                                   \
    extern "C" __attribute__((used)) OPARG_UNWATCHED Result __tsan_##name(__VA_ARGS__)
#else
// g++ has its own declarations of these names.
#define OPARG_HOOK(Result, name, ...)                                                   \
    Result oparg_hook_##name(__VA_ARGS__) asm("__tsan_" #name);                         \
    __attribute__((used)) OPARG_UNWATCHED Result oparg_hook_##name(__VA_ARGS__)
#endif

#ifdef OPARG_REPORT_ACCESSES
// The runtime looks for this name.
extern "C" {
__attribute__((used, visibility("default"))) char oparg_host_reports;
}
#endif

namespace oparg::host {

enum Touch : uint32_t { reading = 0, writing = 1, updating = 2 };

// All shared memory is this near the anchor. The runtime knows exactly where.
static OPARG_UNWATCHED bool may_be_shared(const volatile void* address) {
    constexpr uintptr_t reach = 1 << 20;
    return uintptr_t(address) - uintptr_t(&shared_anchor) + reach < 2 * reach;
}

static OPARG_UNWATCHED void touch([[maybe_unused]] const volatile void* address, [[maybe_unused]] size_t size,
                                  [[maybe_unused]] Touch kind) {
#ifdef OPARG_REPORT_ACCESSES
    if (may_be_shared(address)) oparg_host_wait(access, uintptr_t(address), size, kind);
#endif
}

static OPARG_UNWATCHED void touch_in_step(const volatile void* address, size_t size, Touch kind) {
    // With no lanes in its mask, the vote waits only for those that are on their way.
    if (warpSize > 1 && may_be_shared(address)) oparg_host_wait(ballot, 0, 0, 0);
    touch(address, size, kind);
}

}  // namespace oparg::host

#define OPARG_ACCESS(name, size, kind)                                                                            \
    OPARG_HOOK(void, name##size, void* at) { oparg::host::touch(at, size, oparg::host::kind); }                   \
    OPARG_HOOK(void, unaligned_##name##size, void* at) { oparg::host::touch(at, size, oparg::host::kind); }       \
    OPARG_HOOK(void, volatile_##name##size, void* at) { oparg::host::touch_in_step(at, size, oparg::host::kind); } \
    OPARG_HOOK(void, unaligned_volatile_##name##size, void* at) {                                                 \
        oparg::host::touch_in_step(at, size, oparg::host::kind);                                                  \
    }
#define OPARG_ACCESSES(size) OPARG_ACCESS(read, size, reading) OPARG_ACCESS(write, size, writing)
OPARG_ACCESSES(1) OPARG_ACCESSES(2) OPARG_ACCESSES(4) OPARG_ACCESSES(8) OPARG_ACCESSES(16)

OPARG_HOOK(void, read_range, void* at, size_t size) { oparg::host::touch(at, size, oparg::host::reading); }
OPARG_HOOK(void, write_range, void* at, size_t size) { oparg::host::touch(at, size, oparg::host::writing); }
OPARG_HOOK(void*, memset, void* to, int byte, size_t size) {
    oparg::host::touch(to, size, oparg::host::writing);
    return __builtin_memset(to, byte, size);
}
#define OPARG_COPY(name)                                               \
    OPARG_HOOK(void*, name, void* to, const void* from, size_t size) { \
        oparg::host::touch(from, size, oparg::host::reading);          \
        oparg::host::touch(to, size, oparg::host::writing);            \
        return __builtin_memmove(to, from, size);                      \
    }
OPARG_COPY(memcpy) OPARG_COPY(memmove)

// The hook for an atomic takes its place.
#define OPARG_ATOMIC(bits, Result, name, result, ...)                                   \
    OPARG_HOOK(Result, atomic##bits##_##name, volatile uint##bits##_t* at, __VA_ARGS__) { \
        oparg::host::touch(at, bits / 8, oparg::host::updating);                        \
        return result;                                                                  \
    }
#define OPARG_UPDATE(bits, name, built_in) \
    OPARG_ATOMIC(bits, uint##bits##_t, name, built_in(at, value, __ATOMIC_SEQ_CST), uint##bits##_t value, int)
#define OPARG_SWAP(bits, name)                                                                                    \
    OPARG_ATOMIC(bits, int, name,                                                                                 \
                 __atomic_compare_exchange_n(at, old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST),          \
                 uint##bits##_t* old, uint##bits##_t value, int, int)
#define OPARG_ATOMICS(bits)                                                                                       \
    OPARG_ATOMIC(bits, uint##bits##_t, load, __atomic_load_n(at, __ATOMIC_SEQ_CST), int)                          \
    OPARG_ATOMIC(bits, void, store, __atomic_store_n(at, value, __ATOMIC_SEQ_CST), uint##bits##_t value, int)     \
    OPARG_ATOMIC(bits, uint##bits##_t, compare_exchange_val, __sync_val_compare_and_swap(at, old, value),         \
                 uint##bits##_t old, uint##bits##_t value, int, int)                                              \
    OPARG_SWAP(bits, compare_exchange_strong) OPARG_SWAP(bits, compare_exchange_weak)                             \
    OPARG_UPDATE(bits, exchange, __atomic_exchange_n) OPARG_UPDATE(bits, fetch_add, __atomic_fetch_add)           \
    OPARG_UPDATE(bits, fetch_sub, __atomic_fetch_sub) OPARG_UPDATE(bits, fetch_and, __atomic_fetch_and)           \
    OPARG_UPDATE(bits, fetch_or, __atomic_fetch_or) OPARG_UPDATE(bits, fetch_xor, __atomic_fetch_xor)
OPARG_ATOMICS(8) OPARG_ATOMICS(16) OPARG_ATOMICS(32) OPARG_ATOMICS(64)

OPARG_HOOK(void, atomic_thread_fence, int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
OPARG_HOOK(void, atomic_signal_fence, int) {}
OPARG_HOOK(void, init, void) {}
OPARG_HOOK(void, vptr_read, void*) {}
OPARG_HOOK(void, vptr_update, void*, void*) {}

#undef OPARG_ATOMICS
#undef OPARG_SWAP
#undef OPARG_UPDATE
#undef OPARG_ATOMIC
#undef OPARG_COPY
#undef OPARG_ACCESSES
#undef OPARG_ACCESS
#undef OPARG_HOOK

#endif
