//! Loads, stores and atomics in each memory, and calls.

use oparg::{Grid, Kernel};

use crate::common::emulated_gpus;
use crate::comparison::{Comparison, integer_rows};
use crate::support::{op_of, run};

#[test]
fn each_memory_and_calls_agree_with_the_host() {
    let mut comparison = Comparison::default();
    for kind in ["i8", "u8", "i16", "u16", "u32", "u64"] {
        comparison.same(kind, "((const T*)rows)[row[1] % 700]");
        comparison
            .same(kind, "volatile T own[40]; for (int i = 0; i < 40; ++i) own[i] = T(u64(a) * i); own[row[1] % 40]");
        comparison
            .same(kind, "__shared__ T all[64][3]; T* own = all[threadIdx.x]; fill(own, a, b, c); own[row[1] % 3]");
        comparison.same(kind, "T own[3]; fill(own, a, b, c); own[row[1] % 3]");
    }
    for code in [
        "uint3 v = ((const uint3*)rows)[b % 300]; v.x ^ v.y * 3 ^ v.z * 5",
        "__shared__ uint4 all[128]; all[2 * threadIdx.x] = all[2 * threadIdx.x + 1] = ((const uint4*)rows)[b % 300];
         uint4 v = all[2 * threadIdx.x + c % 2]; v.x ^ v.y * 3 ^ v.z * 5 ^ v.w * 7",
        "Words v; for (int i = 0; i < 32; ++i) v[i] = a * i; v[blockIdx.x * 3] = c; v[rows[blockIdx.x + 400] % 32]",
        "TABLE[a % 5]",
        "fibonacci(a % 9)",
        "(a & 1 ? twice : fibonacci)(b % 7)",
        "u32 steps = 0; for (u32 n = a % 999; n > 1; n = n % 2 ? 3 * n + 1 : n / 2) if (++steps == b % 64) break; steps",
    ] {
        comparison.same("u32", code);
    }
    let helpers = "
        typedef u32 Words __attribute__((vector_size(128)));
        __device__ const u32 TABLE[] = {2, 3, 5, 7, 11};
        template <class T> __device__ __attribute__((noinline)) void fill(T* to, T a, T b, T c) {
            to[0] = a, to[1] = b, to[2] = c;
        }
        __device__ __attribute__((noinline)) u32 twice(u32 n) { return 2 * n; }
        __device__ __attribute__((noinline)) u32 fibonacci(u32 n) {
            return n < 2 ? n : fibonacci(n - 1) ^ 3 * fibonacci(n - 2);
        }";
    comparison.check(helpers, &integer_rows());
}

#[test]
fn atomics_of_all_waves_and_blocks_agree_with_the_host() {
    static KERNEL: Kernel = Kernel::hip("atomics", include_str!("atomics.hip"));
    let (op, x) = (op_of(&KERNEL, Grid::new(6, 128), 7 * 16).unwrap(), integer_rows());
    let expected = run(&op, &oparg::Device::new("host").unwrap(), &x).unwrap();
    for device in emulated_gpus() {
        assert_eq!(run(&op, &device, &x).unwrap(), expected, "on {device}");
    }
}

#[test]
fn a_block_may_spin_until_an_earlier_one_has_written() {
    static KERNEL: Kernel = Kernel::hip(
        "chain",
        "__global__ void chain(const int* x, int* out) {
            // The first wave waits for the second, which waits for the block before.
            int place = 2 * blockIdx.x + (threadIdx.x == 0), before = 0;
            if (threadIdx.x != 0 && threadIdx.x != 64) return;
            while (place > 0 && (before = atomicAdd(out + place - 1, 0)) == 0) {}
            atomicExch(out + place, before + x[0]);
        }",
    );
    let op = op_of(&KERNEL, Grid::new(20, 128), 40).unwrap();
    for device in emulated_gpus() {
        assert_eq!(run(&op, &device, &[3]).unwrap(), (1..=40).map(|place| 3 * place).collect::<Vec<_>>());
    }
}
