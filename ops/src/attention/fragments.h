// The instructions behind `flash.hip`: NVIDIA's from sm_80, and shuffles that mean the same on any warp of 32.
//
// A fragment is an 8 × 8 matrix of halves, one word for each lane. Lane `l` has row `l / 4`, columns `2 * (l % 4)` and
// the next. Sums are spread likewise, in floats.
#pragma once

#include <type_traits>

static_assert(oparg::warp_size == 32, "fragments are spread over 32 lanes");

OPARG_INLINE unsigned own_lane() { return threadIdx.x % 32; }
OPARG_INLINE unsigned own_row() { return own_lane() / 4; }
OPARG_INLINE unsigned own_column() { return own_lane() % 4 * 2; }

template <class T> using Pair = oparg::Vector<T, 2>;

template <class T> OPARG_INLINE unsigned as_word(Pair<T> pair) { return pair[0].bits | unsigned(pair[1].bits) << 16; }

template <class T> OPARG_INLINE float half_of(unsigned word, int which) { return T::from_bits(word >> 16 * which); }

#if OPARG_NVIDIA

OPARG_INLINE unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Starts to copy eight halves to shared memory, or zeros unless `exists`.
template <class T> OPARG_INLINE void start_copy(T* to, const T* from, bool exists) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
                 "r"(exists ? 16 : 0) : "memory");
}

// Waits for all that the block has started to copy.
OPARG_INLINE void await_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
}

// Loads four fragments from shared memory. Lane `l` points to row `l % 8` of fragment `l / 8`.
template <bool Transposed, class T> OPARG_INLINE void load_fragments(unsigned (&into)[4], const T* row) {
#define LOAD(suffix)                                                                      \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(into[0]), "=r"(into[1]), "=r"(into[2]), "=r"(into[3]) : "r"(shared_address(row)) : "memory")
    if constexpr (Transposed) LOAD(".trans");
    else LOAD("");
#undef LOAD
}

// Adds the product of a 16 × 16 matrix and the transpose of an 8 × 16 one. The fragments of `left` are its top left,
// bottom left, top right and bottom right. The first two sums are in the upper 8 rows.
template <class T> OPARG_INLINE void add_product(float (&sums)[4], const unsigned (&left)[4], const unsigned* right) {
#define MULTIPLY(type)                                                                                  \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                         \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                      \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                           \
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))
    if constexpr (std::is_same_v<T, oparg::f16>) MULTIPLY("f16");
    else MULTIPLY("bf16");
#undef MULTIPLY
}

#else

template <class T> OPARG_INLINE void start_copy(T* to, const T* from, bool exists) {
    oparg::store(to, exists ? oparg::load<8>(from) : oparg::Vector<T, 8>{});
}

OPARG_INLINE void await_copies() { __syncthreads(); }

template <bool Transposed, class T> __device__ __noinline__ void load_fragments(unsigned (&into)[4], const T* row) {
    for (int fragment = 0; fragment < 4; ++fragment) {
        const auto row_at = [&](unsigned at) { return (const T*)__shfl((unsigned long long)row, 8 * fragment + at); };
        const unsigned down = own_row(), across = own_column();
        into[fragment] = as_word(Transposed ? Pair<T>{row_at(across)[down], row_at(across + 1)[down]}
                                            : oparg::load<2>(row_at(down) + across));
    }
}

template <class T>
__device__ __noinline__ void add_product(float (&sums)[4], const unsigned (&left)[4], const unsigned* right) {
    const auto from = [](uint64_t low, uint64_t high, unsigned lane) { return __shfl(low | high << 32, lane); };
    for (unsigned part = 0; part < 4; ++part) {
        uint64_t rows[2], columns[2];
        for (int at = 0; at < 2; ++at) {
            rows[at] = from(left[at], left[at + 2], 4 * own_row() + part);
            columns[at] = from(right[0], right[1], 4 * (own_column() + at) + part);
        }
        for (int at = 0; at < 16; ++at) {
            const int sum = at / 4, shift = at % 4 * 16;
            sums[sum] += half_of<T>(rows[sum / 2] >> shift, 0) * half_of<T>(columns[sum % 2] >> shift, 0);
        }
    }
}

#endif
