// Products by `wgmma`, which four warps start together and which go on beside their other work.
#ifndef OPARG_TILE_HOPPER_H
#define OPARG_TILE_HOPPER_H

namespace oparg::tile::detail {

// How `wgmma` finds 32 bytes of the inner dim in a part whose columns are that dim, from `step` on.
//
//     bits 0 to 13   the address                      bits 32 to 45  the distance between bands of 8 stored rows
//     bits 16 to 29  the distance between panels      bits 62, 63    the swizzle: 1, 2 or 3 for 128, 64 or 32 bytes
//
// Addresses and distances count 16 bytes.
template <class Whole, int Rows, int Columns, bool Transposed>
OPARG_INLINE uint64_t descriptor(const Part<Whole, Rows, Columns, Transposed>& part, unsigned step) {
    using T = typename Whole::Element;
    constexpr unsigned panel = panel_columns<T, Whole::columns>, line = panel * sizeof(T) / 16;
    const auto offset = [](unsigned row, unsigned column) {
        return (column / panel * Whole::rows + row) * line + column % panel * unsigned(sizeof(T)) / 16;
    };
    // A band of the inner dim starts a panel or lies within one, so the two offsets add up.
    constexpr bool adds_up = Transposed || Columns % panel == 0 || panel % Columns == 0;
    const unsigned corner = Transposed ? offset(part.left, part.top) : offset(part.top, part.left + (adds_up ? 0 : step));
    const unsigned low = shared_address(part.whole) / 16 + corner + (Whole::rows * line << 16);
    constexpr uint64_t high = 8 * line | (line == 8 ? 1u : line == 4 ? 2u : 3u) << 30;
    return high << 32 | low + (Transposed ? offset(step, 0) : adds_up ? offset(0, step) : 0);
}

// The instruction names each of its registers. The factors come first, so that their numbers stay the same.
#define OPARG_NAMES_32 "%6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21"
#define OPARG_NAMES_64 OPARG_NAMES_32 \
    ", %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37"
#define OPARG_NAMES_96 OPARG_NAMES_64 \
    ", %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53"
#define OPARG_NAMES_128 OPARG_NAMES_96 \
    ", %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69"
#define OPARG_NAMES_160 OPARG_NAMES_128 \
    ", %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85"
#define OPARG_NAMES_192 OPARG_NAMES_160 \
    ", %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101"
#define OPARG_NAMES_224 OPARG_NAMES_192 \
    ", %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117"
#define OPARG_NAMES_256 OPARG_NAMES_224 \
    ", %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129, %130, %131, %132, %133"

#define OPARG_FOUR(kind, at) kind(upper[at][0]), kind(upper[at][1]), kind(lower[at][0]), kind(lower[at][1])
#define OPARG_SIXTEEN(kind, at) \
    OPARG_FOUR(kind, at), OPARG_FOUR(kind, at + 1), OPARG_FOUR(kind, at + 2), OPARG_FOUR(kind, at + 3)
#define OPARG_SUMS_32(kind) OPARG_SIXTEEN(kind, 0)
#define OPARG_SUMS_64(kind) OPARG_SUMS_32(kind), OPARG_SIXTEEN(kind, 4)
#define OPARG_SUMS_96(kind) OPARG_SUMS_64(kind), OPARG_SIXTEEN(kind, 8)
#define OPARG_SUMS_128(kind) OPARG_SUMS_96(kind), OPARG_SIXTEEN(kind, 12)
#define OPARG_SUMS_160(kind) OPARG_SUMS_128(kind), OPARG_SIXTEEN(kind, 16)
#define OPARG_SUMS_192(kind) OPARG_SUMS_160(kind), OPARG_SIXTEEN(kind, 20)
#define OPARG_SUMS_224(kind) OPARG_SUMS_192(kind), OPARG_SIXTEEN(kind, 24)
#define OPARG_SUMS_256(kind) OPARG_SUMS_224(kind), OPARG_SIXTEEN(kind, 28)

// `left` is four words of this warp's rows, or else a descriptor in the first two.
#define OPARG_FORM(columns, types, kind, rest)                                                                     \
    asm volatile("{ .reg .pred keeps; .reg .b64 left; setp.ne.u32 keeps, %5, 0; mov.b64 left, {%0, %1};"           \
                 "wgmma.mma_async.sync.aligned.m64n" #columns types " {" OPARG_NAMES_##columns "}, " rest "; }"    \
                 : "+r"(left[0]), "+r"(left[1]), "+r"(left[2]), "+r"(left[3]), "+l"(right), "+r"(keeps),           \
                   OPARG_SUMS_##columns(kind))
#define OPARG_BY_COLUMNS(...)                                        \
    if constexpr (Columns == 32) OPARG_FORM(32, __VA_ARGS__);        \
    else if constexpr (Columns == 64) OPARG_FORM(64, __VA_ARGS__);   \
    else if constexpr (Columns == 96) OPARG_FORM(96, __VA_ARGS__);   \
    else if constexpr (Columns == 128) OPARG_FORM(128, __VA_ARGS__); \
    else if constexpr (Columns == 160) OPARG_FORM(160, __VA_ARGS__); \
    else if constexpr (Columns == 192) OPARG_FORM(192, __VA_ARGS__); \
    else if constexpr (Columns == 224) OPARG_FORM(224, __VA_ARGS__); \
    else OPARG_FORM(256, __VA_ARGS__)
#define OPARG_HALVES(type)                                                                                  \
    if constexpr (LeftInRegisters && RightTurned) { OPARG_BY_COLUMNS(type, "+f", "{%0, %1, %2, %3}, %4, keeps, 1, 1, 1"); } \
    else if constexpr (LeftInRegisters) { OPARG_BY_COLUMNS(type, "+f", "{%0, %1, %2, %3}, %4, keeps, 1, 1, 0"); } \
    else if constexpr (LeftTurned && RightTurned) { OPARG_BY_COLUMNS(type, "+f", "left, %4, keeps, 1, 1, 1, 1"); } \
    else if constexpr (LeftTurned) { OPARG_BY_COLUMNS(type, "+f", "left, %4, keeps, 1, 1, 1, 0"); }         \
    else if constexpr (RightTurned) { OPARG_BY_COLUMNS(type, "+f", "left, %4, keeps, 1, 1, 0, 1"); }        \
    else { OPARG_BY_COLUMNS(type, "+f", "left, %4, keeps, 1, 1, 0, 0"); }

template <class T, bool LeftInRegisters, bool LeftTurned, bool RightTurned, class Sum, int Columns>
OPARG_INLINE void start_step(Registers<Sum, 16, Columns>& sums, unsigned (&left)[4], uint64_t right, unsigned keeps) {
    auto &upper = sums.vectors_[0], &lower = sums.vectors_[1];
    if constexpr (traits::same<T, f16>) {
        OPARG_HALVES("k16.f32.f16.f16")
    } else if constexpr (traits::same<T, bf16>) {
        OPARG_HALVES("k16.f32.bf16.bf16")
    } else if constexpr (traits::same<T, f8e4m3>) {
        OPARG_BY_COLUMNS("k32.f32.e4m3.e4m3", "+f", "left, %4, keeps, 1, 1");
    } else if constexpr (traits::same<T, f8e5m2>) {
        OPARG_BY_COLUMNS("k32.f32.e5m2.e5m2", "+f", "left, %4, keeps, 1, 1");
    } else {
        OPARG_BY_COLUMNS("k32.s32.s8.s8", "+r", "left, %4, keeps");
    }
}

// Keeps the compiler from moving any use of these registers past this point.
template <class Sum, int Columns> OPARG_INLINE void pin(Registers<Sum, 16, Columns>& sums) {
    OPARG_UNROLL
    for (int at = 0; at < Columns / 2; ++at) {
        Sum& sum = sums.own_(at % 2, at / 2);
        if constexpr (traits::same<Sum, float>) asm volatile("" : "+f"(sum)::"memory");
        else asm volatile("" : "+r"(sum)::"memory");
    }
}

// It takes `right` transposed.
template <class Sums, class Left, class Right>
OPARG_INLINE void start_on_cores(Sums& sums, const Left& left, const Right& right, bool keeps) {
    using T = typename Left::Element;
    constexpr int depth = 32 / sizeof(T), steps = Left::columns / depth;
    unsigned lefts[steps][4];
    if constexpr (in_registers<Left>) {
        OPARG_UNROLL
        for (int step = 0; step < steps; ++step) {
            load_operand<true, true>(lefts[step], left, 0, step * depth);
            for (unsigned& word : lefts[step]) asm volatile("" : "+r"(word));
        }
    }
    pin(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    OPARG_UNROLL
    for (int step = 0; step < steps; ++step) {
        constexpr bool is_left_turned = !in_registers<Left> && !is_stored_by_rows<Left>();
        if constexpr (!in_registers<Left>) {
            const uint64_t where = descriptor(left, step * depth);
            lefts[step][0] = where, lefts[step][1] = where >> 32, lefts[step][2] = lefts[step][3] = 0;
        }
        start_step<T, in_registers<Left>, is_left_turned, Right::is_transposed>(
            sums, lefts[step], descriptor(right, step * depth), keeps || step > 0);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

}  // namespace oparg::tile::detail

#endif
