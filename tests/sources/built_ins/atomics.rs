use super::table::Table;

const THREADS: u8 = 24;

/// All threads change the middle one of three values, or the result is -1.
const HEADER: &str = "#include <hip/hip_bf16.h>
    template <class T, class Change> __device__ T contend(T first, Change change) {
        __shared__ T cells[3];
        if (threadIdx.x == 0) cells[0] = cells[1] = cells[2] = first;
        __syncthreads();
        change(cells + 1, int(threadIdx.x));
        __syncthreads();
        const T result = cells[0] == first && cells[2] == first ? cells[1] : T(-1);
        __syncthreads();
        return result;
    }
    // The same in global memory, for a pair or a vector of which `y` is read.
    __device__ float4 global_cell;
    template <class T> __device__ float add_in_global(T step) {
        if (threadIdx.x == 0) global_cell = make_float4(0, 0, 0, 0);
        __syncthreads();
        atomicAdd((T*)&global_cell, step);
        __threadfence();
        __syncthreads();
        const float result = __ldcv((T*)&global_cell).y;
        __syncthreads();
        return result;
    }";

/// The function, the first value, the operands of thread `t`, and the last value.
const OPERATIONS: [(&str, u8, &str, u8); 11] = [
    ("atomicAdd", 1, "2", 1 + 2 * THREADS),
    ("atomicSub", 100, "3", 100 - 3 * THREADS),
    ("atomicExch", 1, "7", 7),
    ("atomicMin", 50, "t + 5", 5),
    ("atomicMax", 5, "t", THREADS - 1),
    ("atomicCAS", 4, "4, 9", 9),
    ("atomicAnd", 0x7f, "0x7f ^ 1 << t % 4", 0x70),
    ("atomicOr", 0x40, "1 << t % 4", 0x4f),
    ("atomicXor", 1, "t + 1", 1 ^ THREADS),
    ("atomicInc", 0, "9", THREADS % 10),
    ("atomicDec", 0, "9", 10 - THREADS % 10),
];

pub(super) fn table() -> Table {
    let mut table = Table::new(HEADER, "", (0..THREADS).map(|_| [0.0; 3]));
    let mut add = |name: &str, ty: &str, (_, first, operands, last): (&str, u8, &str, u8)| {
        let operands: Vec<_> = operands.split(", ").map(|operand| format!("{ty}({operand})")).collect();
        let change = format!("[]({ty}* cell, int t) {{ {name}(cell, {}); }}", operands.join(", "));
        table.add(format!("contend({ty}({first}), {change})"), |_| last);
    };
    for (index, operation @ (name, ..)) in OPERATIONS.into_iter().enumerate() {
        ["int", "uint", "int64_t", "uint64_t", "short", "uint8_t"].iter().for_each(|ty| add(name, ty, operation));
        if index < 6 {
            ["float", "double", "__half", "__hip_bfloat16"].iter().for_each(|ty| add(name, ty, operation));
        }
        ["_block", "_system"].iter().for_each(|scope| add(&format!("{name}{scope}"), "uint", operation));
    }
    for (index, name) in [(0, "Add"), (3, "Min"), (4, "Max")] {
        ["safe", "unsafe"].iter().for_each(|kind| add(&format!("{kind}Atomic{name}"), "float", OPERATIONS[index]));
    }
    add("atomicAddNoRet", "float", OPERATIONS[0]);
    add("unsafeAtomicAdd", "__half", OPERATIONS[0]);
    for step in
        ["__floats2half2_rn(1, 2)", "__floats2bfloat162_rn(1, 2)", "make_float2(1, 2)", "make_float4(1, 2, 3, 4)"]
    {
        table.add(format!("add_in_global({step})"), |_| 2 * THREADS);
    }
    table
}

#[test]
fn atomics_of_every_type() {
    table().check();
}
