//! MFMA and WMMA. The kernels place their elements by the formulas that AMD's matrix instruction calculator prints.

use oparg::{Grid, OwnedKernel};

use crate::common::{Random, emulated_gpus};
use crate::support::{op_of, run};

struct Instruction {
    architectures: &'static [&'static str],
    /// Of `a`, `b` and `c`. `@` stands for the built-ins' prefix.
    call: &'static str,
    /// The blocks, the rows of a square result, and `k`.
    shape: [usize; 3],
    /// The type of an input's element and how many a lane has, and the same for the sums.
    types: &'static str,
    /// The block, row and `k` of a lane's item of `A`. `B` has its column there.
    input: &'static str,
    /// The block, row and column of a lane's item of the sums.
    sum: &'static str,
}

const CDNA: &[&str] = &["gfx90a", "gfx942", "gfx950"];
const SUMS_16: &str = "item / 4, 4 * (lane / 16) + item % 4, lane % 16";
const SUMS_32: &str = "item / 16, 8 * (item / 4) % 32 + 4 * (lane / 32) + item % 4, lane % 32";

#[rustfmt::skip]
const INSTRUCTIONS: &[Instruction] = &[
    Instruction {
        architectures: CDNA, call: "@mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)", shape: [1, 16, 16],
        types: "_Float16, 4, float, 4", input: "0, lane % 16, 4 * (lane / 16) + item", sum: SUMS_16,
    },
    Instruction {
        architectures: CDNA, shape: [1, 32, 8],
        call: "@mfma_f32_32x32x8bf16_1k(cast<short, 4>(a), cast<short, 4>(b), c, 0, 0, 0)",
        types: "__bf16, 4, float, 16", input: "0, lane % 32, 4 * (lane / 32) + item", sum: SUMS_32,
    },
    Instruction {
        architectures: CDNA, call: "@mfma_f32_32x32x1f32(a[0], b[0], c, 0, 0, 0)", shape: [2, 32, 1],
        types: "float, 1, float, 32", input: "lane / 32, lane % 32, 0", sum: SUMS_32,
    },
    Instruction {
        architectures: CDNA, shape: [4, 16, 4],
        call: "@mfma_i32_16x16x4i8(cast<int, 1>(a)[0], cast<int, 1>(b)[0], c, 0, 0, 0)",
        types: "signed char, 4, int, 16", input: "lane / 16, lane % 16, item", sum: SUMS_16,
    },
    Instruction {
        architectures: CDNA, call: "@mfma_f32_4x4x4f16(a, b, c, 0, 0, 0)", shape: [16, 4, 4],
        types: "_Float16, 4, float, 4", input: "lane / 4, lane % 4, item", sum: "lane / 4, item, lane % 4",
    },
    Instruction {
        architectures: CDNA, call: "@mfma_f64_16x16x4f64(a[0], b[0], c, 0, 0, 0)", shape: [1, 16, 4],
        types: "double, 1, double, 4", input: "0, lane % 16, lane / 16", sum: "0, 4 * item + lane / 16, lane % 16",
    },
    Instruction {
        architectures: CDNA, call: "@mfma_f64_4x4x4f64(a[0], b[0], c[0], 0, 0, 0)", shape: [4, 4, 4],
        types: "double, 1, double, 1", input: "lane / 4 % 4, lane % 4, lane / 16", sum: "lane / 4 % 4, lane / 16, lane % 4",
    },
    Instruction {
        architectures: &["gfx950"], call: "@mfma_f32_32x32x16_f16(a, b, c, 0, 0, 0)", shape: [1, 32, 16],
        types: "_Float16, 8, float, 16", input: "0, lane % 32, 8 * (lane / 32) + item", sum: SUMS_32,
    },
    Instruction {
        architectures: &["gfx1100"], call: "@wmma_f32_16x16x16_f16_w32(a, b, c)", shape: [1, 16, 16],
        types: "_Float16, 16, float, 8", input: "0, lane % 16, item", sum: "0, 2 * item + lane / 16, lane % 16",
    },
    Instruction {
        architectures: &["gfx1100"], shape: [1, 16, 16],
        call: "@wmma_i32_16x16x16_iu8_w32(true, cast<int, 4>(a), true, cast<int, 4>(b), c, false)",
        types: "signed char, 16, int, 8", input: "0, lane % 16, item", sum: "0, 2 * item + lane / 16, lane % 16",
    },
    Instruction {
        architectures: &["gfx1100"], shape: [1, 16, 16],
        call: "cast<_Float16, 16>(@wmma_f16_16x16x16_f16_w32(a, b, c.s0011223344556677, true)).odd",
        types: "_Float16, 16, _Float16, 8", input: "0, lane % 16, item", sum: "0, 2 * item + lane / 16, lane % 16",
    },
    Instruction {
        architectures: &["gfx1201"], call: "@wmma_f32_16x16x16_f16_w32_gfx12(a, b, c)", shape: [1, 16, 16],
        types: "_Float16, 8, float, 8", input: "0, lane % 16, 8 * (item / 4) + 4 * (lane / 16) + item % 4",
        sum: "0, 8 * (lane / 16) + item, lane % 16",
    },
];

/// The most elements of any matrix. `A`, `B` and `C` each have this much of the input, and each result of the output.
const ROOM: usize = 2048;

const HELPERS: &str = "
    template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));
    template <class T, int N, class From> __device__ auto cast(From from) { return __builtin_bit_cast(Vector<T, N>, from); }
    template <int M, int K> __device__ int place(int block, int row, int k) { return (block * M + row) * K + k; }
    template <class In, int INPUTS, class Sum, int SUMS, class F, class G, class H>
    __device__ void product(const int* x, int* out, F input, G sum, H call) {
        Vector<In, INPUTS> a, b;
        Vector<Sum, SUMS> c;
        for (int item = 0; item < INPUTS; ++item) a[item] = In(x[input(item)]), b[item] = In(x[ROOM + input(item)]);
        for (int item = 0; item < SUMS; ++item) c[item] = Sum(x[2 * ROOM + sum(item)]);
        c = call(a, b, c);
        for (int item = 0; item < SUMS; ++item) out[sum(item)] = int(c[item]);
    }";

fn source(instructions: &[&Instruction]) -> String {
    let call = |(index, Instruction { call, shape: [_, m, k], types, input, sum, .. }): (usize, &&Instruction)| {
        format!(
            "product<{types}>(x, out + {index} * ROOM, [=](int item) {{ return place<{m}, {k}>({input}); }},
                [=](int item) {{ return place<{m}, {m}>({sum}); }}, [](auto a, auto b, auto c) {{ return {call}; }});\n"
        )
    };
    let calls = instructions.iter().enumerate().map(call).collect::<String>().replace('@', "__builtin_amdgcn_");
    format!(
        "constexpr int ROOM = {ROOM};{HELPERS}
        __global__ void products(const int* x, int* out) {{ const int lane = threadIdx.x; {calls} }}"
    )
}

#[test]
fn elements_lie_where_amd_says() {
    let mut random = Random::new(3);
    let x: Vec<_> = (0..3 * ROOM).map(|_| random.below(15) as i32 - 7).collect();
    let (a, b, c) = (&x[..], &x[ROOM..], &x[2 * ROOM..]);
    for device in emulated_gpus() {
        let info = device.info();
        let own: Vec<_> = INSTRUCTIONS.iter().filter(|one| one.architectures.contains(&&*info.architecture)).collect();
        let kernel = OwnedKernel::hip("products", source(&own));
        let op = op_of(&kernel, Grid::new(1, info.warp_size), own.len() * ROOM).unwrap();
        let found = run(&op, &device, &x).unwrap_or_else(|error| panic!("{error}"));
        for (instruction, found) in own.iter().zip(found.chunks(ROOM)) {
            let [blocks, m, k] = instruction.shape;
            let element = |at: usize| {
                let (row, column) = (at / m, at / m / m * m + at % m);
                c[at] + (0..k).map(|step| a[row * k + step] * b[column * k + step]).sum::<i32>()
            };
            let expected: Vec<_> = (0..blocks * m * m).map(element).collect();
            assert_eq!(found[..expected.len()], expected, "{} on {device}", instruction.call);
        }
    }
}
